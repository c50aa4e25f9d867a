"""The kernel: walk clouds through their buckets, and write each reported row."""

import math
from typing import Any, NamedTuple

from ctronline.compiling import inline, kernel, subroutine
from ctronline.engines.base import CTR, DROP, EXPECTED, NEXT, SMOOTHED, TREND, Floats
from ctronline.engines.limits import to_rate, write_band
from ctronline.engines.mixture import drops
from ctronline.engines.mixture.bands import write_forecast
from ctronline.engines.mixture.binomial import centre_counts
from ctronline.engines.mixture.cloud import BUCKET, STARTED, SURPRISE, Cloud, view_cloud
from ctronline.engines.mixture.design import LEVEL
from ctronline.engines.mixture.lane_math import copy_rows
from ctronline.engines.mixture.lanes import Lanes, Rows, Scalars, as_rows, as_scalars, total
from ctronline.engines.mixture.motion import motion_over, predict
from ctronline.engines.mixture.smoothing import (
    News,
    Signals,
    move_signals,
    read_signal,
    signal_of,
    update_signals,
    write_signal,
)
from ctronline.engines.mixture.step import collapse, forecast, reweigh, underlying, update, weights
from ctronline.engines.mixture.tables import Settings, Tables, load_settings
from ctronline.engines.mixture.volume import LASTING_SHARE, observe_volume
from ctronline.events import Records


class Walker(NamedTuple):
    """The model, and the memory that a walk works in."""

    tables: Tables
    prior: Cloud
    cloud: Cloud
    ahead: Cloud  # A copy, moved to a bucket without impressions.
    link: Rows  # With room for a whole signal.
    response: Rows
    ring: Rows


class Outputs(NamedTuple):
    """An output that has no rows is not wanted."""

    rates: Floats  # (reported steps, RATES)
    states: Floats  # (reported steps, states): filtered means.
    log_likelihoods: Floats  # (steps, 16): each particle's, less a constant.


def scratch_rows(tables: Tables, lag: int) -> int:
    states: int = tables.regressors.shape[1]
    return 2 * len(tables.prior) + (lag + 3) * (states + 2)


@kernel
def take_walks(
    tables: Tables, clouds: Floats, walks: Records, steps: Records, lag: int, scratch: Floats, outputs: Outputs
) -> None:
    settings, walker = load_settings(tables), _make_walker(tables, scratch)
    cloud, size, rates, row = walker.cloud, len(tables.prior), outputs.rates, 0
    for walk in walks:
        stored = as_rows(clouds[walk.ad])
        copy_rows(stored if clouds[walk.ad, STARTED] else walker.prior.rows, cloud.rows, size)
        waiting = walk.start  # The oldest step that is still being smoothed.
        first_row = row - walk.start  # Smoothed steps come first, and all are reported.
        for index in range(walk.start, walk.stop):
            step = steps[index]
            while waiting < min(index, walk.smoothed) and steps[waiting].bucket + lag < step.bucket:
                _write_smoothed(walker, lag, waiting, rates[first_row + waiting])
                waiting += 1
            signals = Signals(walker.ring, lag + 1, cloud.states, waiting, min(index, walk.smoothed))
            report = rates[row if step.report else 0]
            since_last_row = step.bucket - steps[index - 1].bucket if index > walk.start else 1
            if step.impressions:
                log_likelihood = _filter(walker, settings, step, signals, since_last_row, report)
                if len(outputs.log_likelihoods):
                    as_rows(outputs.log_likelihoods)[index] = log_likelihood
            elif cloud.scalars[STARTED]:
                move_signals(signals, motion_over(settings, since_last_row))
            if step.report:
                signal = signal_of(signals, index) if index < walk.smoothed else walker.link
                now = _write_filtered(walker, settings, step, signal, report)
                if len(outputs.states):
                    _write_state(now, outputs.states[row])
                _write_next(walker, settings, step, report)
                row += 1
            if index + 1 == walk.settled:
                copy_rows(cloud.rows, stored, size)
        for index in range(waiting, walk.smoothed):
            _write_smoothed(walker, lag, index, rates[first_row + index])


