"""Estimates and their 95% limits over all particles, for a queue of mixtures."""

from ctronline.engines.mixture.queues import Queue, deliver, turn
from ctronline.engines.mixture.step import MIN_VARIANCE
from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.lane_math import exp, expit, log
from ctronline.numerics.lanes import (
    WIDTH,
    Lanes,
    Scalars,
    absolute,
    if_positive,
    largest,
    maximum,
    minimum,
    multiply_add,
    splat,
    sqrt,
)
from ctronline.numerics.limits import Z95, binomial_variance, forecast_limit, quantile


@subroutine
def write_bands(queue: Queue) -> None:
    """The median and limits of the underlying CTR."""
    turn(queue)
    centre, variance, extremes = _centre(queue), splat(0), (splat(0), splat(0))
    for particle in range(WIDTH):
        offset, own = queue.mean[particle] - centre, maximum(queue.variance[particle], MIN_VARIANCE)
        variance = multiply_add(queue.weight[particle], multiply_add(offset, offset, own), variance)
        extremes = _stretch(extremes, offset, own)
    variance = _confine(variance, extremes)
    deliver(queue, quantile(centre, variance, 0.0), quantile(centre, variance, -Z95), quantile(centre, variance, Z95))


@subroutine
def write_forecasts(queue: Queue, shock_rates: Scalars, shock_variances: Scalars) -> None:
    """The mean and limits of the observed CTR, or with no impressions of the click probability. A shock may come."""
    turn(queue)
    centre, impressions, mean, extremes = _centre(queue), queue.impressions[0], splat(0), (splat(0), splat(0))
    for particle in range(WIDTH):
        own, shock = queue.variance[particle], shock_variances[particle]
        mean += queue.weight[particle] * mean_rate(queue.mean[particle], own + shock_rates[particle] * shock)
        extremes = _stretch(extremes, queue.mean[particle] - centre, own + shock)
    sampling = binomial_variance(impressions, minimum(mean, 1))
    is_split, below, above = _disagreement(queue, centre, sampling), splat(0), splat(0)
    if largest(is_split) > 0:
        below = _one_sided_reach(queue, centre, sampling, shock_rates, shock_variances, -1.0, extremes[0])
        above = _one_sided_reach(queue, centre, sampling, shock_rates, shock_variances, 1.0, extremes[1])
    reach = _reach(queue, centre, sampling, shock_rates, shock_variances)
    below, above = if_positive(is_split, below, reach) / Z95, if_positive(is_split, above, reach) / Z95
    low = forecast_limit(impressions, centre, _confine(maximum(below * below - sampling, 0), extremes), -Z95)
    high = forecast_limit(impressions, centre, _confine(maximum(above * above - sampling, 0), extremes), Z95)
    deliver(queue, minimum(mean, 1), low, high)


@inline
def mean_rate(mean: Lanes, variance: Lanes) -> Lanes:
    """Close to E[expit(x)] for a Gaussian x, and exact far in the tails, where that is a log-normal's mean."""
    return expit(mean + variance * (0.5 - expit(4 * mean / (1.3 * variance + 4))))


@inline
def _centre(queue: Queue) -> Lanes:
    centre = splat(0)
    for particle in range(WIDTH):
        centre = multiply_add(queue.weight[particle], queue.mean[particle], centre)
    return centre


@inline
def _stretch(extremes: tuple[Lanes, Lanes], offset: Lanes, variance: Lanes) -> tuple[Lanes, Lanes]:
    """How far below and above the centre any particle's own 95% limits lie, with one more particle."""
    reach = Z95 * sqrt(variance)
    return maximum(extremes[0], reach - offset), maximum(extremes[1], reach + offset)


@inline
def _confine(variance: Lanes, extremes: tuple[Lanes, Lanes]) -> Lanes:
    """Lower `variance` until the 95% limits lie within the particles' own outermost ones.

    After long without clicks, particles agree that the CTR is tiny but not on its logit, whose spread then misleads.
    """
    deviation = minimum(extremes[0], extremes[1]) / Z95
    return minimum(variance, deviation * deviation)


