"""Incidents as people and other programs see them."""

import hashlib
from collections.abc import Sequence
from datetime import UTC
from functools import lru_cache
from typing import Annotated, Literal

import msgspec
import polars as pl
from msgspec import Meta

from ctronline.calendar import Calendar, Interval
from ctronline.detection.findings import Signal, Status
from ctronline.detection.ledger import Incident
from ctronline.estimator import Estimator
from ctronline.events.timestamps import parse_timestamp
from ctronline.state.states import States
from ctronline.window.revisions import ENDED, events_of, revision_at

Bucket = Annotated[str, Meta(description="A date, or the hour's start in RFC 3339.")]
SignalName = Literal["drop", "spike"]


class IncidentReport(msgspec.Struct, forbid_unknown_fields=True):
    """One drop or spike of one ad. For each incident_id, the highest revision is the truth."""

    incident_id: str
    ad_id: str
    status: Literal["open", "recovered", "new_normal", "silent", "withdrawn"]
    kind: Literal["sudden", "gradual"]
    onset: Bucket
    opened: Bucket
    bucket: Annotated[Bucket, Meta(title="The bucket that the figures describe")]
    ctr_before: Annotated[float, Meta(description="What the CTR would be in that bucket without it.")]
    ctr_now: float
    drop: Annotated[
        float, Meta(description="1 - ctr_now / ctr_before, with 95% limits beside it. Negative for a spike.")
    ]
    drop_low: float
    drop_high: float
    clicks_lost: Annotated[int, Meta(description="Since the onset. Negative for a spike.")]
    labels: dict[str, str]
    revision: int
    signal: SignalName = "drop"

    def withdrawn(self) -> "IncidentReport":
        return msgspec.structs.replace(self, status="withdrawn", revision=revision_at(events_of(self.revision), ENDED))

    def order(self) -> tuple[int, bool, str, int]:
        """Sorts an ad's announcements as they happened."""
        return events_of(self.revision), self.status != "withdrawn", self.onset, self.revision


def report(estimator: Estimator, ad_id: str, states: States, ad: int, incident: Incident) -> IncidentReport:
    calendar = estimator.calendar_of(states, ad)
    onset, opened, bucket = (
        bucket_text(calendar, estimator.interval, each) for each in (incident.onset, incident.opened, incident.bucket)
    )
    signal = incident.signal.name.lower()
    identity = f"{onset} {ad_id}" if incident.signal == Signal.DROP else f"{signal} {onset} {ad_id}"
    figures = (incident.ctr_before, incident.ctr_now, incident.drop, incident.drop_low, incident.drop_high)
    fields = (
        *(hashlib.blake2b(identity.encode(), digest_size=10).hexdigest(), ad_id),
        *(incident.status.name.lower(), "gradual" if incident.gradual else "sudden", onset, opened, bucket),
        *(float(f"{figure:.6g}") for figure in figures),
        *(round(incident.clicks_lost), states.extras[ad].labels, incident.revision, signal),
    )
    return IncidentReport(*fields)  # type: ignore[arg-type]


def incident_of(estimator: Estimator, said: IncidentReport) -> Incident:
    """The reverse of `report`."""
    length = 86_400_000 // estimator.interval.per_day
    # Rounding up gives the bucket's number also where hours begin at half past.
    onset, opened, bucket = (-(-parse_timestamp(text)[0] // length) for text in (said.onset, said.opened, said.bucket))
    figures = (said.ctr_before, said.ctr_now, said.drop, said.drop_low, said.drop_high, said.clicks_lost)
    status, signal = Status[said.status.upper()], Signal[said.signal.upper()]
    return Incident(onset, opened, bucket, *figures, status, said.kind == "gradual", said.revision, signal)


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


@lru_cache(maxsize=4096)
def bucket_text(calendar: Calendar, interval: Interval, bucket: int) -> str:
    start = calendar.start(interval, bucket)
    return start.date().isoformat() if interval is Interval.DAY else f"{start.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
