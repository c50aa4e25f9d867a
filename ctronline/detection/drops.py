"""When a fall in CTR becomes an incident. docs/alerts.md states these rules in words."""

import math
from typing import Any

import numpy as np

from ctronline.detection import episodes, levels, watch
from ctronline.detection.detector import Detector, Sight
from ctronline.detection.episodes import CLOSED, EPISODE, FEWEST_CLICKS
from ctronline.detection.findings import Rules, Signal, Status
from ctronline.detection.levels import MARGIN, WARM_UP
from ctronline.detection.tally import copy_tally, count, start_tally
from ctronline.detection.watch import WATCH
from ctronline.events.records import Records
from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.limits import to_rate
from ctronline.window.arrival import dry_impressions

_OPENING_PROBABILITY = 0.95
_BUSY_CLICKS = 25.0  # Expected in a bucket. None at all then needs no second opinion.
_DRY_DOUBT = 0.05  # The variance of the logit before.
_GRADUAL_SCORE, _GRADUAL_DAYS = 3.0, 4

# While no incident is open, the episode's tally runs from when the trend last stood at its long-run level.
DROPS = np.dtype([("watch", WATCH), ("episode", EPISODE)], align=True)


@subroutine
def observe(sight: Sight, findings: Records, found: int) -> int:
    monitor, step = sight.monitor, sight.step
    stories, episode, least_share = monitor.drops.watch, monitor.drops.episode, 1 - sight.rules.min_drop
    monitor.levels.clicks += step.clicks
    if monitor.observed == 0:
        watch.clear(stories)
        episode.quiet_since, episode.tally.onset = step.bucket + 1, step.bucket
        monitor.levels.first = step.bucket
        return found
    watch.observe_bucket(stories, sight, _ceiling(monitor))
    if not step.judged:
        return found

    levels.follow(sight, episode.state != CLOSED)
    if step.dry:  # Only the part of it without clicks counts.
        return found
    _count(episode, sight)
    if episode.state != CLOSED:
        return episodes.carry_on(episode, sight, least_share, findings, found)
    if monitor.levels.clicks < FEWEST_CLICKS:
        return found
    sudden = watch.likeliest_onset(stories)
    if _has_fallen(sudden, sight) and sudden.onset >= episode.quiet_since and _is_worth_it(sudden, sight.rules):
        copy_tally(sudden, episode.tally)
        return episodes.begin(episode, Signal.DROP.value, False, sight, least_share, findings, found)
    if _has_declined(episode.tally, sight) and _is_worth_it(episode.tally, sight.rules):
        return episodes.begin(episode, Signal.DROP.value, True, sight, least_share, findings, found)
    return found


@subroutine
def follow_dry_spell(sight: Sight, findings: Records, found: int) -> int:
    """Clicks that stop open an incident in the middle of a bucket, and end it when they come again."""
    monitor, step, episode = sight.monitor, sight.step, sight.monitor.drops.episode
    due = dry_impressions(step.dry) * to_rate(monitor.levels.recent + monitor.levels.offset)
    if episode.state == CLOSED and monitor.observed > 1 and step.dry and due >= sight.rules.min_lost_clicks:
        start_tally(episode.tally, step.bucket, monitor.levels.recent, _DRY_DOUBT)
        episode.tally.due = episode.tally.lost = due
        found = episodes.begin(episode, Signal.DROP.value, False, sight, 1 - sight.rules.min_drop, findings, found)
        episode.is_dry = True
    if step.wet and episode.state != CLOSED and episode.is_dry:
        found = episodes.end(episode, Status.RECOVERED.value, sight, findings, found)
    return found


@inline
def _ceiling(monitor: Any) -> float:
    spike, usual = monitor.spikes.episode, levels.ceiling(monitor)
    return usual if spike.state == CLOSED else min(usual, spike.tally.before)


@inline
def _count(episode: Any, sight: Sight) -> None:
    baseline, long_run = sight.baseline, sight.monitor.levels.long_run
    episode.tally.before += baseline.carried
    episode.shown.before += baseline.carried
    is_level = baseline.trend > long_run - MARGIN / 2
    if episode.state == CLOSED and (is_level or episode.tally.onset < episode.quiet_since):
        start_tally(episode.tally, sight.step.bucket, long_run, min(baseline.trend_variance, 1.0))
    count(episode.tally, sight.step, baseline, sight.days)


@inline
def _has_fallen(sudden: Any, sight: Sight) -> bool:
    step, baseline, monitor = sight.step, sight.baseline, sight.monitor
    if step.clicks == 0:
        lowest = min(baseline.mean, sudden.before) + baseline.offset - math.sqrt(baseline.variance)
        if step.impressions * to_rate(lowest) >= _BUSY_CLICKS:
            return True
    is_known = monitor.observed >= WARM_UP and monitor.levels.is_known and sudden.onset >= monitor.levels.known_since
    return bool(is_known and watch.drop_probability(monitor.drops.watch, 0.0) >= _OPENING_PROBABILITY)


@inline
def _is_worth_it(tally: Any, rules: Rules) -> bool:
    return bool(tally.lost >= max(rules.min_lost_clicks, 1e-3) and episodes.is_beyond_doubt(tally, 1 - rules.min_drop))


@inline
def _has_declined(tally: Any, sight: Sight) -> bool:
    fall, doubt = tally.before - sight.baseline.trend, sight.baseline.trend_variance + tally.before_variance
    return bool(
        sight.step.bucket - tally.onset >= _GRADUAL_DAYS * sight.per_day
        and fall >= _GRADUAL_SCORE * math.sqrt(doubt)
        and math.exp(-fall) <= 1 - sight.rules.min_drop
    )


@inline
def pause(monitor: Any, findings: Records, found: int) -> int:
    return episodes.pause(monitor.drops.episode, monitor, findings, found)


@inline
def stand(monitor: Any, findings: Records, found: int) -> int:
    return episodes.stand(monitor.drops.episode, monitor, findings, found)


DETECTOR = Detector("drops", DROPS, observe, pause, stand)
