"""One bucket's forecast and update, for all 16 particles at once."""

import math
from typing import NamedTuple

from ctronline.engines.mixture.cloud import FAULT, LOG_SCALE, LOG_WEIGHT, Cloud, pair
from ctronline.engines.mixture.design import CALENDAR, ELASTICITY, LEVEL, WOBBLE
from ctronline.engines.mixture.motion import MAX_LEVEL_VARIANCE
from ctronline.engines.mixture.tables import Settings
from ctronline.engines.mixture.unrolling import unrolled
from ctronline.numerics.binomial import Counts, Update, flat_log_likelihood, observe_both, weigh
from ctronline.numerics.compiling import inline
from ctronline.numerics.lane_math import clip, exp
from ctronline.numerics.lanes import Lanes, Rows, Scalars, largest, maximum, minimum, multiply_add, splat, total

_DAILY_FORGETTING = 0.02  # Weights and scales relax to their priors, since an ad's behaviour changes.
_MIN_LOG_WEIGHT = -12.0
_MAX_LOG_SCALE = 3.0
_MAX_SCORE = 4.0
_FAULT_RATE, _FAULTY_LOGITS = 0.001, 10.0  # How often a bucket is faulty, and how wide a range its logit then has.
MIN_VARIANCE = 1e-8  # Rounding can take a tiny variance below zero.


class Gaussian(NamedTuple):
    mean: Lanes
    variance: Lanes


class Forecast(NamedTuple):
    """The logit of a bucket's click probability, if no shock comes."""

    mean: Lanes
    variance: Lanes
    noise: Lanes  # The part of the variance that is the bucket's own.


class Explanation(NamedTuple):
    """What a bucket says, whether it was steady, shocked or faulty."""

    merged: Update
    steady: Update
    shocked: Update
    shock_share: Lanes  # The probabilities, given the bucket.
    fault_share: Lanes


@inline
def weights(cloud: Cloud) -> Lanes:
    unscaled = exp(cloud.rows[LOG_WEIGHT])
    return unscaled * (1 / total(unscaled))


@inline
def collapse(weight: Lanes, each: Gaussian) -> tuple[float, float]:
    """The mean and variance of the particles together."""
    mean = total(weight * each.mean)
    offset = each.mean - mean
    return mean, total(weight * multiply_add(offset, offset, maximum(each.variance, MIN_VARIANCE)))


@inline
def see(vector: Rows, regressors: Scalars, states: int) -> Lanes:
    """The underlying logit CTR of a state, or something's covariance with it."""
    even, odd = vector[LEVEL], vector[WOBBLE]  # Two sums, so that neither waits for the other.
    for effect in range(CALENDAR, states, 2):
        even = multiply_add(regressors[effect], vector[effect], even)
        odd = multiply_add(regressors[effect + 1], vector[effect + 1], odd)
    return even + odd


@unrolled
def underlying(states: int, cloud: Cloud, regressors: Scalars, link: Rows) -> Gaussian:
    """The underlying logit CTR. Its covariance with the state goes to `link`."""
    covariance = cloud.covariance
    for state in range(states):
        link[state] = covariance[pair(state, LEVEL)] + covariance[pair(state, WOBBLE)]
    for effect in range(CALENDAR, states):  # Each entry of the triangle is read once and serves twice.
        row, weight = covariance + pair(effect, 0), splat(regressors[effect])
        seen = multiply_add(weight, row[effect], link[effect])
        for state in range(CALENDAR):
            link[state] = multiply_add(weight, row[state], link[state])
        for other in range(CALENDAR, effect):
            link[other] = multiply_add(weight, row[other], link[other])
            seen = multiply_add(regressors[other], row[other], seen)
        link[effect] = seen
    return Gaussian(see(cloud.mean, regressors, states), see(link, regressors, states))


@inline
def forecast(
    cloud: Cloud, settings: Settings, regressors: Scalars, hour: Gaussian, surprise: float, link: Rows
) -> Forecast:
    """Add the hour's residual, the effect of unexpected volume and the bucket's noise to the logit and its `link`."""
    mean, variance = underlying(cloud.states, cloud, regressors, link)
    mean, variance = mean + hour.mean, variance + hour.variance
    variance += surprise * (2 * link[ELASTICITY] + surprise * cloud.covariance[pair(ELASTICITY, ELASTICITY)])
    for state in range(cloud.states):
        link[state] = multiply_add(surprise, cloud.covariance[pair(state, ELASTICITY)], link[state])
    noise = exp(cloud.rows[LOG_SCALE]) * settings.noise + surprise * surprise * settings.surprise_noise
    return Forecast(mean + surprise * cloud.mean[ELASTICITY], maximum(variance, MIN_VARIANCE) + noise, noise)


