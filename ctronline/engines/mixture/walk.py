"""The kernel: walk clouds through their buckets, and write each reported row."""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctronline.engines.base import Clouds, Walked
from ctronline.engines.estimate import EXPECTED, SMOOTHED
from ctronline.engines.mixture.cloud import BUCKET, ROUNDED, STARTED
from ctronline.engines.mixture.filtering import expect, learn
from ctronline.engines.mixture.motion import motion_over
from ctronline.engines.mixture.reporting import report_next, report_now
from ctronline.engines.mixture.restraint import bounded, restrain, start_twin
from ctronline.engines.mixture.smoothing import (
    News,
    Signals,
    move_signals,
    read_signal,
    signal_of,
    update_signals,
)
from ctronline.engines.mixture.step import (
    weights,
)
from ctronline.engines.mixture.storing import restore, store
from ctronline.engines.mixture.summaries import write_baseline, write_state
from ctronline.engines.mixture.tables import Settings, Tables, load_settings
from ctronline.engines.mixture.unrolling import require_unrolled
from ctronline.engines.mixture.walker import (
    Walker,
    empty_queues,
    make_walker,
    queue_band,
    queue_forecast,
    regressors_of,
    walker_rows,
)
from ctronline.events.records import Records
from ctronline.numerics.compiling import inline, kernel
from ctronline.numerics.lane_math import copy_rows
from ctronline.numerics.lanes import WIDTH, Floats, Rows, aligned_zeros, as_rows, as_scalars
from ctronline.window.plan import Plan

_this_thread: Any = threading.local()


class Scratch(NamedTuple):
    """For one call of `take_walks`."""

    twin_rates: Floats  # Like `Walked.rates`.
    sides: NDArray[np.int8]  # For each row, the side on which its twin bounds it.
    twin_outlook: Floats


def make_scratch(tables: Tables, out: Walked) -> Scratch:
    """Every walk needs this, so it is also where a state of an unknown size is refused."""
    require_unrolled(tables.regressors.shape[1])
    return Scratch(
        np.empty_like(out.rates), np.empty(len(out.rates), np.int8), np.empty(out.outlooks.shape[1], np.float32)
    )


def walking_room(tables: Tables, lag: int) -> Floats:
    """This thread's. Each call of `take_walks` leaves the queues in it empty, so it can be used again."""
    rooms, states = _this_thread.__dict__, tables.regressors.shape[1]
    if (room := rooms.get((states, lag))) is None:
        rooms.clear()
        room = rooms[states, lag] = aligned_zeros(2 * walker_rows(tables) + (lag + 1) * (states + 2), WIDTH)
    return room


