"""One bucket with impressions: `expect` it, and then `learn` from its clicks."""

from typing import Any, NamedTuple

from ctronline.engines.mixture.cloud import BUCKET, ROUNDED, STARTED, SURPRISE, Cloud, pair
from ctronline.engines.mixture.design import LEVEL, WOBBLE
from ctronline.engines.mixture.hours import hour_effect, learn_hour
from ctronline.engines.mixture.motion import predict
from ctronline.engines.mixture.step import Forecast, explain, follow_faults, forecast, reweigh, update, weights
from ctronline.engines.mixture.tables import Settings
from ctronline.engines.mixture.volume import LASTING_SHARE, observe_volume
from ctronline.engines.mixture.walker import Walker, regressors_of
from ctronline.numerics.binomial import Update, centre_counts
from ctronline.numerics.compiling import inline
from ctronline.numerics.lanes import Lanes


class Expectation(NamedTuple):
    logit: Forecast
    weight: Lanes
    surprise: float  # The log of impressions over those expected.
    carried: float  # The lasting part of the last bucket's.


@inline
def expect(walker: Walker, settings: Settings, step: Any) -> Expectation:
    """Move the cloud to the bucket, and take in its impressions."""
    cloud = walker.cloud
    carried = LASTING_SHARE * cloud.scalars[SURPRISE]
    if cloud.scalars[STARTED]:
        predict(cloud.states, cloud, walker.prior, settings, step.bucket - int(cloud.scalars[BUCKET]), carried)
    surprise = observe_volume(cloud, step.impressions, walker.tables.volume_slots[step.slot], walker.tables.per_day)
    cloud.covariance[pair(WOBBLE, WOBBLE)] += surprise * surprise * settings.surprise_wobble
    cloud.scalars[STARTED], cloud.scalars[BUCKET], cloud.scalars[SURPRISE] = 1.0, step.bucket, surprise
    cloud.scalars[ROUNDED] = 0.0
    return Expectation(forecast_in(walker, cloud, settings, step.slot, surprise), weights(cloud), surprise, carried)


@inline
def forecast_in(walker: Walker, cloud: Cloud, settings: Settings, slot: int, surprise: float) -> Forecast:
    """Of the walker's cloud or its copy. The logit's covariance with the state goes to `walker.link`."""
    return forecast(
        cloud, settings, regressors_of(walker, slot), hour_effect(walker.cloud, slot), surprise, walker.link
    )


@inline
def learn(walker: Walker, settings: Settings, step: Any, expected: Expectation, clicks: int) -> Update:
    cloud, logit, counts = walker.cloud, expected.logit, centre_counts(step.impressions, clicks)
    seen = explain(settings, logit, counts)
    release = follow_faults(cloud, expected.weight, logit, counts, seen.fault_share)
    if release:
        cloud.covariance[pair(LEVEL, LEVEL)] += release
        logit = forecast_in(walker, cloud, settings, step.slot, expected.surprise)
        seen = explain(settings, logit, counts)
    update(cloud.states, cloud, settings, logit, seen, walker.link, walker.response)
    walker.response[cloud.states] = hour_effect(cloud, step.slot).variance
    learn_hour(cloud, walker.prior, settings, step.slot, seen.merged)
    reweigh(cloud, walker.prior, seen.merged.log_likelihood, walker.tables.per_day)
    return seen.merged
