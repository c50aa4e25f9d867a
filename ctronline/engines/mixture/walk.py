"""The kernel: walk clouds through their buckets, and write each reported row."""

import math
from typing import Any, NamedTuple

from ctronline.engines.base import Walked
from ctronline.engines.estimate import CTR, EXPECTED, NEXT, RATES, SMOOTHED, TREND
from ctronline.engines.mixture.bands import write_bands, write_forecasts
from ctronline.engines.mixture.cloud import BUCKET, STARTED, SURPRISE, Cloud, view_cloud
from ctronline.engines.mixture.design import LEVEL
from ctronline.engines.mixture.motion import motion_over, predict
from ctronline.engines.mixture.queues import QUEUE_ROWS, Queue, enqueue, view_queue
from ctronline.engines.mixture.smoothing import (
    News,
    Signals,
    move_signals,
    read_signal,
    signal_of,
    update_signals,
    write_signal,
)
from ctronline.engines.mixture.step import Forecast, Gaussian, forecast, reweigh, underlying, update, weights
from ctronline.engines.mixture.summaries import write_baseline, write_outlook, write_state
from ctronline.engines.mixture.tables import SHOCK_RATE, SHOCK_VARIANCE, Settings, Tables, load_settings
from ctronline.engines.mixture.unrolling import require_unrolled
from ctronline.engines.mixture.volume import LASTING_SHARE, observe_volume
from ctronline.numerics.binomial import centre_counts
from ctronline.numerics.compiling import inline, kernel, subroutine
from ctronline.numerics.lane_math import copy_rows
from ctronline.numerics.lanes import Floats, Lanes, Rows, Scalars, as_rows, as_scalars, total
from ctronline.numerics.limits import to_rate
from ctronline.window.plan import Plan

_COLUMNS = len(RATES)


class Walker(NamedTuple):
    """The model, and the memory that a walk works in."""

    tables: Tables
    prior: Cloud
    cloud: Cloud
    ahead: Cloud  # A copy, moved to a bucket without impressions.
    link: Rows  # With room for a whole signal.
    response: Rows
    ring: Rows
    bands: Queue
    forecasts: Queue


def scratch_rows(tables: Tables, lag: int) -> int:
    """Every walk needs its scratch, so this is also where a state of an unknown size is refused."""
    states: int = tables.regressors.shape[1]
    require_unrolled(states)
    return 2 * (QUEUE_ROWS + len(tables.prior)) + (lag + 3) * (states + 2)


@kernel
def take_walks(
    tables: Tables, clouds: Floats, plan: Plan, lag: int, scratch: Floats, out: Walked, log_likelihoods: Floats
) -> None:
    """`scratch` must be zeros. `log_likelihoods` (steps, 16), if it has rows, gets each particle's, less a constant."""
    settings, walker, steps = load_settings(tables), _make_walker(tables, scratch, out.rates), plan.steps
    cloud, size, row = walker.cloud, len(tables.prior), 0
    for walk in plan.walks:
        stored = as_rows(clouds[walk.ad])
        copy_rows(stored if clouds[walk.ad, STARTED] else walker.prior.rows, cloud.rows, size)
        waiting = walk.unsmoothed  # The oldest step that is still being smoothed.
        first_row = row - walk.unsmoothed  # Smoothed steps are the first to be reported, and all are.
        for index in range(walk.start, walk.stop):
            step = steps[index]
            while waiting < min(index, walk.smoothed) and steps[waiting].bucket + lag < step.bucket:
                _write_smoothed(walker, lag, waiting, first_row + waiting)
                waiting += 1
            signals = Signals(walker.ring, lag + 1, cloud.states, waiting, min(index, walk.smoothed))
            since_last_row = step.bucket - steps[index - 1].bucket if index > walk.start else 1
            if step.impressions:
                fit = _filter(walker, settings, step, signals, since_last_row, row, out.baselines[index])
                if len(log_likelihoods):
                    as_rows(log_likelihoods)[index] = fit
            elif cloud.scalars[STARTED]:
                move_signals(signals, motion_over(settings, since_last_row))
            if step.report:
                _report(
                    walker,
                    settings,
                    step,
                    signal_of(signals, index) if index < walk.smoothed else walker.link,
                    out,
                    row,
                )
                row += 1
            if index + 1 == walk.absorbed:
                copy_rows(cloud.rows, stored, size)
        for index in range(waiting, walk.smoothed):
            _write_smoothed(walker, lag, index, first_row + index)
    write_bands(walker.bands)
    _write_forecasts(walker)


@inline
def _make_walker(tables: Tables, scratch: Floats, rates: Floats) -> Walker:
    states, size, rows = tables.regressors.shape[1], len(tables.prior), as_rows(scratch) + 2 * QUEUE_ROWS
    prior, link = view_cloud(as_rows(tables.prior), states), rows + 2 * size
    cloud, ahead = view_cloud(rows, states), view_cloud(rows + size, states)
    bands = view_queue(as_rows(scratch), as_scalars(rates))
    forecasts = view_queue(as_rows(scratch) + QUEUE_ROWS, as_scalars(rates))
    return Walker(tables, prior, cloud, ahead, link, link + (states + 2), link + 2 * (states + 2), bands, forecasts)


