"""The cloud reduced to a few numbers, for the drop watch and for serving."""

from typing import Any

from ctronline.engines.mixture.bands import mean_rate
from ctronline.engines.mixture.cloud import LOG_SCALE, Cloud, pair
from ctronline.engines.mixture.design import ELASTICITY, LEVEL, SLOPE, WOBBLE
from ctronline.engines.mixture.filtering import Expectation
from ctronline.engines.mixture.hours import hour_effect
from ctronline.engines.mixture.step import Gaussian, collapse, see, weights
from ctronline.engines.mixture.tables import Settings, Tables
from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.lane_math import exp
from ctronline.numerics.lanes import Floats, Lanes, as_scalars, maximum, minimum, total


@inline
def write_baseline(baseline: Any, cloud: Cloud, settings: Settings, expectation: Expectation) -> None:
    """A BASELINE record, from the cloud before its update."""
    expected, weight, surprise, carried = expectation
    covariance, scale = cloud.covariance, exp(cloud.rows[LOG_SCALE])
    trend, noise = Gaussian(cloud.mean[LEVEL], covariance[pair(LEVEL, LEVEL)]), scale * settings.noise
    lasting = Gaussian(
        trend.mean + cloud.mean[WOBBLE],
        trend.variance + 2 * covariance[pair(LEVEL, WOBBLE)] + covariance[pair(WOBBLE, WOBBLE)],
    )
    baseline.mean, baseline.variance = collapse(weight, lasting)
    baseline.trend, baseline.trend_variance = collapse(weight, trend)
    baseline.noise = total(weight * noise)
    baseline.drift = total(weight * scale * (settings.level_noise + settings.wobble_noise))
    elasticity = total(weight * cloud.mean[ELASTICITY])
    # Low volume may only mean that the bucket is still filling, so it never raises what is due.
    unearned = max(elasticity * min(surprise, 0.0), 0.0)
    baseline.offset, baseline.withheld = total(weight * (expected.mean - lasting.mean)) - unearned, unearned
    baseline.offset_variance = total(weight * maximum(expected.variance - lasting.variance - noise, 0))
    baseline.carried = elasticity * carried


@inline
def write_state(means: Floats, cloud: Cloud) -> None:
    weight = weights(cloud)
    for state in range(cloud.states):
        means[state] = total(weight * cloud.mean[state])
    for hour in range(len(means) - cloud.states):
        means[cloud.states + hour] = total(weight * hour_effect(cloud, hour).mean)


@subroutine
def write_outlook(rates: Floats, slots: Any, cloud: Cloud, settings: Settings, tables: Tables, variance: Lanes) -> None:
    """Mean click probabilities from the cloud's bucket on. `variance` is that of its logit.

    The logit's mean is exact. Its variance barely moves a mean, so it grows by the level's own noise alone.
    """
    weight, growth = weights(cloud), exp(cloud.rows[LOG_SCALE]) * settings.level_noise
    growth += settings.shock_rate * settings.jump_share * settings.shock_variance
    variance += settings.shock_rate * settings.shock_variance
    slope, wobble = cloud.mean[SLOPE], cloud.mean[WOBBLE]
    moved = -wobble
    for ahead in range(len(rates)):
        logit = see(cloud.mean, as_scalars(tables.regressors[slots[ahead]]), cloud.states) + moved + wobble
        logit += hour_effect(cloud, slots[ahead]).mean
        rates[ahead] = min(total(weight * mean_rate(logit, minimum(variance + ahead * growth, 9))), 1.0)
        moved, slope, wobble = moved + slope, slope * settings.damping, wobble * settings.persistence
