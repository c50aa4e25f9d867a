"""Heads: clouds and monitors kept in memory as they stand at the end of a window, so that a new bucket is one step.

A head is disposable. It belongs to the one version of its ad's state that its token names, and a walk from it gives the
same bits as one from the stored cloud.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from ctronline.calendar import Integers
from ctronline.detection.monitor import MONITOR
from ctronline.engines.base import Engine
from ctronline.numerics.lanes import aligned_zeros
from ctronline.state.states import States
from ctronline.window.counts import NO_BUCKET, NO_HEAD

Tokens = NDArray[np.uint64]

_BYTES_OF_BOOKKEEPING = 250  # For an id of usual length.
# Ads come round in a cycle, so making room for every one would evict each head just before it is needed.
_ADMITTED_WHEN_FULL = 1 / 16


class Heads:
    def __init__(self, engine: Engine, most_bytes: int) -> None:
        """Memory is taken only as heads are made."""
        self.capacity = most_bytes // self.bytes_of_one(engine)
        self._clouds, self._monitors = aligned_zeros(self.capacity, engine.cloud_size), np.zeros(self.capacity, MONITOR)
        # The last of these is NO_HEAD's.
        self._tokens, self._before = (
            np.zeros(self.capacity + 1, np.uint64),
            np.full(self.capacity + 1, NO_BUCKET, np.int32),
        )
        self._numbers: dict[str, int] = {}
        self._owners: list[str] = []

    @staticmethod
    def bytes_of_one(engine: Engine) -> int:
        return 4 * engine.cloud_size + MONITOR.itemsize + _BYTES_OF_BOOKKEEPING

    @cached_property
    def _chance(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self._owners)

    def find(self, ad_ids: Sequence[str]) -> Integers:
        """Each one's number, or NO_HEAD."""
        return np.fromiter(map(self._numbers.get, ad_ids, repeat(NO_HEAD)), np.int64, len(ad_ids))

    def usable(self, numbers: Integers) -> NDArray[np.bool_]:
        return np.asarray(self._before[numbers] != NO_BUCKET)

    def discard_stale(self, numbers: Integers, tokens: Tokens) -> bool:
        """Returns whether any usable one belonged to another version of its ad's state."""
        stale = numbers[self.usable(numbers) & (self._tokens[numbers] != tokens)]
        self._before[stale] = NO_BUCKET
        return bool(len(stale))

    def lend(self, ad_ids: Sequence[str], numbers: Integers, states: States) -> None:
        """Walks change heads in place, so these are of no use again unless `take_back` follows."""
        states.windows["head_before"], self._before[numbers] = self._before[numbers], NO_BUCKET
        states.windows["head"] = self._with_room(ad_ids, numbers)
        states.clouds = states.clouds._replace(heads=self._clouds)
        states.monitors = states.monitors._replace(heads=self._monitors)

    def take_back(self, states: States, tokens: Tokens) -> None:
        """`tokens` name the states as they now are."""
        numbers = states.windows["head"]
        self._tokens[numbers], self._before[numbers] = tokens, states.windows["head_before"]
        self._before[NO_HEAD] = NO_BUCKET

    def _with_room(self, ad_ids: Sequence[str], numbers: Integers) -> Integers:
        lacking, numbers = np.flatnonzero(numbers == NO_HEAD), numbers.copy()
        admitted, others = np.split(lacking, [self.capacity - len(self)])
        numbers[admitted] = len(self) + np.arange(len(admitted))
        self._owners += [ad_ids[ad] for ad in admitted.tolist()]
        self._numbers.update(
            (ad_ids[ad], number) for ad, number in zip(admitted, numbers[admitted].tolist(), strict=True)
        )
        if len(others) and self.capacity:
            drawn = self._chance.integers(self.capacity, size=self._chance.binomial(len(others), _ADMITTED_WHEN_FULL))
            for ad, number in zip(
                self._chance.permutation(others), np.setdiff1d(drawn, numbers).tolist(), strict=False
            ):
                del self._numbers[self._owners[number]]
                self._owners[number], self._before[number] = ad_ids[ad], NO_BUCKET
                numbers[ad] = self._numbers[ad_ids[ad]] = number
        return numbers