@inline
def _queue_band(walker: Walker, row: int, column: int, weight: Lanes, logit: Gaussian) -> None:
    if enqueue(walker.bands, row * _COLUMNS + column, weight, logit, 0):
        write_bands(walker.bands)


@inline
def _queue_forecast(walker: Walker, row: int, column: int, weight: Lanes, logit: Forecast, impressions: int) -> None:
    if enqueue(walker.forecasts, row * _COLUMNS + column, weight, Gaussian(logit.mean, logit.variance), impressions):
        _write_forecasts(walker)


@inline
def _write_forecasts(walker: Walker) -> None:
    settings = walker.tables.settings
    write_forecasts(walker.forecasts, as_scalars(settings[SHOCK_RATE]), as_scalars(settings[SHOCK_VARIANCE]))


@inline
def _regressors(walker: Walker, slot: int) -> Scalars:
    return as_scalars(walker.tables.regressors[slot])


@subroutine
def _filter(
    walker: Walker, settings: Settings, step: Any, signals: Signals, since_last_row: int, row: int, baseline: Any
) -> Lanes:
    """Advance the cloud by one bucket that has impressions. Returns the particles' log likelihoods."""
    cloud, per_day, regressors = walker.cloud, walker.tables.per_day, _regressors(walker, step.slot)
    started, gap = cloud.scalars[STARTED], step.bucket - int(cloud.scalars[BUCKET])
    carried = LASTING_SHARE * cloud.scalars[SURPRISE]
    if started:
        predict(cloud.states, cloud, walker.prior, settings, gap, carried)
    surprise = observe_volume(cloud, step.impressions, walker.tables.volume_slots[step.slot], per_day)
    expected, weight = forecast(cloud, settings, regressors, surprise, walker.link), weights(cloud)
    if step.report:
        _queue_forecast(walker, row, EXPECTED, weight, expected, step.impressions)
    write_baseline(baseline, cloud, settings, weight, expected, surprise, carried)

    counts = centre_counts(step.impressions, step.clicks)
    merged = update(cloud.states, cloud, settings, expected, counts, walker.link, walker.response)
    if signals.start < signals.stop:
        motion = motion_over(settings, since_last_row)
        update_signals(cloud.states, signals, News(motion, carried, regressors, surprise, merged, walker.response))
    reweigh(cloud, walker.prior, merged.log_likelihood, per_day)
    cloud.scalars[STARTED], cloud.scalars[BUCKET], cloud.scalars[SURPRISE] = 1.0, step.bucket, surprise
    return merged.log_likelihood


@subroutine
def _look_ahead(walker: Walker, settings: Settings, bucket: int) -> None:
    """Move a copy of the cloud, so that a bucket with no impressions leaves no trace in the real one."""
    ahead = walker.ahead
    copy_rows(walker.cloud.rows, ahead.rows, len(walker.tables.prior))
    if ahead.scalars[STARTED]:
        gap = bucket - int(ahead.scalars[BUCKET])
        # The last bucket may still be filling, so its volume is not carried into a forecast.
        predict(ahead.states, ahead, walker.prior, settings, gap, 0.0)


@subroutine
def _report(walker: Walker, settings: Settings, step: Any, signal: Rows, out: Walked, row: int) -> None:
    """Write everything but the smoothed values, and start the step's `signal`."""
    now, weight, regressors, rates = walker.cloud, weights(walker.cloud), _regressors(walker, step.slot), out.rates[row]
    if not step.impressions:
        _look_ahead(walker, settings, step.bucket)
        now = walker.ahead
        _queue_forecast(walker, row, EXPECTED, weight, forecast(now, settings, regressors, 0.0, walker.link), 0)
    logit = underlying(now.states, now, regressors, signal)
    write_signal(signal, now.states, logit)
    _queue_band(walker, row, CTR, weight, logit)
    rates[TREND] = to_rate(total(weight * now.mean[LEVEL]))
    rates[SMOOTHED : SMOOTHED + 3] = math.nan
    if len(out.states):
        write_state(out.states[row], now)

    _look_ahead(walker, settings, step.bucket + 1)
    following = forecast(walker.ahead, settings, _regressors(walker, step.next_slot), 0.0, walker.link)
    _queue_forecast(walker, row, NEXT, weight, following, 0)
    if step.latest and len(out.outlooks):
        outlook, slots = out.outlooks[step.ad], out.outlook_slots[step.ad]
        write_outlook(outlook[1:], slots[1:], walker.ahead, settings, walker.tables, following.variance)


@subroutine
def _write_smoothed(walker: Walker, lag: int, index: int, row: int) -> None:
    cloud = walker.cloud
    signal = signal_of(Signals(walker.ring, lag + 1, cloud.states, index, index + 1), index)
    _queue_band(walker, row, SMOOTHED, weights(cloud), read_signal(signal, cloud.states))
