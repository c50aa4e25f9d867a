"""The probability that a lasting fall began recently.

Here the 16 lanes are not particles but stories: 4 candidate onsets, each with "no fall" and falls of 3 sizes. Each
story filters the CTR from its onset on, starting from what the cloud knew just before, with the noise that the ad had
then. So a fall that the cloud has absorbed still shows. A new onset replaces the least likely one.
"""

import math
from typing import NamedTuple

import numpy as np

from ctronline.compiling import inline, subroutine
from ctronline.engines.mixture.binomial import Counts, observe, weigh
from ctronline.engines.mixture.cloud import LOG_SCALE, SURPRISE, WATCH, Cloud, pair
from ctronline.engines.mixture.design import ELASTICITY, LEVEL, WOBBLE
from ctronline.engines.mixture.lane_math import exp
from ctronline.engines.mixture.lanes import WIDTH, Lanes, as_rows, as_scalars, maximum, splat, total
from ctronline.engines.mixture.step import Forecast, Gaussian, collapse
from ctronline.engines.mixture.tables import Settings
from ctronline.engines.mixture.volume import LASTING_SHARE

_MEAN, _VARIANCE, _LOG_ODDS, _NOISE, _DRIFT = range(WATCH, WATCH + 5)
_STORIES = 4  # For each onset. The first has no fall.
_ONSETS = WIDTH // _STORIES

# Falls in logit CTR, and how often a day sees one begin.
_FALL = np.array([0, -0.45, -1.0, -3.0])
_FALL_DEVIATION = np.array([0, 0.12, 0.35, 2.0])
_DAILY_RATE = np.array([1, 0.002, 0.001, 0.0003])
_IS_FALL = np.tile(_FALL < 0, _ONSETS).astype(np.float32)

_OUTLIER_RATE, _OUTLIER_FACTOR, _OUTLIER_VARIANCE = 0.02, 4.0, 0.3
_DAILY_FADING = 0.3  # Of the log odds: a fall stops being recent.
_MAX_LOG_ODDS = 9.0  # So that a recovery is believed as quickly as the fall was.
_UNUSED = -40.0


class Baseline(NamedTuple):
    """The cloud's forecast, reduced to one lasting state and one noise."""

    mean: float
    variance: float
    noise: float
    drift: float
    offset: float  # This bucket's calendar and volume effects.
    extra_noise: float  # Their uncertainty.
    carried: float  # The lasting effect of the last bucket's volume.


@inline
def drop_probability(cloud: Cloud) -> float:
    odds = total(exp(cloud.rows[_LOG_ODDS]) * as_rows(_IS_FALL)[0])
    return odds / (1 + odds)


@inline
def clear_watch(cloud: Cloud) -> None:
    cloud.rows[_LOG_ODDS], cloud.rows[_VARIANCE] = _UNUSED, 1.0


@inline
def fade_watch(cloud: Cloud, days: float) -> None:
    cloud.rows[_LOG_ODDS] = maximum(cloud.rows[_LOG_ODDS] - _DAILY_FADING * days, _UNUSED)


@inline
def baseline_of(cloud: Cloud, settings: Settings, weight: Lanes, expected: Forecast, surprise: float) -> Baseline:
    covariance, scale = cloud.covariance, exp(cloud.rows[LOG_SCALE])
    lasting = Gaussian(
        cloud.mean[LEVEL] + cloud.mean[WOBBLE],
        covariance[pair(LEVEL, LEVEL)] + 2 * covariance[pair(LEVEL, WOBBLE)] + covariance[pair(WOBBLE, WOBBLE)],
    )
    mean, variance = collapse(weight, lasting)
    noise = scale * settings.noise
    elasticity = total(weight * cloud.mean[ELASTICITY])
    # Low volume may only mean that the bucket is still filling, so it never raises the bar.
    unearned = max(elasticity * min(surprise, 0.0), 0.0)
    return Baseline(
        mean,
        variance,
        total(weight * noise),
        total(weight * scale * (settings.level_noise + settings.wobble_noise)),
        total(weight * expected.mean) - mean - unearned,
        total(weight * maximum(expected.variance - lasting.variance - noise, 0)),
        elasticity * LASTING_SHARE * cloud.scalars[SURPRISE],
    )


@subroutine
def watch(cloud: Cloud, baseline: Baseline, counts: Counts, gap: int, per_day: int) -> None:
    rows = cloud.rows
    rows[_MEAN] += baseline.carried
    rows[_VARIANCE] += gap * rows[_DRIFT]
    _start_onset(cloud, baseline, min(gap / per_day, 7.0))

    mean, variance, noise = rows[_MEAN], rows[_VARIANCE], rows[_NOISE] + baseline.extra_noise
    usual = observe(counts, mean + baseline.offset, variance + noise)
    outlier = observe(counts, mean + baseline.offset, variance + _OUTLIER_FACTOR * noise + _OUTLIER_VARIANCE)
    merged, _ = weigh(usual, outlier, splat(_OUTLIER_RATE))
    rows[_MEAN] = mean + variance * merged.pull
    rows[_VARIANCE] = maximum(variance + variance * variance * merged.spread, 1e-8)
    rows[_LOG_ODDS] += merged.log_likelihood

    log_odds = as_scalars(rows + _LOG_ODDS)
    for first in range(0, WIDTH, _STORIES):
        for lane in range(first + 1, first + _STORIES):
            log_odds[lane] = max(_UNUSED, min(log_odds[lane] - log_odds[first], _MAX_LOG_ODDS))
        log_odds[first] = 0.0


@inline
def _start_onset(cloud: Cloud, baseline: Baseline, days: float) -> None:
    values = as_scalars(cloud.rows)
    weakest, weakest_odds = 0, math.inf
    for first in range(0, WIDTH, _STORIES):
        place = _LOG_ODDS * WIDTH + first
        values[place] = 0.0
        odds = max(values[place + 1], values[place + 2], values[place + 3])
        if odds < weakest_odds:
            weakest, weakest_odds = first, odds
    for story in range(_STORIES):
        lane = weakest + story
        values[_MEAN * WIDTH + lane] = baseline.mean + _FALL[story]
        values[_VARIANCE * WIDTH + lane] = baseline.variance + _FALL_DEVIATION[story] ** 2
        values[_LOG_ODDS * WIDTH + lane] = math.log(_DAILY_RATE[story] * days) if story else 0.0
        values[_NOISE * WIDTH + lane], values[_DRIFT * WIDTH + lane] = baseline.noise, baseline.drift
