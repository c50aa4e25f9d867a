"""Reading several topics in step, so that no ad's impressions run so far ahead of its clicks that those are too late.

Each partition's events get rising keys. An event goes on once no partition with unread records is behind it.
"""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ctronline.surface import Estimator
from ctrstream.brokers.base import Consumer, last_places
from ctrstream.sources.topic_batches import TopicBatch, joined

_MOST_HELD = 300_000  # Events. Beyond their share of it, partitions are paused.
_MOST_POLLS = 8  # Or beyond so many, since one held event keeps its whole poll in memory.
_PATIENCE_SECONDS = 10.0
_SHARE_SECONDS = 0.25


@dataclass
class _Partition:
    next_offset: int
    end: int
    newest: float = -math.inf  # The key of the last event read.
    unsaved: float = math.inf  # That of the first that has gone on, but may not be in Redis yet.
    is_paused: bool = False
    held: list[tuple[TopicBatch, NDArray[np.intp], NDArray[np.float64]]] = field(default_factory=list)  # Rows and keys.


class Merging:
    def __init__(
        self, consumer: Consumer, exchange: Callable[[Mapping[int, float], Sequence[int]], float], estimator: Estimator
    ) -> None:
        """`exchange` tells other workers how far these partitions are, and gives the least of those."""
        self._consumer, self._exchange = consumer, exchange
        self._slack = estimator.lag / estimator.interval.per_day * 86_400_000 / 4
        self._lead = self._slack / 2  # Over other workers, so that their clicks come within the grace.
        self.start({}, {}, [])

    def __bool__(self) -> bool:
        return any(each.held for each in self._own.values())

    def start(self, offsets: Mapping[int, int], ends: Mapping[int, int], everyones: Sequence[int]) -> None:
        self._own = {partition: _Partition(offset, ends[partition]) for partition, offset in offsets.items()}
        self._others = [partition for partition in everyones if partition not in offsets]
        self._theirs, self._share_due = -math.inf if self._others else math.inf, 0.0
        self._frontier, self._moved = -math.inf, time.monotonic()

    def next_in_order(self, batch: TopicBatch | None, undecoded: Collection[int], all_saved: bool) -> TopicBatch | None:
        if batch:
            self._hold(batch)
        for partition, place in self._consumer.progress().items():
            if own := self._own.get(partition):
                own.next_offset, own.end = place.next_offset, max(place.end, own.end)
        unread = {p: own.newest for p, own in self._own.items() if own.next_offset < own.end or p in undecoded}
        if self._others and time.monotonic() >= self._share_due:
            self._share(unread, all_saved)
        frontier = min(unread.values(), default=math.inf)
        if frontier != self._frontier:
            self._frontier, self._moved = frontier, time.monotonic()
        is_stuck = time.monotonic() - self._moved > _PATIENCE_SECONDS  # As behind a producer's open transaction.
        released = self._release(min(frontier + self._slack * is_stuck, self._theirs + self._lead))
        self._pause_the_full()
        return released

    def _hold(self, batch: TopicBatch) -> None:
        """A key is the record's time if that is near the event's, so that a backlog goes as the live stream did."""
        times = np.minimum(batch.events["received"], batch.events["time"] + self._slack)
        for partition in last_places(batch.partitions):
            own, rows = self._own[partition], np.flatnonzero(batch.partitions == partition)
            steady = np.sort(sliding_window_view(np.pad(times[rows], 2, "edge"), 5))[:, 2]  # Without stray times.
            offsets = batch.offsets[rows]
            keys = np.maximum.accumulate(np.maximum(steady, own.newest))[np.searchsorted(offsets, offsets, "right") - 1]
            own.held.append((batch, rows, keys))
            own.newest = keys[-1]

    def _release(self, limit: float) -> TopicBatch | None:
        due: dict[int, tuple[TopicBatch, list[NDArray[np.intp]], list[NDArray[np.float64]]]] = {}
        for own in self._own.values():
            while own.held and own.held[0][2][0] <= limit:
                batch, rows, keys = own.held.pop(0)
                count, own.unsaved = np.searchsorted(keys, limit, "right"), min(own.unsaved, keys[0])
                _, all_rows, all_keys = due.setdefault(id(batch), (batch, [], []))
                all_rows.append(rows[:count])
                all_keys.append(keys[:count])
                if count < len(rows):
                    own.held.insert(0, (batch, rows[count:], keys[count:]))
        if not due:
            return None
        whole = joined([batch.only(np.concatenate(rows)) for batch, rows, _ in due.values()])
        for batch, _, _ in due.values():
            batch.seconds = {}
        order = np.concatenate([each for _, _, keys in due.values() for each in keys])
        return whole.only(np.lexsort((whole.offsets, whole.partitions, order)))

    def _share(self, unread: Mapping[int, float], all_saved: bool) -> None:
        """Tell the other workers from where events are not yet saved, and learn the same of them."""
        reached = {}
        for partition, own in self._own.items():
            own.unsaved = math.inf if all_saved else own.unsaved
            waiting = own.held[0][2][0] if own.held else unread.get(partition, 1000 * time.time())
            reached[partition] = float(min(own.unsaved, waiting))
        self._theirs, self._share_due = self._exchange(reached, self._others), time.monotonic() + _SHARE_SECONDS

    def _pause_the_full(self) -> None:
        for partition, own in self._own.items():
            events = sum(len(rows) for _, rows, _ in own.held)
            fullness = max(events * len(self._own) / _MOST_HELD, len(own.held) / _MOST_POLLS)
            if (fullness > (0.25 if own.is_paused else 1)) != own.is_paused:
                own.is_paused = not own.is_paused
                self._consumer.pause([partition], own.is_paused)
