"""Feeds groups' sums to their series. One worker at a time does this, and can read all that it knows again."""

import math
import time
from collections.abc import Callable

import numpy as np
import polars as pl

from ctronline.surface import ALL, AT_ONCE, NO_BUCKET, WATCHED, Arrival, Estimator, Reading, Want, seeds_of
from ctrstream.grouping.store import GroupBatch, GroupStore
from ctrstream.logs import log
from ctrstream.pipeline import Pipeline, Sink
from ctrstream.stores.sums import Sums
from ctrstream.wire import outlook

_REST_FACTOR, _LONGEST_REST = 100, 6  # Within a bucket, a round waits so many times its own length, or times `wait`.
_CHECK_SECONDS = 3600  # Between comparisons of everything.
_KEPT_SECONDS = 86_400  # While a group's whole history is kept, counts that come however late still reach it.
_MOST_FOLDS = 8


class GroupKeeper:
    def __init__(
        self,
        estimator: Estimator,
        sums: Sums,
        store: GroupStore,
        sink: Sink[GroupBatch],
        active: Callable[[], list[str]],
        wait: float,
    ) -> None:
        """`active` gives the groups that are not silent. `wait` is the setting `group_wait`."""
        self._estimator, self._sums, self.store, self._active, self._wait = estimator, sums, store, active, wait
        self._pipeline = Pipeline(estimator, store, sink, Want(outlook=outlook.BUCKETS[estimator.interval]))
        self.left_out = 0  # Groups past the limit.
        self.forget()

    def forget(self) -> None:
        """After anything that may have lost a round."""
        self._first_seen, self._changed_at, self._pending = dict[int, float](), dict[int, float](), set[int]()
        self._names, self._dropped = dict[int, str](), NO_BUCKET
        self._mark, self._is_whole_due = (NO_BUCKET, False), True
        self._clicks = NO_BUCKET, False
        self._check_due = self._rest_until = -math.inf

    @property
    def is_current(self) -> bool:
        """Whether the groups have taken in everything that their ads have."""
        return not self._pending and self._mark[1]

    def update(self, now: float, read_until: float, arrival: Arrival = AT_ONCE) -> None:
        """`read_until` is a time, by which every event that had been sent is now saved."""
        if not self._note_changes(now):
            return
        ripe = [bucket for bucket, seen in self._first_seen.items() if seen + self._wait <= read_until]
        if not ripe:
            return
        interval = self._estimator.interval
        present = min(each.bucket(interval, int(1000 * read_until)) for each in self._estimator.calendars.all)
        last = min(max(ripe), present)
        mark = last, last < present and self._changed_at.get(last, 0) + self._wait <= read_until
        due = {bucket for bucket in self._pending if bucket <= last}
        clicks = int(arrival.standings["first_incomplete"][0]), bool(arrival.standings["stalled"][0])
        if (mark, clicks) != (self._mark, self._clicks) or (due and now >= self._rest_until):
            started = time.perf_counter()
            self._feed(due | {last - 1, last}, *mark, now, arrival)
            self._rest_until = now + min(_REST_FACTOR * (time.perf_counter() - started), _LONGEST_REST * self._wait)
            self._mark, self._pending, self._is_whole_due = mark, self._pending - due, False
            self._clicks = clicks
            self._drop_old(last, now)

    def _note_changes(self, now: float) -> bool:
        """Returns whether the totals now hold all that was saved before."""
        changed, is_all = set[int](), False
        for _ in range(_MOST_FOLDS):
            more, is_all = self._sums.fold()
            changed |= more
            if is_all:
                break
        self._changed_at |= dict.fromkeys(changed, now)
        has_settled = min(changed, default=math.inf) < self._mark[0] - self._estimator.lag
        if now >= self._check_due or (has_settled and self._dropped == NO_BUCKET):
            everything, self._dropped = self._sums.buckets()
            changed |= everything
            self._check_due, self._is_whole_due = now + _CHECK_SECONDS, True
        for bucket in changed:
            self._first_seen.setdefault(bucket, now)
            self._changed_at.setdefault(bucket, now)
        self._pending |= changed
        return is_all

    def _feed(self, buckets: set[int], last: int, is_over: bool, now: float, arrival: Arrival) -> None:
        if self._is_whole_due:
            buckets = buckets | {bucket for bucket in self._first_seen if bucket <= last}
        elif last > self._mark[0]:
            buckets = buckets | {bucket for bucket in self._first_seen if self._mark[0] <= bucket <= last}
        wanted = {bucket for bucket in buckets if bucket > self._dropped}
        reading = Reading(self._sums.read(wanted), wanted, last, is_over, self._dropped if self._is_whole_due else None)
        names = self._within_limit(np.unique(reading.sums["group"]).tolist())
        most = max(1, min(self._estimator.ads_at_once, 200_000 // len(wanted or [0])))
        for first in range(0, len(names), most):
            self._pipeline.process(
                GroupBatch(ad_ids=pl.Series(names[first : first + most]), reading=reading, now=now, arrival=arrival)
            )

    def _within_limit(self, seeds: list[int]) -> list[str]:
        """The active groups, and as many of these as there is room for."""
        if not self._names.keys() >= set(seeds):
            known = self._sums.names()
            self._names = dict(zip(seeds_of(known).tolist(), known, strict=True))
        grouping, active = self._estimator.grouping, set(self._active())
        new = sorted({self._names[seed] for seed in seeds if seed in self._names} - active)
        free = [name for name in new if name == ALL or name.startswith(WATCHED)]
        limited = [name for name in new if name not in free]
        room = max(grouping.most - sum("=" in name and not name.startswith(WATCHED) for name in active), 0)
        if len(limited) > room and not self.left_out:
            log.error(grouping.too_many([*active, *limited]))
        self.left_out = len(limited[room:])
        return sorted([*active, *free, *limited[:room]])

    def _drop_old(self, last: int, now: float) -> None:
        settled = last - self._estimator.pace.capacity
        kept = [bucket for bucket, at in self._changed_at.items() if bucket >= settled or now - at < _KEPT_SECONDS]
        oldest = min((bucket for bucket in kept if bucket > self._dropped), default=settled)
        if old := [bucket for bucket in self._changed_at if bucket < min(oldest, settled)]:
            self._sums.drop(old)
            self._dropped = max(self._dropped, *old)
            for bucket in old:
                del self._changed_at[bucket], self._first_seen[bucket]
