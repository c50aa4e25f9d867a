"""How far the workers have read, by the clock. Groups wait for the slowest partition."""

import math
import time
from collections.abc import Mapping, Sequence

from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys


class ReadingProgress:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._key = redis, keys.for_groups.of_group(0, "progress")
        self._goals: dict[int, tuple[float, int]] = {}  # For each partition, where it ended at some time.
        self.has_new_data = False

    def record(self, saved: Mapping[int, int], ends: Mapping[int, int]) -> None:
        """By partition: the offsets up to which events are saved, and those at which it ends now."""
        now, reached = time.time(), dict[int | str, float]()
        if self.has_new_data:
            reached["data"], self.has_new_data = now, False
        for partition, end in ends.items():
            then, goal = self._goals.setdefault(partition, (now, end))
            if saved[partition] >= min(goal, end):
                reached[partition], self._goals[partition] = now if saved[partition] >= end else then, (now, end)
        if reached:
            self._redis.send([("HSET", self._key, *(each for pair in reached.items() for each in pair))])

    def forget(self) -> None:
        self._goals = {}

    def read_until(self, partitions: Sequence[int]) -> float:
        """Every event that had been sent by this time is saved."""
        (times,) = self._redis.send([("HMGET", self._key, *partitions)])
        return min(float(each or -math.inf) for each in times)


class SharedFrontier:
    """With several topics: in each partition, the time from which events are not yet saved."""

    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._key = redis, keys.for_groups.of_group(0, "frontier")

    def exchange(self, own: Mapping[int, float], others: Sequence[int]) -> float:
        """Returns the earliest among the others."""
        writes = [["HSET", self._key, *(each for pair in own.items() for each in pair)]] if own else []
        *_, theirs = self._redis.send([*writes, ["HMGET", self._key, *others]])
        return min(float(each or -math.inf) for each in theirs)
