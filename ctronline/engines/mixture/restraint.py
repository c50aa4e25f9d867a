"""A bucket with too few clicks may lower a row's means and upper limits, but not raise them.

The model's noise is symmetric, so a surprise would widen its limits both ways, and a ranker that explores would promote
the ad whose tracker has just broken. After a surprise, a *twin* of the cloud takes the clicks that were expected, and
its row bounds the real one. Likewise, too many clicks may not lower a mean. The cloud itself is left as it is.
"""

import math
from typing import Any

from ctronline.engines.estimate import CTR, EXPECTED, NEXT, SMOOTHED
from ctronline.engines.mixture.bands import mean_rate
from ctronline.engines.mixture.filtering import Expectation, learn
from ctronline.engines.mixture.step import Gaussian, collapse
from ctronline.engines.mixture.tables import Settings
from ctronline.engines.mixture.walker import Walker
from ctronline.numerics.binomial import centre_counts
from ctronline.numerics.compiling import inline
from ctronline.numerics.lane_math import copy_rows
from ctronline.numerics.lanes import Floats, total

_LEEWAY = 1.05
# A smaller surprise moves nothing by a tenth. Each is a normal score, and the most variance that it is measured in.
_LOW_SURPRISE, _HIGH_SURPRISE = (1.5, 0.008), (2.5, 0.08)
_MOST_CHANCE = 0.5  # Likewise for the variance that sampling adds.
_FEWER, _MORE = -1, 1


@inline
def start_twin(walker: Walker, twin: Walker, settings: Settings, step: Any, expected: Expectation, is_far: bool) -> int:
    """Call it between `expect` and `learn`. Returns the side on which the bucket surprises, or 0 if it does not.

    `is_far` says that forecasts far ahead will follow, whose limits the least surprise can widen.
    """
    mean, variance = collapse(expected.weight, Gaussian(expected.logit.mean, expected.logit.variance))
    counts = centre_counts(step.impressions, step.clicks)
    distance = counts.sign * counts.logit - mean
    chance = 1 / ((counts.impressions + 1) * counts.rate * (1 - counts.rate))
    score, most_variance = _LOW_SURPRISE if distance < 0 else _HIGH_SURPRISE
    if not is_far and abs(distance) < score * math.sqrt(min(variance, most_variance) + min(chance, _MOST_CHANCE)):
        return 0
    widened = expected.logit.variance + settings.shock_rate * settings.shock_variance
    due = round(step.impressions * min(total(expected.weight * mean_rate(expected.logit.mean, widened)), 1.0))
    if due == step.clicks:
        return 0
    copy_rows(walker.cloud.rows, twin.cloud.rows, len(walker.tables.prior))
    copy_rows(walker.link, twin.link, walker.cloud.states)
    learn(twin, settings, step, expected, due)
    return _FEWER if step.clicks < due else _MORE


@inline
def bounded(rate: float, twins: float, side: int) -> float:
    return min(rate, _LEEWAY * twins) if side == _FEWER else max(rate, twins / _LEEWAY)


@inline
def restrain(rates: Floats, twins: Floats, side: int, has_impressions: bool) -> None:
    """One row. Smoothed values that know no later bucket are the filtered ones, and stay so."""
    same = rates[SMOOTHED] == rates[CTR] and rates[SMOOTHED + 2] == rates[CTR + 2]
    for column in (CTR, NEXT, EXPECTED):
        if column != EXPECTED or not has_impressions:
            mean, high = bounded(rates[column], twins[column], side), rates[column + 2]
            high = (
                bounded(high, twins[column + 2], side)
                if side == _FEWER
                else max(high, mean if mean > rates[column] else 0)
            )
            low = min(rates[column + 1], mean) if mean < rates[column] else rates[column + 1]
            rates[column], rates[column + 1], rates[column + 2] = mean, low, high
    for place in range(3 * same):
        rates[SMOOTHED + place] = rates[CTR + place]
