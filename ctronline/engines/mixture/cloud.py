"""An ad's cloud in memory: rows of 16 float32 values, one for each particle, and a few scalars.

Its first rows are stored as they are, so a change here is a new state format.
"""

from typing import NamedTuple

from numba.extending import register_jitable

from ctronline.engines.mixture.design import HOURLY_STATES
from ctronline.numerics.compiling import inline
from ctronline.numerics.lanes import WIDTH, Rows, Scalars, as_scalars

# Rows. After the state's mean come the lower triangle of its covariance, the volume profile, and for
# hours the HOUR_ROWS.
SCALARS, LOG_WEIGHT, LOG_SCALE, MEAN = range(4)

# Scalars. Whole numbers below 2^24 are exact in float32.
STARTED, BUCKET, SURPRISE, SLOW_VOLUME, FAST_VOLUME, OBSERVED = range(6)
FAULT = 6  # 1 or -1 if the last bucket was passed over as far too high or too low. Otherwise 0.
ROUNDED = 7  # It has passed through its stored form since its last bucket.

# Each hour's residual effect has a mean and a variance, but no covariances. The means count from their own average.
HOUR_MEANS, HOUR_VARIANCES, HOUR_AVERAGE, HOUR_ROWS = 0, 24, 48, 49
_HOURLY_PROFILE_ROWS = 2 * 48 // WIDTH


class Cloud(NamedTuple):
    """Pointers into one cloud."""

    rows: Rows
    scalars: Scalars
    mean: Rows
    covariance: Rows  # Indexed by `pair`.
    volume_profile: Scalars
    hours: Rows
    states: int


@inline
def pair(first: int, second: int) -> int:
    """Where two states' covariance is."""
    row = max(first, second)
    return (row * (row + 1) >> 1) + min(first, second)


@register_jitable  # type: ignore[untyped-decorator]
def profile_rows(states: int) -> int:
    return _HOURLY_PROFILE_ROWS if states == HOURLY_STATES else 1


@inline
def view_cloud(rows: Rows, states: int) -> Cloud:
    covariance = rows + (MEAN + states)
    profile = covariance + pair(states, 0)
    return Cloud(
        rows, as_scalars(rows), rows + MEAN, covariance, as_scalars(profile), profile + _HOURLY_PROFILE_ROWS, states
    )


def cloud_rows(states: int) -> int:
    return MEAN + states + states * (states + 1) // 2 + profile_rows(states) + HOUR_ROWS * (states == HOURLY_STATES)
