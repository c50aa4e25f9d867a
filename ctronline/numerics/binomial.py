"""What y clicks in n impressions say about a logit that has a Gaussian prior."""

import math
from typing import NamedTuple

from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.lane_math import EXP_LIMIT, clip, exp, expm1, log, log1p
from ctronline.numerics.lanes import Lanes, absolute, largest, maximum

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


@inline
def flat_log_likelihood(counts: Counts, width: float) -> float:
    """On the scale of `Update`'s, if the logit may lie anywhere in a range so wide."""
    return 0.5 * math.log(2 * math.pi / (width * width * (counts.impressions + 1) * counts.rate * (1 - counts.rate)))


class _Search(NamedTuple):
    """Newton's method for the posterior's mode, at `shift` from the prior's mean."""

    precision: Lanes
    shift: Lanes
    growth: Lanes
    probability: Lanes
    curvature: Lanes
    gradient: Lanes
    posterior_variance: Lanes
    move: Lanes


@subroutine
def observe(counts: Counts, mean: Lanes, variance: Lanes) -> Update:
    distance = counts.sign * mean - counts.logit
    return _conclude(counts, distance, _converge(counts, distance, _begin(counts, distance, 1 / variance)))


@inline
def observe_both(counts: Counts, mean: Lanes, usual_variance: Lanes, rare_variance: Lanes) -> tuple[Update, Update]:
    """As `observe` twice, but stage by stage, so that the CPU works on one while the other waits."""
    distance = counts.sign * mean - counts.logit
    usual, rare = _begin(counts, distance, 1 / usual_variance), _begin(counts, distance, 1 / rare_variance)
    usual, rare = _converge(counts, distance, usual), _converge(counts, distance, rare)
    return _conclude(counts, distance, usual), _conclude(counts, distance, rare)


@inline
def _converge(counts: Counts, distance: Lanes, search: _Search) -> _Search:
    for _ in range(_MAX_ITERATIONS - 1):
        if largest(absolute(search.move)) < _TOLERANCE:
            break
        search = _search(counts, distance, search.precision, search.shift + search.move)
    return search


@inline
def _begin(counts: Counts, distance: Lanes, precision: Lanes) -> _Search:
    information = (counts.impressions + 1) * counts.rate * (1 - counts.rate)
    return _search(counts, distance, precision, -distance * information / (information + precision))


@inline
def _search(counts: Counts, distance: Lanes, precision: Lanes, shift: Lanes) -> _Search:
    n, rate, growth = counts.impressions, counts.rate, expm1(distance + shift)
    surplus, normaliser = rate - 0.5, 1 / (1 + rate * growth)  # The surplus is y - n x rate.
    probability = rate * (1 + growth) * normaliser
    curvature = n * (1 - rate) * probability * normaliser
    gradient = surplus - n * rate * (1 - rate) * growth * normaliser - shift * precision
    posterior_variance = 1 / (curvature + precision)
    move = clip(gradient * posterior_variance, -_MAX_MOVE, _MAX_MOVE)
    return _Search(precision, shift, growth, probability, curvature, gradient, posterior_variance, move)


@inline
def _conclude(counts: Counts, distance: Lanes, mode: _Search) -> Update:
    """Laplace's approximation, with a correction of the mean for skewness."""
    precision, shift, growth, probability, curvature, gradient, posterior_variance, move = mode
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
