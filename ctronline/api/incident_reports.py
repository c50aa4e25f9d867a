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
from ctronline.groups.naming import WATCHED, labels_of_group
from ctronline.state.states import Cause, Contributor, States
from ctronline.window.revisions import ENDED, events_of, revision_at

Bucket = Annotated[str, Meta(description="A date, or the hour's start in RFC 3339.")]
SignalName = Literal["drop", "spike", "volume"]


class IncidentReport(msgspec.Struct, forbid_unknown_fields=True):
    """One incident of an ad or a group. For each incident_id, the highest revision is the truth."""

    incident_id: str
    ad_id: Annotated[str | None, Meta(description="Null for a group.")]
    status: Literal["open", "recovered", "new_normal", "silent", "withdrawn"]
    kind: Literal["sudden", "gradual"]
    onset: Bucket
    opened: Bucket
    bucket: Annotated[Bucket, Meta(title="The bucket that the figures describe")]
    ctr_before: Annotated[float, Meta(description="What the CTR would be in that bucket without it.")]
    ctr_now: float
    drop: Annotated[
        float, Meta(description="The share of CTR, or for volume of impressions, lost. Negative for a spike.")
    ]
    drop_low: float
    drop_high: float
    clicks_lost: Annotated[int, Meta(description="Since the onset. Negative for a spike.")]
    labels: dict[str, str]
    revision: int
    signal: SignalName = "drop"
    group: Annotated[str | None, Meta(description="Null for an ad.")] = None
    cause: Annotated[
        Literal["rate", "mix"] | None, Meta(description="Whether a group's ads' own CTRs moved, or their impressions.")
    ] = None
    rate_share: Annotated[float | None, Meta(description="The share of the change that is not from the mix.")] = None
    contributors: Annotated[list[Contributor], Meta(description="Up to 5 of a group's ads, largest first.")] = []
    within: Annotated[list[str], Meta(description="Other groups whose ads make up most of the change.")] = []

    @property
    def is_of_groups(self) -> bool:
        """Whether its series is kept with the groups, as that of a watched ad's volume is."""
        return self.ad_id is None or self.signal == "volume"

    @property
    def series(self) -> str:
        """Its name there, or among the ads."""
        return self.group or WATCHED * self.is_of_groups + str(self.ad_id)

    def withdrawn(self) -> "IncidentReport":
        return msgspec.structs.replace(self, status="withdrawn", revision=revision_at(events_of(self.revision), ENDED))

    def order(self) -> tuple[int, bool, str, int]:
        """Sorts an ad's announcements as they happened."""
        return events_of(self.revision), self.status != "withdrawn", self.onset, self.revision


def report(estimator: Estimator, states: States, ad: int, incident: Incident) -> IncidentReport:
    calendar, name, extras = estimator.calendar_of(states, ad), states.ad_ids[ad], states.extras[ad]
    onset, opened, bucket = (
        bucket_text(calendar, estimator.interval, each) for each in (incident.onset, incident.opened, incident.bucket)
    )
    signal = incident.signal.name.lower()
    identity = f"{onset} {name}" if incident.signal == Signal.DROP else f"{signal} {onset} {name}"
    figures = (incident.ctr_before, incident.ctr_now, incident.drop, incident.drop_low, incident.drop_high)
    fields = (
        *(hashlib.blake2b(("group " * estimator.of_groups + identity).encode(), digest_size=10).hexdigest(), name),
        *(incident.status.name.lower(), "gradual" if incident.gradual else "sudden", onset, opened, bucket),
        *(float(f"{figure:.6g}") for figure in figures),
        *(round(incident.clicks_lost), extras.labels, incident.revision, signal),
    )
    found = IncidentReport(*fields)  # type: ignore[arg-type]
    if estimator.of_groups and name.startswith(WATCHED):
        found.ad_id = name.removeprefix(WATCHED)
    elif estimator.of_groups:
        cause = extras.causes.get(incident.identity, Cause())
        found.ad_id, found.group, found.labels = None, name, labels_of_group(name)
        found.cause, found.rate_share, found.contributors = cause.kind, cause.rate_share, cause.contributors
        found.within = [other for other in cause.within if not other.startswith(WATCHED)]
    return found


def is_told(estimator: Estimator, states: States, ad: int, incident: Incident) -> bool:
    """A group does not repeat what its one ad has said."""
    if not estimator.of_groups or incident.signal == Signal.VOLUME:
        return True
    cause = states.extras[ad].causes.get(incident.identity)
    return not (states.ad_ids[ad].startswith(WATCHED) or (cause and cause.is_one_ads))


def incident_of(estimator: Estimator, said: IncidentReport) -> Incident:
    """The reverse of `report`."""
    length = 86_400_000 // estimator.interval.per_day
    # Rounding up gives the bucket's number also where hours begin at half past.
    onset, opened, bucket = (-(-parse_timestamp(text)[0] // length) for text in (said.onset, said.opened, said.bucket))
    figures = (said.ctr_before, said.ctr_now, said.drop, said.drop_low, said.drop_high, said.clicks_lost)
    status, signal = Status[said.status.upper()], Signal[said.signal.upper()]
    return Incident(onset, opened, bucket, *figures, status, said.kind == "gradual", said.revision, signal)


def incidents_frame(reports: Sequence[IncidentReport]) -> pl.DataFrame:
    """`labels`, `contributors` and `within` are JSON text here."""
    figures = dict.fromkeys(("ctr_before", "ctr_now", "drop", "drop_low", "drop_high", "rate_share"), pl.Float64)
    schema = (
        dict.fromkeys(IncidentReport.__struct_fields__, pl.String)
        | figures
        | {"clicks_lost": pl.Int64, "revision": pl.Int64}
    )
    rows = list(map(msgspec.structs.asdict, reports))
    for row in rows:
        row |= {name: msgspec.json.encode(row[name]).decode() for name in ("labels", "contributors", "within")}
    return pl.DataFrame(rows, schema)


@lru_cache(maxsize=4096)
def bucket_text(calendar: Calendar, interval: Interval, bucket: int) -> str:
    start = calendar.start(interval, bucket)
    return start.date().isoformat() if interval is Interval.DAY else f"{start.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
