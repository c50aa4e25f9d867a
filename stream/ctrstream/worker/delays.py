"""A worker's knowledge of how late clicks come. It learns its own lanes, and reads the others' from Redis."""

import time
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ctronline.surface import NEVER, NO_BUCKET, FleetDelay
from ctrstream.brokers.base import EventTopics, lane_of
from ctrstream.pipeline import Batch, Pipeline
from ctrstream.sources.topic_batches import TopicBatch
from ctrstream.stores.redis import RedisStore

_SAVE_SECONDS = 5.0
_MOST_HELD = 100_000


class _Stored(msgspec.Struct, array_like=True):
    topic_id: str
    next_offsets: dict[int, int]
    lane: bytes


class Delays:
    def __init__(self, store: RedisStore[Batch], again: Pipeline[Batch], is_learning: bool) -> None:
        """`again` is for ads that are looked at without an event, and `store` is its own."""
        self._redis, self._keys, self._is_learning = store.redis, store.keys.for_groups, is_learning
        self._store, self._again = store, again
        self.fleet, self._topic_id = FleetDelay(again.estimator.calendars), ""
        self._own, self._others = list[int](), list[int]()
        self._next_offsets, self._saved = dict[int, int](), dict[int, tuple[int, float]]()
        self._shared_lane: int | None = None
        self._replaying, self._held = set[int](), dict[int, set[str]]()

    def assign(self, topics: EventTopics, partitions: Collection[int]) -> None:
        """With several topics, clicks may lie in any partition, so all of a worker's share one lane."""
        count, self._shared_lane = (
            max(each.partitions for each in topics),
            lane_of(min(partitions, default=0)) if len(topics) > 1 else None,
        )
        self._topic_id, self._own = "".join(topics.ids), sorted({int(self._lane_of(each)) for each in partitions})
        self._others, self._next_offsets, self._saved = [each for each in range(count) if each not in self._own], {}, {}
        self._read(range(count))

    def _lane_of(self, partition: Any) -> Any:
        return partition if self._shared_lane is None else 0 * partition + self._shared_lane

    def learn(self, batch: TopicBatch) -> None:
        """Lanes are saved before the batch is, so they never miss an event, and skip those that come again."""
        if not self._is_learning:
            return
        lanes = self._lane_of(batch.partitions).copy()
        for partition in batch.next_offsets:
            lanes[(batch.partitions == partition) & (batch.offsets < self._next_offsets.get(partition, 0))] = -1
        self.fleet.learn(batch.ad_ids.to_list(), batch.events, lanes)
        ahead = {p for p, offset in batch.next_offsets.items() if offset < self._next_offsets.get(p, 0)}
        self._replaying = set(map(self._lane_of, ahead))
        self._next_offsets |= {p: offset for p, offset in batch.next_offsets.items() if p not in ahead}
        self._save(set(map(self._lane_of, batch.next_offsets)))

    def prepare(self, batch: TopicBatch) -> None:
        """An ad goes by the lane of its last event."""
        if not self._is_learning or not len(batch.events):
            return
        of_ads = np.zeros(len(batch.ad_ids), np.int64)
        of_ads[batch.events["ad"]] = self._lane_of(batch.partitions)
        lanes, places = np.unique(of_ads, return_inverse=True)
        batch.arrival, calendars = self.fleet.arrival(lanes.tolist()), len(self._again.estimator.calendars.all)
        batch.standings = places * calendars
        for place, lane in enumerate(lanes.tolist()):
            standings = batch.arrival.standings[place * calendars :][:calendars]
            if (
                lane in self._replaying and standings["first_incomplete"][0] != NEVER
            ):  # Its clock is ahead of these events.
                standings["first_incomplete"], standings["prompt"] = NO_BUCKET, 0
            if standings["stalled"][0] and len(held := self._held.setdefault(lane, set())) < _MOST_HELD:
                held.update(batch.ad_ids.filter(of_ads == lane))

    def look_around(self, outbox_partition: int, is_leader: bool) -> None:
        """Ads that were held for a stall go on if the other partitions show that it was none."""
        self._read(self._others)
        for lane in [
            lane for lane in self._held if lane not in self._own or not self.fleet.is_stalled(self.fleet.lanes[lane])
        ]:
            ad_ids, most = pl.Series(sorted(self._held.pop(lane))), self._again.estimator.ads_at_once
            self._store.outbox_partition = outbox_partition
            for first in range(0, len(ad_ids) if lane in self._own else 0, most):
                self._again.process(Batch(ad_ids=ad_ids.slice(first, most), arrival=self.fleet.arrival([lane])))
        if is_leader:
            self._redis.send([("SET", self._keys.of_group(0, "delay"), msgspec.json.encode(self.fleet.status()))])

    def _read(self, lanes: Sequence[int]) -> None:
        keys = [self._keys.of_partition(0, "lane", lane) for lane in lanes]
        for lane, text in zip(
            lanes, self._redis.get_many(keys) if self._is_learning else [None] * len(lanes), strict=True
        ):
            try:
                stored = msgspec.msgpack.decode(text or b"", type=_Stored)
            except msgspec.DecodeError:
                stored = _Stored("", {}, b"")
            self.fleet.restore(lane, stored.lane)
            if lane in self._own and stored.topic_id == self._topic_id:
                self._next_offsets |= stored.next_offsets

    def _save(self, lanes: Collection[int]) -> None:
        now, commands = time.monotonic(), []
        for lane in lanes:
            clock, (saved, due) = int(self.fleet.lanes["clock"][lane]), self._saved.get(lane, (0, 0.0))
            if clock != saved or (clock and now >= due):
                offsets = {p: offset for p, offset in self._next_offsets.items() if self._lane_of(p) == lane}
                stored = _Stored(self._topic_id, offsets, self.fleet.lanes[lane].tobytes())
                commands.append(("SET", self._keys.of_partition(0, "lane", lane), msgspec.msgpack.encode(stored)))
                self._saved[lane] = clock, now + _SAVE_SECONDS
        self._redis.send(commands)