@inline
def _make_walker(tables: Tables, scratch: Floats) -> Walker:
    states, size, rows = tables.regressors.shape[1], len(tables.prior), as_rows(scratch)
    prior, link = view_cloud(as_rows(tables.prior), states), rows + 2 * size
    cloud, ahead = view_cloud(rows, states), view_cloud(rows + size, states)
    return Walker(tables, prior, cloud, ahead, link, link + (states + 2), link + 2 * (states + 2))


@inline
def _regressors(walker: Walker, slot: int) -> Scalars:
    return as_scalars(walker.tables.regressors[slot])


@subroutine
def _filter(
    walker: Walker, settings: Settings, step: Any, signals: Signals, since_last_row: int, report: Floats
) -> Lanes:
    """Advance the cloud by one bucket that has impressions."""
    cloud, per_day, regressors = walker.cloud, walker.tables.per_day, _regressors(walker, step.slot)
    started, gap = cloud.scalars[STARTED], step.bucket - int(cloud.scalars[BUCKET])
    carried = LASTING_SHARE * cloud.scalars[SURPRISE]
    if started:
        predict(cloud, walker.prior, settings, gap, carried)
    surprise = observe_volume(cloud, step.impressions, walker.tables.volume_slots[step.slot], per_day)
    expected, weight = forecast(cloud, settings, regressors, surprise, walker.link), weights(cloud)
    if step.report:
        write_forecast(report, EXPECTED, weight, settings, expected, step.impressions)

    counts = centre_counts(step.impressions, step.clicks)
    if started:
        drops.fade_watch(cloud, gap / per_day)
        drops.watch(cloud, drops.baseline_of(cloud, settings, weight, expected, surprise), counts, gap, per_day)
    else:
        drops.clear_watch(cloud)
    merged = update(cloud, settings, expected, counts, walker.link, walker.response)
    if signals.start < signals.stop:
        motion = motion_over(settings, since_last_row)
        update_signals(signals, News(motion, carried, regressors, surprise, merged, walker.response))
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
        predict(ahead, walker.prior, settings, gap, 0.0)
        drops.fade_watch(ahead, gap / walker.tables.per_day)


@subroutine
def _write_filtered(walker: Walker, settings: Settings, step: Any, signal: Rows, row: Floats) -> Cloud:
    """Returns the cloud as it stands at this step."""
    now, weight, regressors = walker.cloud, weights(walker.cloud), _regressors(walker, step.slot)
    if not step.impressions:
        _look_ahead(walker, settings, step.bucket)
        now = walker.ahead
        write_forecast(row, EXPECTED, weight, settings, forecast(now, settings, regressors, 0.0, walker.link), 0)
    logit = underlying(now, regressors, signal)
    write_signal(signal, now.states, logit)
    write_band(row, CTR, *collapse(weight, logit))
    row[TREND] = to_rate(total(weight * now.mean[LEVEL]))
    row[DROP] = drops.drop_probability(now) if now.scalars[STARTED] else 0.0
    row[SMOOTHED : SMOOTHED + 3] = math.nan
    return now


@inline
def _write_state(cloud: Cloud, means: Floats) -> None:
    weight = weights(cloud)
    for state in range(cloud.states):
        means[state] = total(weight * cloud.mean[state])


@subroutine
def _write_next(walker: Walker, settings: Settings, step: Any, row: Floats) -> None:
    _look_ahead(walker, settings, step.bucket + 1)
    following = forecast(walker.ahead, settings, _regressors(walker, step.next_slot), 0.0, walker.link)
    write_forecast(row, NEXT, weights(walker.cloud), settings, following, 0)


@subroutine
def _write_smoothed(walker: Walker, lag: int, index: int, row: Floats) -> None:
    cloud = walker.cloud
    signal = signal_of(Signals(walker.ring, lag + 1, cloud.states, index, index + 1), index)
    write_band(row, SMOOTHED, *collapse(weights(cloud), read_signal(signal, cloud.states)))
