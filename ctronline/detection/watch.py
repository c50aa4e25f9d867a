"""The probability that an unusual, lasting fall began in the last three days on which the ad ran.

Here the 16 lanes are stories: 4 candidate onsets, each with "no fall" and with falls of 3 sizes. A story filters the
CTR from its onset on, starting from what the engine knew just before, with the noise that the ad had then. So a fall
that the engine has absorbed still shows. Each bucket is a new onset, and replaces the least likely one.
"""

import math
from typing import Any

import numpy as np

from ctronline.detection.detector import Sight
from ctronline.detection.tally import TALLY, count, kept_share, start_tally
from ctronline.numerics.binomial import Update, centre_counts, observe_both, weigh
from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.lane_math import exp
from ctronline.numerics.lanes import WIDTH, as_rows, as_scalars, maximum, splat, total

RECENT_DAYS = 3
_STORIES = 4  # For each onset. The first has no fall.
_ONSETS = WIDTH // _STORIES
_MEAN, _VARIANCE, _LOG_ODDS, _NOISE, _DRIFT = range(5)

WATCH = np.dtype(
    [("stories", "<f4", (5, WIDTH)), ("onsets", TALLY, (_ONSETS,)), ("ages", "<f4", (_ONSETS,))], align=True
)

# Falls in logit CTR, and how often a day sees one begin.
_FALL = np.array([0, -0.45, -1.0, -3.0])
_FALL_DEVIATION = np.array([0, 0.12, 0.35, 2.0])
_LOG_DAILY_RATE = np.log([1, 0.004, 0.002, 0.0005])
_IS_FALL = np.tile(_FALL < 0, _ONSETS).astype(np.float32)

_OUTLIER_RATE, _OUTLIER_FACTOR, _OUTLIER_VARIANCE = 0.02, 4.0, 0.3
_ORDINARY_DAILY_DRIFT = 0.0005  # Small shifts are not unusual, even for an ad that has shown none.
_MAX_LOG_ODDS = 9.0  # So that a recovery is believed as quickly as the fall was.
_AS_LARGE = 0.7
_UNUSED = -40.0


@inline
def clear(watch: Any) -> None:
    rows = as_rows(watch.stories)
    rows[_LOG_ODDS], rows[_VARIANCE] = _UNUSED, 1.0


@inline
def _is_recent(watch: Any, onset: int, days_on: float) -> bool:
    return bool(watch.ages[onset] + days_on < RECENT_DAYS - 0.01)


@inline
def drop_probability(watch: Any, days_on: float) -> float:
    """So many days after the last bucket that it observed."""
    log_odds, odds = as_rows(watch.stories)[_LOG_ODDS], 0.0
    falls = exp(log_odds) * as_rows(_IS_FALL)[0]
    for onset in range(_ONSETS):
        if _is_recent(watch, onset, days_on):
            odds += total(falls * as_rows(_ONSET_LANES)[onset])
    return odds / (1 + odds)


_ONSET_LANES = np.repeat(np.eye(_ONSETS, dtype=np.float32), _STORIES, axis=1)


@inline
def likeliest_onset(watch: Any) -> Any:
    """Its tally. Of onsets that are all but certain, the earliest that shows about as large a fall."""
    best = 0
    for onset in range(1, _ONSETS):
        gain = _log_odds(watch, onset) - _log_odds(watch, best)
        if gain > 0 or (gain == 0 and _is_preferred(watch.onsets[onset], watch.onsets[best])):
            best = onset
    return watch.onsets[best]


@inline
def _is_preferred(tally: Any, other: Any) -> bool:
    fall, others_fall = 1 - kept_share(tally), 1 - kept_share(other)
    return bool(fall >= _AS_LARGE * others_fall if tally.onset < other.onset else others_fall < _AS_LARGE * fall)


@inline
def _log_odds(watch: Any, onset: int) -> float:
    values, first = as_scalars(watch.stories), _LOG_ODDS * WIDTH + onset * _STORIES
    return max(values[first + 1], values[first + 2], values[first + 3])


@subroutine
def observe_bucket(watch: Any, sight: Sight, ceiling: float) -> None:
    """`ceiling` limits the level that clicks are due at."""
    rows, step, baseline = as_rows(watch.stories), sight.step, sight.baseline
    rows[_MEAN] += baseline.carried
    rows[_VARIANCE] += (step.bucket - sight.monitor.bucket) * rows[_DRIFT]
    for onset in range(_ONSETS):
        watch.onsets[onset].before += baseline.carried
        watch.ages[onset] += sight.days
    _start_onset(watch, step.bucket, baseline, ceiling, sight.days, sight.per_day)
    for tally in watch.onsets:
        count(tally, step, baseline, sight.days)

    counts, mean, variance = centre_counts(step.impressions, step.clicks), rows[_MEAN], rows[_VARIANCE]
    noise = rows[_NOISE] + baseline.offset_variance
    outlier_noise = _OUTLIER_FACTOR * noise + _OUTLIER_VARIANCE
    usual, outlier = observe_both(counts, mean + baseline.offset, variance + noise, variance + outlier_noise)
    merged: Update = weigh(usual, outlier, splat(_OUTLIER_RATE))[0]
    rows[_MEAN] = mean + variance * merged.pull
    rows[_VARIANCE] = maximum(variance + variance * variance * merged.spread, 1e-8)
    rows[_LOG_ODDS] += merged.log_likelihood

    log_odds = as_scalars(rows + _LOG_ODDS)
    for first in range(0, WIDTH, _STORIES):
        for lane in range(first + 1, first + _STORIES):
            log_odds[lane] = max(_UNUSED, min(log_odds[lane] - log_odds[first], _MAX_LOG_ODDS))
        log_odds[first] = 0.0


@inline
def _start_onset(watch: Any, bucket: int, baseline: Any, ceiling: float, days: float, per_day: int) -> None:
    values, weakest = as_scalars(watch.stories), 0
    for onset in range(_ONSETS):
        if not _is_recent(watch, onset, 0.0) or _log_odds(watch, onset) <= _UNUSED:
            for story in range(_STORIES):
                values[_LOG_ODDS * WIDTH + onset * _STORIES + story] = _UNUSED if story else 0.0
        if _log_odds(watch, onset) < _log_odds(watch, weakest):
            weakest = onset
    start_tally(watch.onsets[weakest], bucket, min(baseline.mean, ceiling), baseline.variance)
    watch.ages[weakest], log_days = 0.0, 0.0 if days == 1 else math.log(days)
    for story in range(_STORIES):
        lane = weakest * _STORIES + story
        values[_MEAN * WIDTH + lane] = baseline.mean + _FALL[story]
        values[_VARIANCE * WIDTH + lane] = baseline.variance + _FALL_DEVIATION[story] ** 2
        values[_LOG_ODDS * WIDTH + lane] = _LOG_DAILY_RATE[story] + log_days if story else 0.0
        values[_NOISE * WIDTH + lane] = baseline.noise
        values[_DRIFT * WIDTH + lane] = baseline.drift + _ORDINARY_DAILY_DRIFT / per_day
