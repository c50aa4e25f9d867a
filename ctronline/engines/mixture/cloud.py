"""An ad's cloud in memory: rows of 16 float32 values, one for each particle, and a few scalars.

This is also how it is stored, so a change here is a new state format.
"""

from typing import NamedTuple

from ctronline.numerics.compiling import inline
from ctronline.numerics.lanes import WIDTH, Rows, Scalars, as_scalars

# Rows. After the state's mean come the lower triangle of its covariance, and the volume profile.
SCALARS, LOG_WEIGHT, LOG_SCALE, MEAN = range(4)

# Scalars. Whole numbers below 2^24 are exact in float32.
STARTED, BUCKET, SURPRISE, SLOW_VOLUME, FAST_VOLUME, OBSERVED = range(6)


class Cloud(NamedTuple):
    """Pointers into one cloud."""

    rows: Rows
    scalars: Scalars
    mean: Rows
    covariance: Rows  # Indexed by `pair`.
    volume_profile: Scalars
    states: int


@inline
def pair(first: int, second: int) -> int:
    """Where two states' covariance is."""
    row = max(first, second)
    return (row * (row + 1) >> 1) + min(first, second)


@inline
def view_cloud(rows: Rows, states: int) -> Cloud:
    covariance = rows + (MEAN + states)
    return Cloud(rows, as_scalars(rows), rows + MEAN, covariance, as_scalars(covariance + pair(states, 0)), states)


def cloud_rows(states: int, volume_slots: int) -> int:
    return MEAN + states + states * (states + 1) // 2 + -(-2 * volume_slots // WIDTH)
