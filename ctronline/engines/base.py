"""What every engine provides."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ctronline.calendar import Interval
from ctronline.engines.estimate import RATES
from ctronline.events.records import Records
from ctronline.numerics.lanes import Bytes, Floats
from ctronline.window.plan import Plan

# An engine's forecast of a bucket's logit, reduced to what the search for drops needs.
BASELINE = np.dtype(
    [
        ("mean", "f4"),  # The underlying logit without the calendar.
        ("variance", "f4"),
        ("drift", "f4"),  # The variance that it gains in a bucket.
        ("noise", "f4"),  # The variance of a bucket's own noise.
        ("offset", "f4"),  # This bucket's calendar and volume effects.
        ("withheld", "f4"),  # What low volume would add to `offset`. The bucket may still be filling.
        ("offset_variance", "f4"),
        ("carried", "f4"),  # How far a lasting change of volume has just moved `mean` and `trend`.
        ("trend", "f4"),
        ("trend_variance", "f4"),
    ]
)


class Clouds(NamedTuple):
    """Where walks start, and where they leave clouds."""

    stored: Bytes  # (ads, cloud_bytes). Zeros have seen nothing.
    heads: Floats  # (heads, cloud_size)


class Walked(NamedTuple):
    """What an engine writes. An array without rows is not wanted."""

    rates: Floats  # (reported steps, RATES), apart from DROP. NaN where not smoothed yet.
    baselines: Records  # BASELINE (steps,), for those with impressions.
    states: Floats  # (reported steps, state_size): the filtered state's mean.
    outlook_slots: NDArray[np.int16]  # (ads, horizon), given: the slots from an ad's `feeds` step on.
    outlooks: Floats  # (ads, horizon): the mean click probability in each but the first.


class Components(NamedTuple):
    """Parts of the underlying logit."""

    trend: NDArray[np.float64]
    weekday: NDArray[np.float64]
    hour: NDArray[np.float64]
    short_lived: NDArray[np.float64]


class Engine(Protocol):
    """A filter for one interval. It holds no ad's state, and is safe to share between threads."""

    name: str
    interval: Interval
    fingerprint: bytes  # Eight bytes that change with any setting that gives a cloud its meaning.
    cloud_size: int  # How many float32 values an ad's cloud takes in memory.
    cloud_bytes: int  # And as it is stored.
    state_size: int

    def walker(self, clouds: Clouds, lag: int, out: Walked) -> Callable[[Plan], int]:
        """What takes a plan's walks. Stored clouds move past the steps that are absorbed, and heads to where it says.

        That returns how many reported steps left a cloud collapsed, so that its limits cannot be trusted.
        """

    def components(self, states: Floats, slots: NDArray[np.int64]) -> Components:
        """Of each row of `Walked.states`, as seen in the slot beside it."""

    def carry_over(self, stored: Bytes) -> Bytes:
        """A stored cloud for this engine that knows what one made under another fingerprint did."""

    def from_format_1(self, cloud: Floats) -> Bytes:
        """The stored form of a cloud that format 1 held."""


def new_clouds(engine: Engine, plan: Plan) -> Clouds:
    """For a plan of ads that have seen nothing, and have no heads."""
    ads = int(plan.walks["ad"].max(initial=0)) + 1
    return Clouds(np.zeros((ads, engine.cloud_bytes), np.uint8), np.empty((0, engine.cloud_size), np.float32))


def allocate(engine: Engine, plan: Plan, *, states: bool = False) -> Walked:
    """Room for a plan's results, without outlooks."""
    reported = np.count_nonzero(plan.steps["report"])
    return Walked(
        np.empty((reported, len(RATES)), np.float32),
        np.empty(len(plan.steps), BASELINE),
        np.empty((reported * states, engine.state_size), np.float32),
        np.empty((0, 0), np.int16),
        np.empty((0, 0), np.float32),
    )
