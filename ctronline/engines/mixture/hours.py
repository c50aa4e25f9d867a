"""Each hour's residual effect: what harmonics cannot follow, such as a step at midnight.

In a step it is one more part of the logit. Afterwards its covariance with the state is dropped, which keeps a cloud
small and a step quick.
"""

from ctronline.engines.mixture.cloud import HOUR_AVERAGE, HOUR_MEANS, HOUR_VARIANCES, Cloud
from ctronline.engines.mixture.design import HOURLY_STATES, LEVEL
from ctronline.engines.mixture.step import Gaussian
from ctronline.engines.mixture.tables import Settings
from ctronline.numerics.binomial import Update
from ctronline.numerics.compiling import inline
from ctronline.numerics.lanes import maximum, minimum, multiply_add, splat


@inline
def hour_effect(cloud: Cloud, slot: int) -> Gaussian:
    """Zeros for days."""
    if cloud.states != HOURLY_STATES:
        return Gaussian(splat(0), splat(0))
    return Gaussian(
        cloud.hours[HOUR_MEANS + slot % 24] - cloud.hours[HOUR_AVERAGE], cloud.hours[HOUR_VARIANCES + slot % 24]
    )


@inline
def learn_hour(cloud: Cloud, prior: Cloud, settings: Settings, slot: int, update: Update) -> None:
    """What the average of all 24 gains goes to the level, so that the effects still sum to zero."""
    if cloud.states == HOURLY_STATES:
        place = HOUR_VARIANCES + slot % 24
        variance = cloud.hours[place]
        cloud.hours[HOUR_MEANS + slot % 24] += variance * update.pull
        cloud.hours[HOUR_AVERAGE] += variance * update.pull * (1 / 24)
        cloud.mean[LEVEL] += variance * update.pull * (1 / 24)
        variance = maximum(multiply_add(variance * variance, update.spread, variance), 0)
        cloud.hours[place] = variance + minimum(24 * settings.effect_drift, 1) * maximum(
            prior.hours[place] - variance, 0
        )
