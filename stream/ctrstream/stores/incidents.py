"""How incidents are written to Redis: those that are open, those that wait to be announced, and those that ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import msgspec

from ctronline.surface import IncidentReport, SignalName
from ctrstream.stores.fleet_view import RECENTLY_ENDED
from ctrstream.stores.keys import Keys
from ctrstream.stores.writes import Write
from ctrstream.wire.update import OpenIncident, Subject

_SEPARATOR = b"\xff"  # In no UTF-8 text, and so in no id.


def field_of(subject: Subject) -> bytes:
    return subject.series.encode() + (b"" if subject.signal == "drop" else _SEPARATOR + subject.signal.encode())


def subject_of(field: bytes) -> Subject:
    ad_id, _, signal = field.partition(_SEPARATOR)
    return Subject(ad_id.decode(), cast(SignalName, signal.decode() or "drop"))


@dataclass(frozen=True)
class IncidentWrites:
    """Adds to one group's write."""

    write: Write
    keys: Keys
    group: int

    def set_open(self, subject: Subject, incident: OpenIncident | None) -> None:
        reports, times = self.keys.of_group(self.group, "open"), self.keys.of_group(self.group, "open-until")
        if incident:
            self.write.add("HSET", reports, field_of(subject), msgspec.json.encode(incident.report))
            self.write.add("ZADD", times, incident.until, field_of(subject))
        else:
            self.write.add("HDEL", reports, field_of(subject))
            self.write.add("ZREM", times, field_of(subject))

    def announce(self, report: IncidentReport, partition: int) -> None:
        """The owner of `partition` sends it."""
        outbox = self.keys.of_partition(self.group, "outbox", partition)
        self.write.add("HSET", outbox, f"{report.revision} {report.incident_id}", msgspec.json.encode(report))

    def list_ended(self, reports: Sequence[IncidentReport]) -> None:
        """Oldest first."""
        if reports:
            ended = self.keys.of_group(self.group, "ended")
            self.write.add("LPUSH", ended, *map(msgspec.json.encode, reports))
            self.write.commands["LTRIM", ended] = [0, RECENTLY_ENDED - 1]
