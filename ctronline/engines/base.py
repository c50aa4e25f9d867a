"""What every engine provides."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ctronline.calendar import Interval
from ctronline.window import Plan

Floats = NDArray[np.float32]

RATES = (
    *("ctr", "ctr_low", "ctr_high", "trend_ctr"),
    *("expected_ctr", "expected_low", "expected_high"),
    *("next_ctr", "next_low", "next_high"),
    "drop_probability",
    *("smoothed_ctr", "smoothed_low", "smoothed_high"),
)
# Columns of `RATES`. Each estimate that has limits is followed by its low and its high one.
CTR, TREND, EXPECTED, NEXT, DROP, SMOOTHED = (
    RATES.index(name) for name in ("ctr", "trend_ctr", "expected_ctr", "next_ctr", "drop_probability", "smoothed_ctr")
)


class Engine(Protocol):
    """A filter for one interval. It holds no ad's state, and is safe to share between threads."""

    @property
    def name(self) -> str: ...

    @property
    def interval(self) -> Interval: ...

    @property
    def fingerprint(self) -> bytes:
        """Eight bytes that change with any setting that gives a cloud its meaning."""

    @property
    def cloud_size(self) -> int:
        """How many float32 values an ad's cloud takes. A cloud of zeros has seen nothing."""

    def walk(self, clouds: Floats, plan: Plan, lag: int) -> Floats:
        """Take the plan's walks, and move `clouds` (ads, cloud_size) past the steps that settled.

        Returns `RATES` for each reported step, in order. Those that are not smoothed yet have NaN there.
        """

    def carry_over(self, cloud: Floats) -> Floats:
        """A cloud for this engine that knows what one made under another fingerprint did."""


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that begin on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + 16, np.float32)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + size].reshape(shape)
