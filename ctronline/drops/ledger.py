"""What has been said about an ad's incidents, and what must be said now that they have been worked out again."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ctronline.drops.incidents import Status

_STILL_PLAUSIBLE = 0.5
_RANKS = {Status.OPEN: 0, Status.SILENT: 1}  # Of revisions at one event count. Every other status is 2.


class Incident(msgspec.Struct, frozen=True, array_like=True):
    """Its ad and `onset` identify it. The fields are stored in this order, which is also FINDING's."""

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

    def announced(self, status: Status, events: int) -> "Incident":
        """`events` counts all that the ad has accepted, so that a later announcement always has a higher revision."""
        return replace(self, status=status, revision=4 * events + _RANKS.get(status, 2))


class Found(NamedTuple):
    incident: Incident
    settled: bool


class Newest(NamedTuple):
    """An ad's last row."""

    bucket: int
    events: int  # In it and before it.
    drop_probability: float


def reconcile(
    known: Sequence[Incident], found: Sequence[Found], newest: Newest
) -> tuple[list[Incident], list[Incident]]:
    """Returns the announcements to make, in order, and the incidents that could still change."""
    said = {incident.onset: incident for incident in known}
    announcements, kept = [], []
    for onset, (last, settled) in {each.incident.onset: each for each in found}.items():
        before = said.pop(onset, None)
        if before is None:
            first = next(each.incident for each in found if each.incident.onset == onset)
            announcements.append(before := first.announced(Status.OPEN, newest.events))
        if _stands(before, last, newest):
            current = before if before.status != last.status else replace(last, revision=before.revision)
        else:
            announcements.append(current := last.announced(last.status, newest.events))
        if not settled or last.status == Status.OPEN:
            kept.append(current)
    for incident in said.values():
        if _is_ahead(incident, newest) or _is_wavering(incident, newest, bool(announcements)):
            kept.append(incident)
        elif incident.status != Status.WITHDRAWN:
            announcements.insert(0, incident.announced(Status.WITHDRAWN, newest.events))
    return announcements, kept


def fall_silent(known: Sequence[Incident], events: int) -> tuple[list[Incident], list[Incident]]:
    """As `reconcile`, for an ad that has sent nothing for long."""
    ended = {each.onset: each.announced(Status.SILENT, events) for each in known if each.status == Status.OPEN}
    return list(ended.values()), [ended.get(each.onset, each) for each in known]


def _stands(said: Incident, found: Incident, newest: Newest) -> bool:
    still_silent = said.status == Status.SILENT and found.status == Status.OPEN and found.bucket <= said.bucket
    return said.status == found.status or still_silent or _is_ahead(said, newest)


def _is_ahead(incident: Incident, newest: Newest) -> bool:
    """Announced from events that the state lost in a failover, and has not read again yet."""
    return incident.revision // 4 > newest.events


def _is_wavering(incident: Incident, newest: Newest, replaced: bool) -> bool:
    """A bucket that is still growing can cross the threshold many times. Wait until it is clear, or past."""
    in_newest = incident.status == Status.OPEN and incident.opened == newest.bucket
    return in_newest and not replaced and newest.drop_probability >= _STILL_PLAUSIBLE
