"""A step's row, from the cloud after it."""

import math
from typing import Any

from ctronline.engines.estimate import CTR, EXPECTED, NEXT, SMOOTHED, TREND
from ctronline.engines.mixture.cloud import BUCKET, MEAN, STARTED, Cloud, pair
from ctronline.engines.mixture.design import HOURLY_STATES, LEVEL
from ctronline.engines.mixture.filtering import forecast_in
from ctronline.engines.mixture.hours import hour_effect
from ctronline.engines.mixture.motion import predict
from ctronline.engines.mixture.smoothing import write_signal
from ctronline.engines.mixture.step import Gaussian, see, underlying, weights
from ctronline.engines.mixture.summaries import write_outlook
from ctronline.engines.mixture.tables import Settings
from ctronline.engines.mixture.walker import Walker, queue_band, queue_forecast, regressors_of
from ctronline.numerics.compiling import inline
from ctronline.numerics.lane_math import copy_rows
from ctronline.numerics.lanes import Floats, Rows, total
from ctronline.numerics.limits import to_rate


@inline
def report_now(walker: Walker, settings: Settings, step: Any, signal: Rows, row: int) -> Cloud:
    """Write everything but the smoothed values, and start the step's `signal`. Returns the cloud in that bucket."""
    now, weight = walker.cloud, weights(walker.cloud)
    if not step.impressions:
        now = _look_ahead(walker, settings, step.bucket)
        queue_forecast(walker, row, EXPECTED, weight, forecast_in(walker, now, settings, step.slot, 0.0), 0)
    logit = _underlying_now(walker, now, step, signal)
    write_signal(signal, now.states, logit)
    queue_band(walker, row, CTR, weight, logit)
    walker.rates[row, TREND] = to_rate(total(weight * now.mean[LEVEL]))
    walker.rates[row, SMOOTHED : SMOOTHED + 3] = math.nan
    return now


@inline
def report_next(walker: Walker, settings: Settings, step: Any, row: int, slots: Any, outlook: Floats) -> None:
    """The next bucket's forecast, and in `outlook` the mean for each of `slots`, which start with that bucket's."""
    ahead = _look_ahead(walker, settings, step.bucket + 1)
    following = forecast_in(walker, ahead, settings, step.next_slot, 0.0)
    queue_forecast(walker, row, NEXT, weights(ahead), following, 0)
    if len(outlook):
        write_outlook(outlook, slots, ahead, settings, walker.tables, following.variance)


@inline
def _underlying_now(walker: Walker, cloud: Cloud, step: Any, signal: Rows) -> Gaussian:
    regressors, hour = regressors_of(walker, step.slot), hour_effect(walker.cloud, step.slot)
    mean, variance = underlying(cloud.states, cloud, regressors, signal)
    if (
        step.impressions and cloud.states == HOURLY_STATES
    ):  # The covariance that the cloud has dropped still holds here.
        before = walker.response[cloud.states]
        variance += 2 * before * see(walker.response, regressors, cloud.states)
        for state in range(cloud.states):
            signal[state] += before * walker.response[state]
    return Gaussian(mean + hour.mean, variance + hour.variance)


@inline
def _look_ahead(walker: Walker, settings: Settings, bucket: int) -> Cloud:
    """Move a copy of the cloud, so that a bucket with no impressions leaves no trace in the real one."""
    cloud, ahead = walker.cloud, walker.ahead
    copy_rows(cloud.rows, ahead.rows, MEAN + cloud.states + pair(cloud.states, 0))
    if ahead.scalars[STARTED]:
        # The last bucket may still be filling, so its volume is not carried into a forecast.
        predict(ahead.states, ahead, walker.prior, settings, bucket - int(ahead.scalars[BUCKET]), 0.0)
    return Cloud(
        ahead.rows, ahead.scalars, ahead.mean, ahead.covariance, cloud.volume_profile, cloud.hours, cloud.states
    )
