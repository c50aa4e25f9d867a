"""What a batch changed, in the forms that sinks and stores need. Each is worked out only if someone asks."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ctronline import Interval
from ctronline.surface import (
    Estimated,
    IncidentReport,
    Priors,
    SignalName,
    Status,
    beta_parameters,
    runs,
    serve,
    silence_after,
)
from ctrstream.wire.encoding import json_messages
from ctrstream.wire.outlook import BETA_BUCKETS, NO_CLOCK_CHANGE, OUTLOOK_HEADER, FeedKind


class Feed(NamedTuple):
    """One kind of key, for the ads in which it changed. See `outlook`."""

    ads: list[int]
    values: list[bytes]


class Subject(NamedTuple):
    """What has at most one incident open."""

    series: str  # An ad's id, or among the groups a name.
    signal: SignalName

    @classmethod
    def of(cls, report: IncidentReport) -> "Subject":
        return cls(report.series, report.signal)


class OpenIncident(NamedTuple):
    report: IncidentReport
    until: int  # When the newest bucket that it describes ends, plus the ad's usual pause, in epoch seconds.


class Update(Estimated):
    @cached_property
    def messages(self) -> list[bytes]:
        return json_messages(self.rows)

    @cached_property
    def changed(self) -> list[int]:
        """The ads whose state changed."""
        changed = self.states.windows["changed"].copy()
        changed[[ad for ad, _ in self.advance.announcements]] = True
        return np.flatnonzero(changed).tolist()

    @cached_property
    def announcements(self) -> list[tuple[int, IncidentReport]]:
        return [(ad, self.report(ad, each)) for ad, each in self.advance.announcements if self.is_told(ad, each)]

    @cached_property
    def open_incidents(self) -> dict[int, dict[Subject, OpenIncident | None]]:
        """For each changed ad that has, or just had, any incident: what is open under each signal."""
        found = {ad: self.nothing_open(ad) for ad, _ in self.advance.announcements}
        for ad in self.states.extras.keys() & self.changed:
            for incident in self.states.extras[ad].incidents:
                if incident.status == Status.OPEN and self.is_told(ad, incident):
                    calendar, report = self.estimator.calendar_of(self.states, ad), self.report(ad, incident)
                    resumes = incident.bucket + 1 + int(self.states.windows["usual_pause"][ad])
                    until = int(calendar.start(self.estimator.interval, resumes).timestamp())
                    found.setdefault(ad, {})[Subject.of(report)] = OpenIncident(report, until)
        return found

    def by_usual_pause(self, describe: Callable[[float], str]) -> list[str]:
        """For each ad, given how many seconds longer than others it may send nothing before it is silent."""
        interval, pauses = self.estimator.interval, self.states.windows["usual_pause"].tolist()
        texts = {
            each: describe((silence_after(interval, each) - silence_after(interval)).total_seconds())
            for each in set(pauses)
        }
        return list(map(texts.__getitem__, pauses))

    def nothing_open(self, ad: int) -> dict[Subject, OpenIncident | None]:
        return dict.fromkeys(subjects_of([self.ad_ids[ad]]))

    def feed(self, priors: Priors | None) -> dict[FeedKind, Feed]:
        """The pipeline must have been asked for outlooks."""
        steps, interval = self.advance.steps, self.estimator.interval
        rows, means, variances = serve(self.states, self.advance, interval.per_day, priors)
        calendars, buckets, places = runs(self.advance.calendars[rows], steps["bucket"][rows], means.shape[1])
        headers = _outlook_headers(self.estimator.calendars.starts(calendars, buckets), interval)[places]

        def packed(values: NDArray[np.float32]) -> Feed:
            whole = np.hstack([headers, values.reshape(len(rows), math.prod(values.shape[1:])).view(np.uint8)])
            return Feed(steps["ad"][rows].tolist(), whole.view(f"V{whole.shape[1]}").ravel().tolist())

        latest, near = np.flatnonzero(steps["latest"]), slice(BETA_BUCKETS[interval])
        return {
            "row": Feed(steps["ad"][latest].tolist(), list(map(self.messages.__getitem__, latest.tolist()))),
            "outlook": packed(means),
            "beta": packed(beta_parameters(means[:, near], variances[:, near])),
        }


def _outlook_headers(starts: NDArray[np.int64], interval: Interval) -> NDArray[np.uint8]:
    """For each row of buckets' starts."""
    length = 86400 // interval.per_day
    shifts = starts[:, :1] + length * np.arange(starts.shape[1]) - starts
    change, everyone = (shifts != 0).argmax(axis=1), np.arange(len(starts))
    shift = shifts[everyone, change]
    shift_from = np.where(shift, starts[everyone, change] + np.minimum(shift, 0), NO_CLOCK_CHANGE)
    headers = zip(starts[:, 0].tolist(), shift_from.tolist(), shift.tolist(), strict=True)
    packed = b"".join(OUTLOOK_HEADER.pack(*header, length) for header in headers)
    return np.frombuffer(packed, np.uint8).reshape(-1, OUTLOOK_HEADER.size)


def subjects_of(ad_ids: Iterable[str]) -> list[Subject]:
    return [Subject(ad_id, signal) for ad_id in ad_ids for signal in get_args(SignalName)]
