"""The state vector, and the regressors through which a bucket's slot sees it."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from ctronline.calendar import REST_DAY, Interval

LEVEL, SLOPE, WOBBLE, ELASTICITY, CALENDAR = range(5)  # Calendar effects fill the rest of the vector.
WEEKDAY_EFFECTS = slice(CALENDAR, CALENDAR + 6)  # The first is the weekend's.
HOUR_EFFECTS = slice(WEEKDAY_EFFECTS.stop, None)

HARMONICS, WEEKEND_HARMONICS = 4, 1
DAILY_STATES = WEEKDAY_EFFECTS.stop
HOURLY_STATES = DAILY_STATES + 2 * (HARMONICS + WEEKEND_HARMONICS)
_FIRST_WEEKEND_DAY = REST_DAY - 1

_WEEKDAY_CONTRASTS = np.array(
    [
        [-2, -2, -2, -2, -2, 5, 5],
        [0, 0, 0, 0, 0, -1, 1],
        [-2, -1, 0, 1, 2, 0, 0],
        [2, -1, -2, -1, 2, 0, 0],
        [-1, 2, 0, -2, 1, 0, 0],
        [1, -4, 6, -4, 1, 0, 0],
    ]
)


@cache
def regressors(interval: Interval) -> NDArray[np.float64]:
    """(slots, states): the underlying logit CTR in a slot is its row times the state.

    Calendar columns are orthogonal and sum to zero over a week, so their effects can have independent priors.
    """
    day, hour = np.divmod(np.arange(7 * interval.per_day), interval.per_day)
    columns = [np.full(len(day), float(state in (LEVEL, WOBBLE))) for state in range(CALENDAR)]
    columns += [contrast[day] / np.linalg.norm(contrast) for contrast in _WEEKDAY_CONTRASTS]
    if interval is Interval.HOUR:
        waves = [wave(2 * np.pi * k * hour / 24) for k in range(1, HARMONICS + 1) for wave in (np.cos, np.sin)]
        weekend = (day >= _FIRST_WEEKEND_DAY) - 2 / 7
        columns += waves + [weekend * wave for wave in waves[: 2 * WEEKEND_HARMONICS]]
    return np.column_stack(columns)


def hour_prior_shape() -> NDArray[np.float64]:
    """Prior deviations of the hour effects, relative to the first: finer harmonics are smaller."""
    daily = np.repeat(1 / np.arange(1, HARMONICS + 1), 2)
    return np.concatenate([daily, daily[: 2 * WEEKEND_HARMONICS]])


def volume_slots(interval: Interval) -> NDArray[np.int64]:
    """For each slot, which usual volume it has: one for each weekday, or for each hour of workdays and of weekends."""
    day, hour = np.divmod(np.arange(7 * interval.per_day), interval.per_day)
    return day if interval is Interval.DAY else 24 * (day >= _FIRST_WEEKEND_DAY) + hour
