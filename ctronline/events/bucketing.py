"""A set of named calendars, and the bucket that each event falls in under its ad's."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ctronline.calendar import WEEKDAYS, Calendar, Integers, Interval
from ctronline.errors import InputError
from ctronline.events.records import NO_CALENDAR, Outcome, Records, reject
from ctronline.events.timestamps import TimeKind

DEFAULT_CALENDAR = "default"

Indices = NDArray[np.int16]  # Which calendar applies to each value.


class Calendars:
    def __init__(self, interval: Interval, default: Calendar | None, others: Mapping[str, Calendar] | None) -> None:
        if others and DEFAULT_CALENDAR in others:
            raise InputError(f"The calendar name {DEFAULT_CALENDAR!r} is taken by the default one. Choose another.")
        self.interval, self.by_name = interval, {DEFAULT_CALENDAR: default or Calendar(), **(others or {})}
        self.names, self.all = list(self.by_name), list(self.by_name.values())
        self.rest_days = np.array([WEEKDAYS.index(calendar.rest_day) for calendar in self.all])

    def buckets(self, indices: Indices, milliseconds: Integers) -> Integers:
        return self._each(indices, milliseconds, lambda c, times: c.buckets(self.interval, times))

    def starts(self, indices: Indices, buckets: Integers) -> Integers:
        return self._each(indices, buckets, lambda c, chosen: c.starts(self.interval, chosen))

    def slots(self, indices: Indices, buckets: Integers, *, holidays: bool = True) -> Integers:
        return self._each(indices, buckets, lambda c, chosen: c.slots(self.interval, chosen, holidays=holidays))

    def place(self, windows: Records, events: Records) -> None:
        """Settle each new ad's calendar, and give each event its bucket."""
        if self.interval is Interval.HOUR:
            reject(events, events["time_kind"] == TimeKind.DATE, Outcome.BARE_DATE)
        if len(self.all) > 1:
            self._adopt(windows, events)
        named, kept = events["calendar"], windows["calendar"][events["ad"]]
        reject(events, (named != NO_CALENDAR) & (named != kept), Outcome.OTHER_CALENDAR)
        events["bucket"], future = self._locate(events, kept)
        reject(events, future, Outcome.FUTURE)
        if events["total_of"].any():
            self._place_totals(events, kept)

    def _place_totals(self, events: Records, indices: Indices) -> None:
        """An hour's total that restates is only one part of its day. A total that adds to another period just adds."""
        other = (events["total_of"] != 0) & (events["total_of"] != self.interval.per_day)
        events["total_of"][other & ~events["replace"]] = 0
        if self.interval is Interval.DAY and (hourly := other & events["replace"]).any():
            events["hour"][hourly] = self._buckets_of(events[hourly], indices[hourly], Interval.HOUR)

    def _each(self, indices: Indices, values: Integers, convert: Callable[[Calendar, Integers], Integers]) -> Integers:
        """`values` has one entry, or one row, for each index."""
        values = values.astype(np.int64, copy=False)
        if len(self.all) == 1:
            return convert(self.all[0], values.ravel()).reshape(values.shape)
        converted = np.empty_like(values)
        for index in np.unique(indices):
            chosen = values[indices == index]
            converted[indices == index] = convert(self.all[index], chosen.ravel()).reshape(chosen.shape)
        return converted

    def _adopt(self, windows: Records, events: Records) -> None:
        """A new ad takes the calendar of its first acceptable event."""
        waiting = np.flatnonzero((windows["size"][events["ad"]] == 0) & (events["outcome"] == Outcome.ACCEPTED))
        own = np.maximum(events["calendar"][waiting], 0)
        _, future = self._locate(events.take(waiting), own)
        ads, first = np.unique(events["ad"][waiting[~future]], return_index=True)
        windows["calendar"][ads] = own[~future][first]
        adopted_at = np.full(len(windows), len(events))
        adopted_at[ads] = waiting[~future][first]
        events["outcome"][waiting[waiting < adopted_at[events["ad"][waiting]]]] = Outcome.FUTURE

    def _locate(self, events: Records, indices: Indices) -> tuple[Integers, NDArray[np.bool_]]:
        """Each event's bucket, and whether that lies in the future."""
        placed = self._buckets_of(events, indices, self.interval)
        return placed, placed > self.buckets(indices, events["received"]) + 1

    def _buckets_of(self, events: Records, indices: Indices, interval: Interval) -> Integers:
        placed, is_local = np.zeros(len(events), np.int64), events["time_kind"] != TimeKind.INSTANT
        usable = events["outcome"] == Outcome.ACCEPTED
        for local, chosen in ((True, usable & is_local), (False, usable & ~is_local)):
            if chosen.any():
                convert = partial(_in_buckets, interval=interval, local=local)
                placed[chosen] = self._each(indices[chosen], events["time"][chosen], convert)
        return placed


def _in_buckets(calendar: Calendar, milliseconds: Integers, interval: Interval, local: bool) -> Integers:
    return calendar.buckets(interval, milliseconds, local=local)


def runs(indices: Indices, firsts: Records, length: int) -> tuple[Indices, Integers, Integers]:
    """The distinct runs of so many buckets from `firsts` on: their calendars and buckets, and which each one is."""
    distinct, places = np.unique(firsts.astype(np.int64) << 16 | indices, return_inverse=True)
    return (distinct & 0xFFFF).astype(np.int16), (distinct >> 16)[:, None] + np.arange(length), places
