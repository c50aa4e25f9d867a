"""A forecast's mean and 95% limits, over all particles and the chance of a shock."""

import math

from ctronline.compiling import inline, subroutine
from ctronline.engines.mixture.step import Forecast, Gaussian, confine
from ctronline.engines.mixture.tables import Settings
from ctronline.numerics.lane_math import exp, expit
from ctronline.numerics.lanes import Floats, Lanes, sqrt, total
from ctronline.numerics.limits import Z95, binomial_variance, write_forecast_limits


@subroutine
def write_forecast(
    row: Floats, column: int, weight: Lanes, settings: Settings, expected: Forecast, impressions: int
) -> None:
    """Of the observed CTR, or with no impressions of the click probability."""
    centre = total(weight * expected.mean)
    mean = total(weight * mean_rate(expected.mean, expected.variance + settings.shock_rate * settings.shock_variance))
    sampling = binomial_variance(impressions, mean) if impressions else 0.0
    offset = expected.mean - centre
    variance = _equivalent_variance(weight, settings, expected.variance + offset * offset, sampling)
    variance = confine(Gaussian(expected.mean, expected.variance + settings.shock_variance), centre, variance)
    row[column] = min(mean, 1.0)
    write_forecast_limits(row, column, centre, variance, impressions)


@inline
def mean_rate(mean: Lanes, variance: Lanes) -> Lanes:
    """Close to E[expit(x)] for a Gaussian x, and exact far in the tails, where that is a log-normal's mean."""
    return expit(mean + variance * (0.5 - expit(4 * mean / (1.3 * variance + 4))))


@inline
def _equivalent_variance(weight: Lanes, settings: Settings, steady: Lanes, sampling: float) -> float:
    """The variance of a Gaussian that has the mixture's 95% range, once both have `sampling` added."""
    calm_scale, shock_scale = 1 / sqrt(steady + sampling), 1 / sqrt(steady + settings.shock_variance + sampling)
    calm_weight, shock_weight = weight * (1 - settings.shock_rate), weight * settings.shock_rate
    reach = Z95 / total(calm_weight * calm_scale + shock_weight * shock_scale)
    for _ in range(6):  # Newton's method on the log of the tails, which is nearly straight.
        calm_tails, calm_fall = _tails(reach * calm_scale)
        shock_tails, shock_fall = _tails(reach * shock_scale)
        tails = total(calm_weight * calm_tails + shock_weight * shock_tails)
        fall = total(calm_weight * calm_fall * calm_scale + shock_weight * shock_fall * shock_scale)
        excess = math.log(tails / 0.05)
        reach += max(-0.5 * reach, min(excess * tails / fall, reach))
        if abs(excess) < 0.15:
            break
    return max((reach / Z95) ** 2 - sampling, 0.0)


@inline
def _tails(z: Lanes) -> tuple[Lanes, Lanes]:
    """P(|Z| > z) to within 0.4% of itself for z up to 3, and its rate of fall."""
    tails = exp(-z * (0.7835 + z * (0.3493 + z * 0.0157)))
    return tails, tails * (0.7835 + z * (2 * 0.3493 + z * (3 * 0.0157)))
