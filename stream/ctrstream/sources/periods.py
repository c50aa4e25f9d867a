"""Whether a file's rows are the totals of whole days or hours, so that another file may hold the same ones."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from ctronline import Interval
from ctronline.surface import NO_LABELS, Records, TimeKind
from ctrstream.files.tables import Chunk
from ctrstream.pipeline import Batch

_HOUR, _DAY = 3_600_000, 86_400_000

AnyBatch = TypeVar("AnyBatch", bound=Batch)


class Periods:
    def __init__(self) -> None:
        self.is_report = True  # A platform's export, not a file in the form of events.
        self._whole_hours = self._midnights = self._dates = True
        self._extremes: set[int] = set()

    @property
    def length(self) -> Interval | None:
        """Of each row's period. One midnight alone may be an hour."""
        if self._whole_hours and self._midnights and (self._dates or len(self._extremes) > 1):
            return Interval.DAY
        return Interval.HOUR if self._whole_hours else None

    def see(self, chunk: Chunk, events: Records) -> None:
        """`events` are the chunk's usable ones."""
        if not len(events):
            return
        times, frame = events["time"], chunk.frame
        plain = events["has_impressions"] & events["has_clicks"] & (events["key"] == 0) & (times % _HOUR == 0)
        plain &= np.minimum(events["impressions"], events["clicks"]) >= 0
        self._whole_hours &= bool(plain.all()) and ("mode" not in frame.columns or frame["mode"].is_null().all())
        self._midnights &= not (times % _DAY).any()
        self._dates &= bool((events["time_kind"] == TimeKind.DATE).all())
        self._extremes |= {int(times.min()), int(times.max())}
        self.is_report &= chunk.is_report

    def as_totals(self, batch: AnyBatch) -> AnyBatch:
        """The batch must hold all rows of each of its times.

        A report's rows for one ad and time (one for each device, say) become one restatement. In a file of events such
        rows are increments, so only one that stands alone is a total.
        """
        if self.length is None:
            return batch
        events = batch.events.copy()
        moments = (events["time"] // _HOUR << 32) + events["ad"]
        _, firsts, places, sizes = np.unique(moments, return_index=True, return_inverse=True, return_counts=True)
        if self.is_report:
            rows, events = events, events.take(firsts)
            for name in ("impressions", "clicks"):
                events[name] = np.bincount(places, rows[name])
            labelled = rows["labels"] != NO_LABELS
            events["labels"][places[labelled]] = rows["labels"][labelled]
            events["replace"], events["total_of"] = True, self.length.per_day
        else:
            events["total_of"][sizes[places] == 1] = self.length.per_day
        return replace(batch, events=events)
