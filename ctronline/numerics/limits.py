"""From a Gaussian logit to rates: means, and 95% limits with or without binomial noise."""

import math

from ctronline.compiling import inline
from ctronline.numerics.lanes import Floats

Z95, _TAIL = 1.959964, 0.025


@inline
def to_rate(logit: float) -> float:
    return 1 / (1 + math.exp(-max(-40.0, logit)))


@inline
def write_band(row: Floats, column: int, mean: float, variance: float) -> None:
    """The median and 95% limits of a rate whose logit is Gaussian."""
    reach = Z95 * math.sqrt(variance)
    row[column], row[column + 1], row[column + 2] = to_rate(mean), to_rate(mean - reach), to_rate(mean + reach)


@inline
def write_forecast_limits(row: Floats, column: int, mean: float, variance: float, impressions: int) -> None:
    """After `column`: the limits of the observed CTR, or with no impressions those of the click probability."""
    for place, z in ((column + 1, -Z95), (column + 2, Z95)):
        row[place] = (
            observed_limit(impressions, mean, variance, z) if impressions else to_rate(mean + z * math.sqrt(variance))
        )


@inline
def binomial_variance(impressions: int, rate: float) -> float:
    """What binomial noise adds to the variance of an observed logit. Capped, for it is no guide below one click."""
    return 1 / (impressions * rate * (1 - rate) + 0.25)


@inline
def observed_limit(impressions: int, mean: float, variance: float, z: float) -> float:
    """The quantile at normal score z of clicks / impressions, where the logit is Gaussian.

    The score is split between the logit and the binomial draw in the likeliest way to reach the limit, and the draw's
    quantile is corrected for skewness. That is right where either source dominates, and close in between.
    """
    rate, share = to_rate(mean), 0.0
    for _ in range(2):
        information = impressions * rate * (1 - rate)
        share = variance * information / (variance * information + 1)
        rate = to_rate(mean + z * math.sqrt(share * variance))
    draw = z * math.sqrt(1 - share)
    skew = (draw * draw - 1 + share) * (1 - 2 * rate) / 6
    clicks = impressions * rate + draw * math.sqrt(impressions * rate * (1 - rate)) + skew
    # The expansion fails at the ends. Clicks have one tail there, and unclicked impressions the other.
    if impressions * rate < (1 if z < 0 else _TAIL):
        clicks = 0.0
    elif impressions * (1 - rate) < (1 if z > 0 else _TAIL):
        clicks = float(impressions)
    return min(max(math.floor(clicks + 0.5), 0), impressions) / impressions
