"""An incident as an alert."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from ctronline.surface import ALL, IncidentReport
from ctrstream.settings import Settings

Alert = dict[str, Any]

_CAUSES = {"rate": "Its ads' own CTRs moved.", "mix": "Impressions moved between its ads, whose own CTRs held."}


def alert_of(report: IncidentReport, settings: Settings, now: float) -> Alert:
    """Labels are an alert's identity, so they leave out everything that corrected data could change."""
    name, subject = _name(report), {"group": report.group} if report.group else {"ad_id": str(report.ad_id)}
    severity = "info" if report.signal == "spike" or report.cause == "mix" else "warning"
    labels = {"severity": severity} | report.labels | subject
    link = f"{settings.page_url}#{urlencode({'group': report.group} if report.group else {'ad': report.ad_id})}"
    annotations = {"summary": _summary(report), "incident_id": report.incident_id, "kind": report.kind, "link": link}
    if report.cause:
        annotations["cause"] = report.cause
    if report.contributors:
        annotations["contributors"] = ", ".join(f"{each.ad_id} ({each.share:.0%})" for each in report.contributors)
    opened = datetime.fromisoformat(report.opened).replace(tzinfo=UTC).timestamp()
    return {
        "labels": ({} if name == "CtrFleetDrop" else labels) | {"alertname": name, "service": settings.prefix},
        "annotations": annotations,
        "generatorURL": link,
        "startsAt": stamp(min(opened, now - 1)),
    }


def stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _name(report: IncidentReport) -> str:
    if report.signal == "volume":
        return "CtrVolumeDrop"
    if report.cause == "mix":
        return "CtrMixShift"
    if (report.group, report.signal) == (ALL, "drop"):
        return "CtrFleetDrop"
    return f"Ctr{'Group' * bool(report.group)}{report.signal.title()}"


def _summary(report: IncidentReport) -> str:
    whose = "" if not report.group else "The whole fleet's " if report.group == ALL else f"{report.group}: "
    if report.signal == "volume":
        return f"{whose}{'impressions' if whose else 'Impressions'} are down {report.drop:.0%} since {report.onset}."
    direction, clicks = ("down", "clicks lost") if report.signal == "drop" else ("up", "extra clicks")
    return (
        f"{whose}CTR is {direction} {abs(report.drop):.0%} since {report.onset}, from {report.ctr_before:.2%} "
        f"to {report.ctr_now:.2%}. {abs(report.clicks_lost):,} {clicks}. {_CAUSES.get(report.cause or '', '')}"
    ).strip()
