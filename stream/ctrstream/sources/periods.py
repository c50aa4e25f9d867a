"""Whether a file's rows are the totals of whole days or hours, and what each ad's total is if so."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ctronline import Calendar, Interval
from ctronline.surface import NO_LABELS, Outcome, Records, TimeKind, check_values, has_values
from ctrstream.files.tables import Chunk

_HOUR, _DAY = 3_600_000, 86_400_000
_ON_THE_HOUR = r"[T ]\d\d:00(?::00(?:\.0+)?)?[+-]"  # In its own zone, which may be half an hour off UTC.


class Periods:
    def __init__(self, calendars: Sequence[Calendar]) -> None:
        self._calendars, self._extremes = calendars, set[int]()
        self._whole_hours = self._midnights = self._dates = True
        self._stating_modes = False

    @property
    def length(self) -> Interval | None:
        """Of each row's period, or None if the rows are parts. One midnight alone may be an hour."""
        if self._stating_modes or not self._whole_hours:
            return None
        return Interval.DAY if self._midnights and (self._dates or len(self._extremes) > 1) else Interval.HOUR

    def see(self, chunk: Chunk, events: Records) -> None:
        """`events` has one for each of the chunk's rows."""
        usable = events["outcome"] == Outcome.ACCEPTED
        frame, events = chunk.frame.filter(usable), events.compress(usable)
        if not len(events):
            return
        times = events["time"]
        plain = events["has_impressions"] & (events["key"] | events["stream"] == 0)
        plain &= np.minimum(events["impressions"], events["clicks"]) >= 0
        self._stating_modes |= has_values(frame, "mode")
        self._whole_hours &= bool(plain.all()) and not has_values(frame, "type") and self._begin_hours(frame, events)
        self._midnights &= not (times % _DAY).any()
        self._dates &= bool((events["time_kind"] == TimeKind.DATE).all())
        self._extremes |= {int(times.min()), int(times.max())}

    def add_up(self, events: Records) -> None:
        """Make each ad's rows for one period, such as one for each device, into one restatement."""
        if self.length:
            self._restate(events, _as_table(events))

    def keep_last(self, events: Records, places: Records) -> None:
        """In the mode 'replace', an ad's total is the sum of each segment's last row, in the last file that has any."""
        if not self._stating_modes:
            rows = _as_table(events).with_columns(file=places["file"].copy(), segment=places["segment"].copy())
            rows = rows.filter(events["replace"] & (events["key"] | events["stream"] == 0))
            events["outcome"][rows["row"].to_numpy()] = Outcome.DUPLICATE
            rows = rows.filter(pl.col("file") == pl.col("file").max().over("ad", "time"))
            counts = pl.col("impressions", "clicks").drop_nulls().last()
            self._restate(events, rows.group_by("ad", "time", "segment").agg(counts, pl.max("row", "labelled")))

    def _restate(self, events: Records, rows: pl.DataFrame) -> None:
        """The last of an ad's rows for one time takes their sum, and the others are passed over."""
        events["outcome"][rows["row"].to_numpy()] = Outcome.DUPLICATE
        counts = pl.col("impressions", "clicks")
        totals = rows.group_by("ad", "time").agg(
            counts.cast(pl.Int64).sum(), counts.is_not_null().any().name.prefix("has_"), pl.max("row", "labelled")
        )
        last = totals["row"].to_numpy()
        for name in ("impressions", "clicks", "has_impressions", "has_clicks"):
            events[name][last] = totals[name].to_numpy()
        events["labels"][last] = events["labels"][totals["labelled"].fill_null(totals["row"]).to_numpy()]
        events["replace"][last], events["outcome"][last] = True, Outcome.ACCEPTED
        if self.length:
            is_date = events["time_kind"][last] == TimeKind.DATE
            events["total_of"][last] = np.where(is_date, Interval.DAY.per_day, self.length.per_day)
        check_values(events)

    def _begin_hours(self, frame: pl.DataFrame, events: Records) -> bool:
        times = events["time"].astype(np.int64)
        whole = times % _HOUR == 0
        if not (times % (_HOUR // 4)).any() and not whole.all():
            whole |= frame["timestamp"].cast(pl.String).str.contains(_ON_THE_HOUR).to_numpy()
            for calendar in self._calendars:
                starts = 1000 * calendar.starts(Interval.HOUR, calendar.buckets(Interval.HOUR, times))
                whole |= (starts == times) & (events["time_kind"] == TimeKind.INSTANT)
        return bool(whole.all())


def _as_table(events: Records) -> pl.DataFrame:
    names = ("ad", "time", "impressions", "clicks", "has_impressions", "has_clicks", "labels")
    return (
        pl.DataFrame({name: events[name].copy() for name in names})
        .with_row_index("row")
        .select(
            "row",
            "ad",
            "time",
            *(pl.when(f"has_{name}").then(name) for name in ("impressions", "clicks")),
            labelled=pl.when(pl.col("labels") != NO_LABELS).then("row"),
        )
    )
