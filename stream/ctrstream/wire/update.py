"""What a batch changed, in the forms that sinks and stores need. Each is worked out only if someone asks."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ctronline.surface import (
    Estimated,
    IncidentReport,
    SignalName,
    Status,
    StoredState,
    silence_after,
)
from ctrstream.wire.encoding import json_messages
from ctrstream.wire.outlook import NO_CLOCK_CHANGE, OUTLOOK_HEADER


class Feed(NamedTuple):
    """An ad's newest complete row as JSON, and the forecast from it on. See `outlook`."""

    row: bytes
    outlook: bytes


class Subject(NamedTuple):
    """What has at most one incident open."""

    ad_id: str
    signal: SignalName

    @classmethod
    def of(cls, report: IncidentReport) -> "Subject":
        return cls(report.ad_id, report.signal)


class OpenIncident(NamedTuple):
    report: IncidentReport
    until: int  # When the newest bucket that it describes ends, plus the ad's usual pause, in epoch seconds.


class Update(Estimated):
    @cached_property
    def messages(self) -> list[bytes]:
        return json_messages(self.rows)

    @cached_property
    def stored(self) -> dict[int, StoredState]:
        """The ads whose state changed."""
        changed = sorted({*np.flatnonzero(self.states.windows["changed"]).tolist(), *dict(self.advance.announcements)})
        return dict(zip(changed, self.estimator.codec.encode(self.states, changed), strict=True))

    @cached_property
    def announcements(self) -> list[tuple[int, IncidentReport]]:
        return [(ad, self.report(ad, each)) for ad, each in self.advance.announcements]

    @cached_property
    def open_incidents(self) -> dict[int, dict[Subject, OpenIncident | None]]:
        """For each changed ad that has, or just had, any incident: what is open under each signal."""
        found = {ad: self.nothing_open(ad) for ad, _ in self.advance.announcements}
        for ad, extras in self.states.extras.items():
            for incident in extras.incidents:
                if incident.status == Status.OPEN and ad in self.stored:
                    calendar, report = self.estimator.calendar_of(self.states, ad), self.report(ad, incident)
                    resumes = incident.bucket + 1 + int(self.states.windows["usual_pause"][ad])
                    until = int(calendar.start(self.estimator.interval, resumes).timestamp())
                    found.setdefault(ad, {})[Subject.of(report)] = OpenIncident(report, until)
        return found

    @cached_property
    def pause_seconds(self) -> NDArray[np.float64]:
        """How much longer than other ads each may send nothing before it is silent."""
        interval, (pauses, places) = (
            self.estimator.interval,
            np.unique(self.states.windows["usual_pause"], return_inverse=True),
        )
        return np.array(
            [(silence_after(interval, each) - silence_after(interval)).total_seconds() for each in pauses.tolist()]
        )[places]

    def nothing_open(self, ad: int) -> dict[Subject, OpenIncident | None]:
        return dict.fromkeys(subjects_of([self.ad_ids[ad]]))

    @cached_property
    def feed(self) -> dict[int, Feed]:
        """The ads whose newest complete row changed. The pipeline must have been asked for outlooks."""
        steps, outlooks = self.advance.steps, self.advance.outlooks
        latest = dict(zip(steps["ad"][steps["latest"]].tolist(), np.flatnonzero(steps["latest"]).tolist(), strict=True))
        rows, buckets = list(latest.values()), np.arange(outlooks.shape[1])
        starts = self.estimator.calendars.starts(self.advance.calendars[rows], steps["bucket"][rows, None] + buckets)
        length = 86400 // self.estimator.interval.per_day
        shifts = starts[:, :1] + length * buckets - starts
        change, everyone = (shifts != 0).argmax(axis=1), np.arange(len(rows))
        shift = shifts[everyone, change]
        shift_from = np.where(shift, starts[everyone, change] + np.minimum(shift, 0), NO_CLOCK_CHANGE)
        headers = zip(starts[:, 0].tolist(), shift_from.tolist(), shift.tolist(), strict=True)
        return {
            ad: Feed(self.messages[row], OUTLOOK_HEADER.pack(*header, length) + outlooks[ad].tobytes())
            for (ad, row), header in zip(latest.items(), headers, strict=True)
        }


def subjects_of(ad_ids: Iterable[str]) -> list[Subject]:
    return [Subject(ad_id, signal) for ad_id in ad_ids for signal in get_args(SignalName)]
