"""From Gaussian logits to rates: means, and 95% limits with or without binomial noise."""

import math

from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.lane_math import expit
from ctronline.numerics.lanes import Floats, Lanes, floor, if_positive, largest, maximum, minimum, splat, sqrt

Z95, _TAIL = 1.959964, 0.025
_LOWEST_LOGIT = -40.0


@inline
def to_rate(logit: float) -> float:
    return 1 / (1 + math.exp(-max(_LOWEST_LOGIT, logit)))


@subroutine
def quantile(mean: Lanes, variance: Lanes, z: float) -> Lanes:
    """At normal score z, of a rate whose logit is Gaussian."""
    return expit(maximum(mean + z * sqrt(variance), _LOWEST_LOGIT))


@inline
def binomial_variance(impressions: Lanes, rate: Lanes) -> Lanes:
    """What binomial noise adds to the variance of an observed logit. Capped, for it is no guide below one click."""
    return if_positive(impressions, 1 / (impressions * rate * (1 - rate) + 0.25), 0)


@subroutine
def forecast_limit(impressions: Lanes, mean: Lanes, variance: Lanes, z: float) -> Lanes:
    """The quantile at normal score z of clicks / impressions, or with no impressions of the click probability.

    The score is split between the logit and the binomial draw in the likeliest way to reach the limit, and the draw's
    quantile is corrected for skewness. That is right where either source dominates, and close in between.
    """
    rate, rest, share = quantile(mean, variance, 0.0), quantile(-mean, variance, 0.0), splat(0)
    for _ in range(2):
        information = impressions * rate * rest
        share = if_positive(impressions, variance * information / (variance * information + 1), 1)
        rate, rest = quantile(mean, share * variance, z), quantile(-mean, share * variance, -z)
    draw = z * sqrt(1 - share)
    skew = (draw * draw - 1 + share) * (rest - rate) / 6
    clicks = impressions * rate + draw * sqrt(impressions * rate * rest) + skew
    # The expansion fails at the ends. Clicks have one tail there, and unclicked impressions the other.
    clicks = if_positive((1 if z > 0 else _TAIL) - impressions * rest, impressions, clicks)
    clicks = if_positive((1 if z < 0 else _TAIL) - impressions * rate, 0, clicks)
    return if_positive(impressions, minimum(maximum(floor(clicks + 0.5), 0), impressions) / impressions, rate)


@inline
def write_band(row: Floats, column: int, mean: float, variance: float) -> None:
    """The median and 95% limits of one rate."""
    row[column] = to_rate(mean)
    write_forecast_limits(row, column, mean, variance, 0)


@inline
def write_forecast_limits(row: Floats, column: int, mean: float, variance: float, impressions: int) -> None:
    """Of one forecast, after `column`."""
    for place, z in ((column + 1, -Z95), (column + 2, Z95)):
        row[place] = largest(forecast_limit(splat(impressions), splat(mean), splat(variance), z))