@inline
def _reach(queue: Queue, centre: Lanes, sampling: Lanes, shock_rates: Scalars, shock_variances: Scalars) -> Lanes:
    """Half the mixture's 95% range, with `sampling` added to each variance. Overwrites the means and variances."""
    calm_scales, shock_scales, scale = queue.mean, queue.variance, splat(0)
    for particle in range(WIDTH):
        offset, rate = queue.mean[particle] - centre, shock_rates[particle]
        steady = multiply_add(offset, offset, queue.variance[particle] + sampling)
        calm_scales[particle], shock_scales[particle] = 1 / sqrt(steady), 1 / sqrt(steady + shock_variances[particle])
        scale += queue.weight[particle] * ((1 - rate) * calm_scales[particle] + rate * shock_scales[particle])
    reach, unsettled = Z95 / scale, splat(1)
    for _ in range(6):  # Newton's method on the log of the tails, which is nearly straight.
        tails = fall = splat(0)
        for particle in range(WIDTH):
            weight, rate = queue.weight[particle], shock_rates[particle]
            calm_tails, calm_fall = _tails(reach, calm_scales[particle], weight * (1 - rate))
            shock_tails, shock_fall = _tails(reach, shock_scales[particle], weight * rate)
            tails, fall = tails + (calm_tails + shock_tails), fall + (calm_fall + shock_fall)
        excess = log(tails / 0.05)
        reach += if_positive(unsettled, maximum(-0.5 * reach, minimum(excess * tails / fall, reach)), 0)
        unsettled = if_positive(absolute(excess) - 0.15, unsettled, 0)
        if not largest(unsettled):
            break
    return reach


@inline
def _disagreement(queue: Queue, centre: Lanes, sampling: Lanes) -> Lanes:
    """Positive where only some particles have followed a large shock, so that the mixture is lopsided."""
    between, within = splat(0), sampling
    for particle in range(WIDTH):
        offset = queue.mean[particle] - centre
        between = multiply_add(queue.weight[particle], offset * offset, between)
        within = multiply_add(queue.weight[particle], queue.variance[particle], within)
    return minimum(minimum(between - 0.02, between - 0.3 * within), 2 - between)


@subroutine
def _one_sided_reach(
    queue: Queue,
    centre: Lanes,
    sampling: Lanes,
    shock_rates: Scalars,
    shock_variances: Scalars,
    side: float,
    outermost: Lanes,
) -> Lanes:
    """How far on one side the mixture's 97.5% limit lies, by bisection."""
    reach = move = 0.5 * outermost + sqrt(sampling)
    for _ in range(8):
        tail = splat(0)
        for particle in range(WIDTH):
            beyond, rate = reach - side * (queue.mean[particle] - centre), shock_rates[particle]
            steady = queue.variance[particle] + sampling
            calm, shocked = _tail(beyond / sqrt(steady)), _tail(beyond / sqrt(steady + shock_variances[particle]))
            tail += queue.weight[particle] * ((1 - rate) * calm + rate * shocked)
        move *= 0.5
        reach += if_positive(tail - 0.025, move, -move)
    return reach


@inline
def _tail(z: Lanes) -> Lanes:
    """P(Z > z)."""
    both = _tails(absolute(z), splat(1), splat(0.5))[0]
    return if_positive(z, both, 1 - both)


@inline
def _tails(reach: Lanes, scale: Lanes, weight: Lanes) -> tuple[Lanes, Lanes]:
    """`weight` times P(|Z| > reach x scale), to within 0.4% of itself up to 3, and its rate of fall with `reach`."""
    z = reach * scale
    tails = weight * exp(z * multiply_add(z, multiply_add(z, -0.0157, -0.3493), -0.7835))
    return tails, tails * scale * multiply_add(z, multiply_add(z, 3 * 0.0157, 2 * 0.3493), 0.7835)
