"""Incidents as people and other programs see them."""

import hashlib
from collections.abc import Sequence
from datetime import UTC
from typing import Annotated, Literal

import msgspec
import polars as pl
from msgspec import Meta

from ctronline.calendar import Calendar, Interval
from ctronline.drops.incidents import Status, silence_buckets
from ctronline.drops.ledger import Incident
from ctronline.estimator import Advance, Estimator
from ctronline.state import States
from ctronline.timestamps import parse_timestamp

Bucket = Annotated[str, Meta(description="A date, or the hour's start in RFC 3339.")]


class IncidentReport(msgspec.Struct, forbid_unknown_fields=True):
    """One drop of one ad. For each incident_id, the highest revision is the truth."""

    incident_id: str
    ad_id: str
    status: Literal["open", "recovered", "new_normal", "silent", "withdrawn"]
    kind: Literal["sudden", "gradual"]
    onset: Bucket
    opened: Bucket
    bucket: Annotated[Bucket, Meta(title="The bucket that the figures describe")]
    ctr_before: Annotated[float, Meta(description="What the CTR would be in that bucket without the drop.")]
    ctr_now: float
    drop: Annotated[float, Meta(description="1 - ctr_now / ctr_before, with 95% limits beside it.")]
    drop_low: float
    drop_high: float
    clicks_lost: Annotated[int, Meta(description="Since the onset.")]
    labels: dict[str, str]
    revision: int


def report(estimator: Estimator, ad_id: str, states: States, ad: int, incident: Incident) -> IncidentReport:
    calendar = estimator.calendars.all[states.windows["calendar"][ad]]
    onset, opened, bucket = (
        bucket_text(calendar, estimator.interval, each) for each in (incident.onset, incident.opened, incident.bucket)
    )
    figures = (incident.ctr_before, incident.ctr_now, incident.drop, incident.drop_low, incident.drop_high)
    fields = (
        *(hashlib.blake2b(f"{onset} {ad_id}".encode(), digest_size=10).hexdigest(), ad_id),
        *(incident.status.name.lower(), "gradual" if incident.gradual else "sudden", onset, opened, bucket),
        *(float(f"{figure:.6g}") for figure in figures),
        *(round(incident.clicks_lost), states.notes[ad].labels, incident.revision),
    )
    return IncidentReport(*fields)  # type: ignore[arg-type]


def incident_of(estimator: Estimator, said: IncidentReport) -> Incident:
    """The reverse of `report`."""
    length = 86_400_000 // estimator.interval.per_day
    # Rounding up gives the bucket's number also where hours begin at half past.
    onset, opened, bucket = (-(-parse_timestamp(text)[0] // length) for text in (said.onset, said.opened, said.bucket))
    figures = (said.ctr_before, said.ctr_now, said.drop, said.drop_low, said.drop_high, said.clicks_lost)
    return Incident(onset, opened, bucket, *figures, Status[said.status.upper()], said.kind == "gradual", said.revision)


def final_incidents(
    estimator: Estimator, ad_ids: pl.Series, states: States, rows: Advance, end: int
) -> list[IncidentReport]:
    """Each incident of whole histories, once. `end` is when the data ends, in epoch milliseconds."""
    latest = {(ad, incident.onset): incident for ad, incident in rows.announcements}
    latest |= {(ad, incident.onset): incident for ad, notes in states.notes.items() for incident in notes.incidents}
    reports, interval = [], estimator.interval
    for (ad, _), incident in latest.items():
        calendar = estimator.calendars.all[states.windows["calendar"][ad]]
        silent_from = calendar.start(interval, incident.bucket + silence_buckets(interval.per_day) + 1)
        if incident.status == Status.OPEN and end >= silent_from.timestamp() * 1000:
            incident = incident.announced(Status.SILENT, states.accepted_events(ad))
        reports.append(report(estimator, ad_ids[ad], states, ad, incident))
    return reports


def incidents_frame(reports: Sequence[IncidentReport]) -> pl.DataFrame:
    """`labels` is JSON text here."""
    figures = dict.fromkeys(("ctr_before", "ctr_now", "drop", "drop_low", "drop_high"), pl.Float64)
    schema = (
        dict.fromkeys(IncidentReport.__struct_fields__, pl.String)
        | figures
        | {"clicks_lost": pl.Int64, "revision": pl.Int64}
    )
    rows = [msgspec.structs.asdict(each) | {"labels": msgspec.json.encode(each.labels).decode()} for each in reports]
    return pl.DataFrame(rows, schema)


def bucket_text(calendar: Calendar, interval: Interval, bucket: int) -> str:
    start = calendar.start(interval, bucket)
    return start.date().isoformat() if interval is Interval.DAY else f"{start.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