@inline
def explain(settings: Settings, expected: Forecast, counts: Counts) -> Explanation:
    """An outlier and a jump look alike in their first bucket, so one shock serves both.

    A faulty bucket, as from a dead or a doubled tracker, may have any logit and says nothing of the ad.
    """
    steady, shocked = observe_both(
        counts, expected.mean, expected.variance, expected.variance + settings.shock_variance
    )
    sound, shock_share = weigh(steady, shocked, settings.shock_rate)
    faulty = Update(splat(0), splat(0), splat(flat_log_likelihood(counts, _FAULTY_LOGITS)))
    merged, fault_share = weigh(sound, faulty, splat(_FAULT_RATE))
    return Explanation(merged, steady, shocked, shock_share * (1 - fault_share), fault_share)


@inline
def follow_faults(cloud: Cloud, weight: Lanes, expected: Forecast, counts: Counts, fault_share: Lanes) -> float:
    """Two faults in a row on one side are the new truth. Returns the variance that lets the level go there, or 0."""
    before, cloud.scalars[FAULT] = cloud.scalars[FAULT], 0.0
    if total(weight * fault_share) < 0.5:
        return 0.0
    distance = counts.sign * counts.logit - total(weight * expected.mean)
    if distance * before > 0:
        return min(distance * distance, _FAULTY_LOGITS**2 / 4)
    cloud.scalars[FAULT] = math.copysign(1.0, distance)
    return 0.0


@unrolled
def update(
    states: int, cloud: Cloud, settings: Settings, expected: Forecast, seen: Explanation, link: Rows, response: Rows
) -> None:
    """Merge a steady bucket, a faulty one, an outlier and a jump of the level by their moments.

    Whatever had covariance c with the bucket's logit gains c x `response` in its covariance with the state.
    """
    merged, steady, shocked, shock_share, fault_share = seen
    for state in range(states):
        cloud.mean[state] = multiply_add(merged.pull, link[state], cloud.mean[state])
        response[state] = merged.spread * link[state]

    # A jump adds its variance to the level's, and so to the level's link with the bucket.
    room = clip(MAX_LEVEL_VARIANCE - cloud.covariance[pair(LEVEL, LEVEL)], 0, 1)
    jump_share, size = room * shock_share * settings.jump_share, settings.shock_variance
    cross = jump_share * size * (shocked.spread + shocked.pull * (shocked.pull - merged.pull))
    own = jump_share * size * (1 + size * (shocked.spread + (1 - jump_share) * shocked.pull * shocked.pull))
    cloud.mean[LEVEL] += jump_share * size * shocked.pull
    response[LEVEL] += cross
    cloud.covariance[pair(LEVEL, LEVEL)] += cross * link[LEVEL] + own
    for state in range(states):
        row, linked = cloud.covariance + pair(state, 0), link[state]
        for other in range(state + 1):
            row[other] = multiply_add(linked, response[other], row[other])

    # The likelihood's slope in the log variance: positive where the error was larger than expected.
    score = expected.variance * (steady.pull * steady.pull + steady.spread)
    cloud.rows[LOG_SCALE] += settings.adaptation * (1 - fault_share) * minimum(score, _MAX_SCORE)


@inline
def reweigh(cloud: Cloud, prior: Cloud, log_likelihood: Lanes, per_day: int) -> None:
    forgetting = _DAILY_FORGETTING / per_day
    log_weight = (1 - forgetting) * cloud.rows[LOG_WEIGHT] + forgetting * prior.rows[LOG_WEIGHT]
    log_weight += log_likelihood - largest(log_likelihood)
    cloud.rows[LOG_WEIGHT] = maximum(log_weight - largest(log_weight), _MIN_LOG_WEIGHT)
    cloud.rows[LOG_SCALE] = clip((1 - forgetting) * cloud.rows[LOG_SCALE], -_MAX_LOG_SCALE, _MAX_LOG_SCALE)
