"""What a batch changed, in the forms that sinks and stores need. Each is worked out only if someone asks."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.codec import StoredState
from ctronline.drops.incidents import Status
from ctronline.drops.reports import IncidentReport, report
from ctronline.engines.base import EXPECTED
from ctronline.estimator import Advance, Estimator
from ctronline.frames import rows_frame
from ctronline.state import States
from ctrstream.encoding import json_messages
from ctrstream.outlook import NO_CLOCK_CHANGE, OUTLOOK_HEADER


class Feed(NamedTuple):
    """An ad's newest complete row as JSON, and the forecast from it on. See `outlook`."""

    row: bytes
    outlook: bytes


class OpenIncident(NamedTuple):
    report: IncidentReport
    until: int  # When the newest bucket that it describes ends, in epoch seconds.


@dataclass
class Update:
    estimator: Estimator
    ad_ids: pl.Series
    states: States
    advance: Advance

    @cached_property
    def rows(self) -> pl.DataFrame:
        return rows_frame(self.estimator, self.ad_ids, self.advance)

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
        return [
            (ad, report(self.estimator, self.ad_ids[ad], self.states, ad, each))
            for ad, each in self.advance.announcements
        ]

    @cached_property
    def open_incidents(self) -> dict[int, OpenIncident | None]:
        """For each changed ad that has, or just had, any incident."""
        found: dict[int, OpenIncident | None] = dict.fromkeys(dict(self.advance.announcements))
        for ad, notes in self.states.notes.items():
            for incident in notes.incidents:
                if incident.status == Status.OPEN and ad in self.stored:
                    calendar = self.estimator.calendars.all[self.states.windows["calendar"][ad]]
                    until = int(calendar.start(self.estimator.interval, incident.bucket + 1).timestamp())
                    found[ad] = OpenIncident(report(self.estimator, self.ad_ids[ad], self.states, ad, incident), until)
        return found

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

    def inside_band(self, chosen: NDArray[np.bool_] | bool = True) -> NDArray[np.bool_]:
        """For each chosen row that had impressions, whether its CTR was as expected."""
        steps, rates = self.advance.steps, self.advance.rates
        judged = chosen & (steps["impressions"] > 0)
        observed = np.minimum(steps["clicks"][judged] / steps["impressions"][judged], 1).astype(np.float32)
        return np.asarray((rates[judged, EXPECTED + 1] <= observed) & (observed <= rates[judged, EXPECTED + 2]))
