"""The reference model's state, for 16 particles or 16 sets of sigmas at once.

It is (mu[t], mu[t] - mu[t-1], w[t], ..., w[t-5]): the slope stands in for mu[t-1], which float32 could not resolve.
"""

from ctronline.calendar import REST_DAY
from ctronline.numerics.compiling import inline
from ctronline.numerics.lanes import Lanes, Rows

TREND, SLOPE, WEEKDAY, STATES = 0, 1, 2, 8
FORGETTING_GAP = 365  # Days without impressions, after which the trend says nothing and the ad starts anew.


@inline
def weekday_of(bucket: int, rest_day: int) -> int:
    """Its place in the week, holiday or not. `rest_day` counts from Monday."""
    return (bucket + 3 - rest_day + REST_DAY) % 7  # Bucket 0 was a Thursday.


@inline
def effect(state: Rows, stride: int, days_ago: int) -> Lanes:
    """w[t - days_ago], up to 6: the one that the state lacks is minus the sum of the others."""
    if days_ago < 6:
        return state[(WEEKDAY + days_ago) * stride]
    missing = -state[WEEKDAY * stride]
    for lag in range(1, 6):
        missing -= state[(WEEKDAY + lag) * stride]
    return missing


@inline
def days_back(weekday: int, slot: int) -> int:
    """Whose effect a day has: its own, or on a holiday the latest rest day's."""
    return (weekday - slot) % 7


@inline
def signal(state: Rows, stride: int, days_ago: int) -> Lanes:
    """mu + w + h"""
    return state[TREND * stride] + effect(state, stride, days_ago)


@inline
def transition(state: Rows, stride: int, delta: Lanes | float, epsilon: Lanes | float) -> None:
    state[SLOPE * stride] += delta
    state[TREND * stride] += state[SLOPE * stride]
    today = effect(state, stride, 6) + epsilon
    for lag in range(5, 0, -1):
        state[(WEEKDAY + lag) * stride] = state[(WEEKDAY + lag - 1) * stride]
    state[WEEKDAY * stride] = today
