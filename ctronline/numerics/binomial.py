"""What y clicks in n impressions say about a logit that has a Gaussian prior."""

import math
from typing import NamedTuple

from ctronline.compiling import inline, subroutine
from ctronline.numerics.lane_math import EXP_LIMIT, clip, exp, expm1, log, log1p
from ctronline.numerics.lanes import Lanes, absolute, largest, maximum, splat

_TOLERANCE, _MAX_ITERATIONS, _MAX_MOVE = 0.01, 40, 2.0


class Counts(NamedTuple):
    """A bucket's likelihood, centred on its empirical logit so that float32 suffices at any volume.

    Where most impressions were clicked, it is written for those that were not, and `sign` is -1.
    """

    impressions: float
    rate: float  # (y + 1/2) / (n + 1), at most a half.
    logit: float
    sign: float


class Update(NamedTuple):
    """Whatever has covariance c with the logit moves by c x `pull`, and its variance changes by c^2 x `spread`."""

    pull: Lanes
    spread: Lanes
    log_likelihood: Lanes  # Less a constant that depends on the counts alone.


@inline
def centre_counts(impressions: int, clicks: int) -> Counts:
    clicks = min(clicks, impressions)
    rarer = min(clicks, impressions - clicks)
    rate = (rarer + 0.5) / (impressions + 1)
    return Counts(float(impressions), rate, math.log(rate / (1 - rate)), 1.0 if rarer == clicks else -1.0)


@inline
def log_likelihood(counts: Counts, distance: Lanes, growth: Lanes) -> Lanes:
    """At `distance` from the empirical logit, relative to its value there. `growth` is expm1(distance)."""
    rate, beyond = counts.rate, maximum(distance - EXP_LIMIT, 0)  # `growth` stops there.
    return (rate - 0.5) * distance + counts.impressions * (rate * distance - log1p(rate * growth) - beyond)


@subroutine
def observe(counts: Counts, mean: Lanes, variance: Lanes) -> Update:
    """Laplace's approximation, with a correction of the mean for skewness."""
    n, rate = counts.impressions, counts.rate
    surplus = rate - 0.5  # y - n x rate
    distance, precision = counts.sign * mean - counts.logit, 1 / variance
    information = (n + 1) * rate * (1 - rate)
    shift = -distance * information / (information + precision)

    move = splat(0)
    for _ in range(_MAX_ITERATIONS):
        shift += move
        growth = expm1(distance + shift)
        normaliser = 1 / (1 + rate * growth)
        probability = rate * (1 + growth) * normaliser
        curvature = n * (1 - rate) * probability * normaliser
        gradient = surplus - n * rate * (1 - rate) * growth * normaliser - shift * precision
        posterior_variance = 1 / (curvature + precision)
        move = clip(gradient * posterior_variance, -_MAX_MOVE, _MAX_MOVE)
        if largest(absolute(move)) < _TOLERANCE:
            break

    peak = log_likelihood(counts, distance + shift, growth) + 0.5 * (gradient * move - shift * shift * precision)
    skew = curvature * (probability - 0.5) * posterior_variance * posterior_variance
    shrinkage = posterior_variance * precision
    return Update(counts.sign * (shift + move + skew) * precision, -curvature * shrinkage, peak + 0.5 * log(shrinkage))


@inline
def weigh(usual: Update, rare: Update, rare_rate: Lanes) -> tuple[Update, Lanes]:
    """Merge two explanations by their moments. Also returns the probability of the rare one."""
    peak = maximum(usual.log_likelihood, rare.log_likelihood)
    rare_weight = rare_rate * exp(rare.log_likelihood - peak)
    both = (1 - rare_rate) * exp(usual.log_likelihood - peak) + rare_weight
    share = rare_weight / both
    gap = rare.pull - usual.pull
    pull = (1 - share) * usual.pull + share * rare.pull
    spread = (1 - share) * usual.spread + share * rare.spread + share * (1 - share) * gap * gap
    return Update(pull, spread, peak + log(both)), share