@kernel
def take_walks(
    tables: Tables,
    clouds: Clouds,
    lag: int,
    scratch: Scratch,
    out: Walked,
    log_likelihoods: Floats,
    room: Floats,
    plan: Plan,
) -> int:
    """`log_likelihoods` (steps, 16), if it has rows, gets each particle's, less a constant."""
    settings, steps, size, row = load_settings(tables), plan.steps, len(tables.prior), 0
    walker = make_walker(tables, as_rows(room), out.rates)
    twin = make_walker(tables, as_rows(room) + walker_rows(tables), scratch.twin_rates)
    cloud, ring = walker.cloud, as_rows(room) + 2 * walker_rows(tables)
    for walk in plan.walks:
        stored, head, side = as_rows(clouds.stored[walk.ad]), as_rows(clouds.heads[walk.head]), 0
        if walk.from_head:
            copy_rows(head, cloud.rows, size)
        elif as_scalars(stored)[STARTED]:
            restore(stored, cloud.states, cloud.rows)
        else:
            copy_rows(walker.prior.rows, cloud.rows, size)
        waiting = walk.unsmoothed  # The oldest step that is still being smoothed.
        first_row = row - walk.unsmoothed  # Smoothed steps are the first to be reported, and all are.
        for index in range(walk.start, walk.stop):
            step = steps[index]
            if index == walk.kept:
                copy_rows(cloud.rows, head, size)
            _round_if_due(walker, step, stored if walk.start < index <= walk.absorbed else walker.ahead.rows)
            signals = Signals(ring, lag + 1, cloud.states, waiting, min(index, walk.smoothed))
            while waiting < signals.stop and steps[waiting].bucket + lag < step.bucket:
                _write_smoothed(walker, signal_of(signals, waiting), first_row + waiting)
                waiting += 1
            signals = Signals(ring, lag + 1, cloud.states, waiting, signals.stop)
            since_last_row = step.bucket - steps[index - 1].bucket if index > walk.start else 1
            if step.impressions:
                expected = expect(walker, settings, step)
                write_baseline(out.baselines[index], cloud, settings, expected)
                if step.report:
                    queue_forecast(walker, row, EXPECTED, expected.weight, expected.logit, step.impressions)
                is_far = steps[walk.stop - 1].future
                side = start_twin(walker, twin, settings, step, expected, is_far) if step.report or is_far else 0
                learned = learn(walker, settings, step, expected, step.clicks)
                if signals.start < signals.stop:
                    motion, regressors = motion_over(settings, since_last_row), regressors_of(walker, step.slot)
                    news = News(motion, expected.carried, regressors, expected.surprise, learned, walker.response)
                    update_signals(cloud.states, signals, news)
                if len(log_likelihoods):
                    as_rows(log_likelihoods)[index] = learned.log_likelihood
            elif cloud.scalars[STARTED]:
                move_signals(signals, motion_over(settings, since_last_row))
            if step.report:
                scratch.sides[row] = side if step.impressions or step.future else 0
                signal = signal_of(signals, index) if index < walk.smoothed else walker.link
                _write_row(walker, twin, settings, step, signal, out, scratch, row)
                row += 1
        if walk.kept == walk.stop:
            copy_rows(cloud.rows, head, size)
        for index in range(waiting, walk.smoothed):
            _write_smoothed(
                walker, signal_of(Signals(ring, lag + 1, cloud.states, index, index), index), first_row + index
            )
    empty_queues(walker)
    empty_queues(twin)
    _restrain_rows(steps, out.rates, scratch)
    return 0  # A Gaussian particle cannot collapse.


@inline
def _round_if_due(walker: Walker, step: Any, stored: Rows) -> None:
    """Before the first step of each storing period. That is also where a walk absorbs."""
    cloud, period = walker.cloud, walker.tables.storing_period
    is_due = cloud.scalars[STARTED] and step.bucket - step.bucket % period > cloud.scalars[BUCKET]
    if is_due and not cloud.scalars[ROUNDED] and not step.future:
        store(cloud.rows, cloud.states, stored, walker.link)
        restore(stored, cloud.states, cloud.rows)


@inline
def _write_row(
    walker: Walker, twin: Walker, settings: Settings, step: Any, signal: Rows, out: Walked, scratch: Scratch, row: int
) -> None:
    now = report_now(walker, settings, step, signal, row)
    if len(out.states):
        write_state(out.states[row], now)
    length = out.outlooks.shape[1] if step.feeds and len(out.outlooks) else 0
    slots, outlook = out.outlook_slots[step.ad, 1:length], out.outlooks[step.ad, 1:length]
    report_next(walker, settings, step, row, slots, outlook)
    if scratch.sides[row]:
        report_now(twin, settings, step, twin.link, row)
        report_next(twin, settings, step, row, slots, scratch.twin_outlook[: len(outlook)])
        for ahead in range(len(outlook)):
            outlook[ahead] = bounded(outlook[ahead], scratch.twin_outlook[ahead], scratch.sides[row])


@inline
def _write_smoothed(walker: Walker, signal: Rows, row: int) -> None:
    queue_band(walker, row, SMOOTHED, weights(walker.cloud), read_signal(signal, walker.cloud.states))


@inline
def _restrain_rows(steps: Records, rates: Floats, scratch: Scratch) -> None:
    row = 0
    for step in steps:
        if step.report and scratch.sides[row]:
            restrain(rates[row], scratch.twin_rates[row], scratch.sides[row], step.impressions > 0)
        row += step.report
