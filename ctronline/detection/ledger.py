"""What has been said about an ad's incidents, and what must be said now that they have been worked out again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ctronline.detection.findings import Signal, Status
from ctronline.window.revisions import ENDED, FELL_SILENT, OPENED, events_of, revision_at

_STILL_PLAUSIBLE = 0.5
_STAGES = {Status.OPEN: OPENED, Status.SILENT: FELL_SILENT}


class Incident(msgspec.Struct, frozen=True, array_like=True):
    """Its ad and `identity` identify it. The fields are stored in this order, so new ones go last."""

    onset: int
    opened: int
    bucket: int  # The one that the figures describe: where it opened or ended, or the newest.
    ctr_before: float
    ctr_now: float
    drop: float
    drop_low: float
    drop_high: float
    clicks_lost: float
    status: Status
    gradual: bool
    revision: int = 0  # Of its last announcement.
    signal: Signal = Signal.DROP

    @property
    def identity(self) -> tuple[Signal, int]:
        return self.signal, self.onset

    def announced(self, status: Status, events: int) -> "Incident":
        """`events` counts all that the ad has accepted, so that a later announcement always has a higher revision."""
        return replace(self, status=status, revision=revision_at(events, _STAGES.get(status, ENDED)))


class Found(NamedTuple):
    incident: Incident
    settled: bool

    @classmethod
    def of(cls, finding: tuple[Any, ...]) -> "Found":
        """From the fields of a FINDING, after its ad."""
        *figures, status, gradual, signal, settled = finding
        return cls(Incident(*figures, Status(status), gradual, 0, Signal(signal)), settled)  # type: ignore[call-arg]


class Newest(NamedTuple):
    """An ad's last row."""

    bucket: int
    events: int  # In it and before it.
    drop_probability: float
    above_expected: bool  # Whether it had more clicks than expected.
    walked_from: int  # A walk from the head does not come upon incidents that ended before this bucket.

    def is_plausible(self, signal: Signal) -> bool:
        if signal == Signal.DROP:
            return self.drop_probability >= _STILL_PLAUSIBLE
        return signal == Signal.SPIKE and self.above_expected


def reconcile(
    known: Sequence[Incident], found: Sequence[Found], newest: Newest
) -> tuple[list[Incident], list[Incident]]:
    """Returns the announcements to make, in order, and the incidents that could still change."""
    said = {incident.identity: incident for incident in known}
    announcements, kept = [], []
    for identity, (last, settled) in {each.incident.identity: each for each in found}.items():
        before = said.pop(identity, None)
        if before is None:
            first = next(each.incident for each in found if each.incident.identity == identity)
            announcements.append(before := first.announced(Status.OPEN, newest.events))
        if _stands(before, last, newest):
            current = before if before.status != last.status else replace(last, revision=before.revision)
        else:
            announcements.append(current := last.announced(last.status, newest.events))
        if not settled or last.status == Status.OPEN:
            kept.append(current)
    for incident in said.values():
        replaced = any(each.signal == incident.signal for each in announcements)
        is_behind = incident.status != Status.OPEN and incident.opened < newest.walked_from
        if is_behind or is_ahead(incident, newest) or _is_wavering(incident, newest, replaced):
            kept.append(incident)
        elif incident.status != Status.WITHDRAWN:
            announcements.insert(0, incident.announced(Status.WITHDRAWN, newest.events))
    return announcements, sorted(kept, key=lambda incident: incident.identity)


def fall_silent(known: Sequence[Incident], events: int) -> tuple[list[Incident], list[Incident]]:
    """As `reconcile`, for an ad that has sent nothing for long."""
    ended = {each.identity: each.announced(Status.SILENT, events) for each in known if each.status == Status.OPEN}
    return list(ended.values()), [ended.get(each.identity, each) for each in known]


def _stands(said: Incident, found: Incident, newest: Newest) -> bool:
    still_silent = said.status == Status.SILENT and found.status == Status.OPEN and found.bucket <= said.bucket
    return said.status == found.status or still_silent or is_ahead(said, newest)


def is_ahead(incident: Incident, newest: Newest) -> bool:
    """Announced from events that the state lost in a failover, and has not read again yet."""
    return events_of(incident.revision) > newest.events


def _is_wavering(incident: Incident, newest: Newest, replaced: bool) -> bool:
    """A bucket that is still growing can cross the threshold many times. Wait until it is clear, or past."""
    in_newest = incident.status == Status.OPEN and incident.opened == newest.bucket
    return in_newest and not replaced and newest.is_plausible(incident.signal)
