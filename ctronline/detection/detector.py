"""What every detector provides. `monitor.DETECTORS` lists them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctronline.detection.findings import Rules
from ctronline.events.records import Records
from ctronline.numerics.compiling import inline


class Sight(NamedTuple):
    """One bucket, as a detector sees it."""

    monitor: Any  # MONITOR, whose `bucket` and `observed` still describe the buckets before.
    step: Any  # STEP
    baseline: Any  # BASELINE
    rules: Rules
    per_day: int
    days: float  # Since the bucket before, at most 1: a pause ages nothing.


class Detector(NamedTuple):
    """Its functions are compiled. Each may write at `findings[found]`, and returns the new number of findings."""

    field: str  # Of MONITOR, which holds its state. Zeros have seen nothing.
    state: np.dtype[np.void]
    observe: Callable[[Sight, Records, int], int]  # A bucket with impressions.
    pause: Callable[[Any, Records, int], int]  # The ad has fallen silent.
    stand: Callable[[Any, Records, int], int]  # The walk has ended, so describe what is still open.


def in_turn(first: Callable[..., int], then: Callable[..., int]) -> Callable[..., int]:
    """Two detectors' functions as one, since a kernel cannot loop over a list of functions."""

    def both(given: Any, findings: Records, found: int) -> int:
        return then(given, findings, first(given, findings, found))

    return inline(both)
