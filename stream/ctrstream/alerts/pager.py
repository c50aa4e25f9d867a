"""Keeps Alertmanager's alerts equal to the incidents that are open now. One worker at a time does this, from Redis."""

import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from prometheus_client import Counter

from ctronline.surface import IncidentReport
from ctrstream.alerts.alertmanager import Alertmanager
from ctrstream.errors import UnavailableError
from ctrstream.logs import log
from ctrstream.settings import Settings
from ctrstream.stores.view import RedisView
from ctrstream.wire.update import Subject

_TICK_SECONDS = 2.0
_LONGEST_WAIT = 30.0  # For the number of incidents to stop rising, which tells a few ads from the start of a storm.
_FRESH_SECONDS = {"day": 3 * 86400, "hour": 6 * 3600}  # Incidents in older data page nobody.
_STORM_ADS, _STORM_SHARE = 10, 0.25
_MOST_ALERTS = 1000
_FLEET = Subject("", "drop")  # Stands for the fleet's alert, since no ad has this id.

# An alert's name, the words of its summary, and its severity unless the ad has such a label.
_WORDS = {"drop": ("CtrDrop", "down", "clicks lost", "warning"), "spike": ("CtrSpike", "up", "extra clicks", "info")}

Alert = dict[str, Any]


class Pager:
    def __init__(self, settings: Settings, view: RedisView, deliveries: Counter) -> None:
        self._settings, self._view, self._deliveries = settings, view, deliveries
        self._targets = [Alertmanager(url, settings.timeout) for url in settings.alertmanager]
        self._firing: dict[Subject, Alert] = {}
        self._resolved: list[Alert] = []  # Not yet told to every instance.
        self._known: set[Subject] = set()
        self._waiting_since = self._refresh_due = 0.0

    def run(self, stop: threading.Event, is_leader: Callable[[], bool]) -> None:
        while not stop.wait(min(_TICK_SECONDS, self._settings.alert_refresh)):
            try:
                if is_leader():
                    self.tick(time.time())
            except UnavailableError as error:
                log.warning("Alerts were not refreshed", extra={"cause": str(error)})
            except Exception:  # Paging must outlive one bad value.
                log.exception("Alerts were not refreshed")

    def tick(self, now: float) -> None:
        fresh = set(self._view.open_since(now - _FRESH_SECONDS[self._settings.interval]))
        changed, rising, self._known = fresh != self._known, bool(fresh - self._known), fresh
        self._waiting_since = (self._waiting_since or now) if rising else 0.0
        if rising and now - self._waiting_since < _LONGEST_WAIT:
            self._refresh_due = 0.0
            return
        if changed or now >= self._refresh_due:
            self._waiting_since = 0.0
            self._deliver(self._alerts_for(fresh, now), now)

    def _alerts_for(self, fresh: set[Subject], now: float) -> dict[Subject, Alert]:
        active = self._view.census().active
        drops = {subject for subject in fresh if subject.signal == "drop"}
        storm = len(drops) >= max(_STORM_ADS, _STORM_SHARE * active)
        reports = self._view.incidents_of(list(fresh - (drops - self._firing.keys()) if storm else fresh))
        worst = sorted(
            reports,
            key=lambda report: (
                report.signal != "drop",
                Subject.of(report) not in self._firing,
                -abs(report.clicks_lost),
            ),
        )[:_MOST_ALERTS]
        alerts = {Subject.of(report): self._ad_alert(report, now) for report in worst}
        if storm:
            summary = f"CTR fell on {len(drops):,} of {active:,} active ads. Check the click tracker."
            started = self._firing.get(_FLEET, {}).get("startsAt", _stamp(now))
            labels = {"alertname": "CtrFleetDrop", "service": self._settings.prefix}
            alerts[_FLEET] = {"labels": labels, "annotations": {"summary": summary}, "startsAt": started}
        return alerts

    def _ad_alert(self, report: IncidentReport, now: float) -> Alert:
        """Labels are an alert's identity, so they leave out everything that corrected data could change."""
        name, direction, clicks, severity = _WORDS[report.signal]
        labels = (
            {"severity": severity}
            | report.labels
            | {"alertname": name, "service": self._settings.prefix, "ad_id": report.ad_id}
        )
        summary = (
            f"CTR is {direction} {abs(report.drop):.0%} since {report.onset}, from {report.ctr_before:.2%} "
            f"to {report.ctr_now:.2%}. {abs(report.clicks_lost):,} {clicks}."
        )
        opened = datetime.fromisoformat(report.opened).replace(tzinfo=UTC).timestamp()
        annotations = {"summary": summary, "incident_id": report.incident_id, "kind": report.kind}
        return {"labels": labels, "annotations": annotations, "startsAt": _stamp(min(opened, now - 1))}

    def _deliver(self, alerts: dict[Subject, Alert], now: float) -> None:
        self._resolved += [
            old for key, old in self._firing.items() if alerts.get(key, {}).get("labels") != old["labels"]
        ]
        del self._resolved[:-_MOST_ALERTS]
        self._firing = alerts
        lapse = _stamp(now + 5 * self._settings.alert_refresh)
        body = [alert | {"endsAt": _stamp(now)} for alert in self._resolved] + [
            alert | {"endsAt": lapse} for alert in alerts.values()
        ]
        self._refresh_due = 0.0
        if self._post(body):  # Where an alert is both resolved and firing again, the later entry wins.
            self._resolved, self._refresh_due = [], now + self._settings.alert_refresh

    def _post(self, body: Sequence[Alert]) -> bool:
        """To every instance: they do not forward alerts to each other."""
        delivered = True
        for target in self._targets if body else ():
            try:
                target.post(body)
                self._deliveries.labels("delivered").inc()
            except UnavailableError as error:
                log.warning("Alertmanager did not take the alerts", extra={"cause": str(error)})
                self._deliveries.labels("failed").inc()
                delivered = False
        return delivered


def _stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
