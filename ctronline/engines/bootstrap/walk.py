"""The kernel: walk particles through their buckets, and write each reported row."""

import math
from typing import Any, NamedTuple

import numpy as np

from ctronline.engines.base import Clouds, Walked
from ctronline.engines.bootstrap import dynamics, summaries
from ctronline.engines.bootstrap.dynamics import FORGETTING_GAP, SLOPE, STATES, days_back, weekday_of
from ctronline.engines.bootstrap.filter import Particles, Prior, initialise, predict, resample, weigh
from ctronline.engines.bootstrap.summaries import Genealogy, signal_moments, state_moments
from ctronline.engines.estimate import CTR, EXPECTED, NEXT, SMOOTHED, TREND
from ctronline.events.records import Records
from ctronline.numerics.binomial import centre_counts
from ctronline.numerics.compiling import inline, kernel, subroutine
from ctronline.numerics.lane_math import copy_rows
from ctronline.numerics.lanes import WIDTH, Floats, as_rows
from ctronline.numerics.limits import to_rate, write_band, write_forecast_limits
from ctronline.window.plan import Plan

SIGMAS = np.dtype([("v", "f8"), ("delta", "f8"), ("epsilon", "f8")])
FEWEST_EFFECTIVE = 30  # Particles. Below that the cloud has collapsed.

# A cloud is one row of these scalars, then the particles.
_STARTED, _BUCKET, _LAST_OBSERVED = range(3)


class Scratch(NamedTuple):
    cloud: Floats
    spare: Floats
    vectors: Floats  # (2, particles)
    past: Genealogy


@kernel
def take_walks(
    prior: Prior, sigmas: Records, clouds: Clouds, plan: Plan, lag: int, scratch: Scratch, out: Walked, fits: Records
) -> int:
    """`sigmas` has one record for each walk. `fits` (steps,), unless empty, gets log likelihoods less a constant."""
    steps, past, header = plan.steps, scratch.past, scratch.cloud
    rows, blocks, row, collapsed = len(header) // WIDTH, scratch.vectors.shape[1] // WIDTH, 0, 0
    for number, walk in enumerate(plan.walks):
        stored, head = as_rows(clouds.stored[walk.ad]), as_rows(clouds.heads[walk.head])
        copy_rows(head if walk.from_head else stored, as_rows(header), rows)
        cloud = Particles(
            as_rows(header) + 1, as_rows(scratch.spare), scratch.vectors[0], scratch.vectors[1], blocks, walk.seed
        )
        waiting, first_row = walk.unsmoothed, row - walk.unsmoothed
        for index in range(walk.start, walk.stop):
            step, ancestors = steps[index], past.ancestors[index % (lag + 1)]
            if index == walk.kept:
                copy_rows(as_rows(header), head, rows)
            while waiting < min(index, walk.smoothed) and steps[waiting].bucket + lag < step.bucket:
                write_band(
                    out.rates[first_row + waiting], SMOOTHED, *summaries.smoothed_moments(past, waiting, index - 1)
                )
                waiting += 1
            _reach(cloud, header, prior, sigmas[number], step.bucket)
            weekday = weekday_of(step.bucket, walk.rest_day)
            days_ago, rates = days_back(weekday, step.slot), out.rates[row if step.report else 0]
            _expect(cloud, sigmas[number], step, days_ago, rates, out.baselines[index])
            if step.impressions:
                fit, effective = weigh(
                    cloud, sigmas[number], centre_counts(step.impressions, step.clicks), step.bucket, days_ago
                )
                resample(cloud, step.bucket, ancestors)
                header[_STARTED], header[_LAST_OBSERVED] = 1.0, step.bucket
                collapsed += step.report and effective < FEWEST_EFFECTIVE
                if len(fits):
                    fits[index] = fit
            else:
                for particle in range(len(ancestors)):
                    ancestors[particle] = particle
            if step.report:
                write_band(rates, CTR, *signal_moments(cloud, days_ago, 0, past.signals[index % (lag + 1)]))
                _report(cloud, sigmas[number], step, weekday, scratch.spare, out, row)
                row += 1
            if index + 1 == walk.absorbed:
                copy_rows(as_rows(header), stored, rows)
        if walk.kept == walk.stop:
            copy_rows(as_rows(header), head, rows)
        for index in range(waiting, walk.smoothed):
            write_band(out.rates[first_row + index], SMOOTHED, *summaries.smoothed_moments(past, index, walk.stop - 1))
    return collapsed


@inline
def _reach(cloud: Particles, header: Floats, prior: Prior, sigmas: Any, bucket: int) -> None:
    """A day at a time, each with its own random numbers, so that a row without impressions changes nothing."""
    if header[_STARTED] and bucket - header[_LAST_OBSERVED] <= FORGETTING_GAP:
        for day in range(int(header[_BUCKET]) + 1, bucket + 1):
            predict(cloud, sigmas, day)
    else:
        initialise(cloud, prior, bucket)
    header[_BUCKET] = bucket


@subroutine
def _expect(cloud: Particles, sigmas: Any, step: Any, days_ago: int, rates: Floats, baseline: Any) -> None:
    mean, variance = signal_moments(cloud, days_ago, 0, cloud.weights)
    if step.report:
        rates[EXPECTED] = summaries.mean_rate(cloud.weights, sigmas.v)
        write_forecast_limits(rates, EXPECTED, mean, variance + sigmas.v**2, step.impressions)
    trend, trend_variance = state_moments(cloud, dynamics.TREND)
    baseline.mean, baseline.variance, baseline.trend, baseline.trend_variance = (
        trend,
        trend_variance,
        trend,
        trend_variance,
    )
    baseline.offset, baseline.offset_variance = mean - trend, max(variance - trend_variance, 0.0)
    baseline.withheld = 0.0
    baseline.noise, baseline.drift, baseline.carried = sigmas.v**2 + 1e-6, state_moments(cloud, SLOPE)[1], 0.0


@subroutine
def _report(cloud: Particles, sigmas: Any, step: Any, weekday: int, means: Floats, out: Walked, row: int) -> None:
    rates, tomorrow = out.rates[row], days_back(weekday + 1, step.next_slot)
    rates[TREND] = to_rate(state_moments(cloud, dynamics.TREND)[0])
    rates[SMOOTHED : SMOOTHED + 3] = math.nan
    noise = sigmas.v**2 + sigmas.delta**2 + (0.0 if tomorrow else sigmas.epsilon**2)
    mean, variance = signal_moments(cloud, tomorrow, 1, cloud.weights)
    rates[NEXT] = summaries.mean_rate(cloud.weights, math.sqrt(noise))
    write_forecast_limits(rates, NEXT, mean, variance + noise, 0)
    if len(out.states):
        summaries.write_state(out.states[row], cloud, weekday)
    if step.feeds and len(out.outlooks):
        outlook, (slope, slope_variance) = out.outlooks[step.ad], state_moments(cloud, SLOPE)
        summaries.write_state(means[:STATES], cloud, weekday)
        for ahead in range(1, len(outlook)):
            logit = means[0] + ahead * slope + means[1 + out.outlook_slots[step.ad, ahead]]
            spread = variance + noise + (ahead * ahead - 1) * (slope_variance + ahead * sigmas.delta**2 / 3)
            outlook[ahead] = to_rate(logit + min(spread, 4.0) * (0.5 - to_rate(logit)))
