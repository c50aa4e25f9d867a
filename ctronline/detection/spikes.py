"""When a rise in CTR becomes an incident, as from click fraud or a doubled tracker.

Page's statistic adds up the evidence for twice the CTR against no change. No one bucket can bring enough.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ctronline.detection import episodes
from ctronline.detection.detector import Detector, Sight
from ctronline.detection.episodes import CLOSED, EPISODE, FEWEST_CLICKS
from ctronline.detection.findings import Signal
from ctronline.detection.levels import MARGIN, WARM_UP
from ctronline.detection.tally import clicks_due, count, start_tally
from ctronline.events.records import Records
from ctronline.numerics.compiling import inline, subroutine

_SLOWEST_DAYS = 7  # Evidence that takes longer to gather is dropped.
_CLICKS_DOUBT = 2.0  # Deviations of all its clicks so far, by which a small ad may only have been unlucky before.
_LEAST_SHARE = 1.5  # Below 2, so that chance does not hide a doubling.
_DAILY_EVIDENCE, _HOURLY_EVIDENCE = (7.0, 4.6), (10.0, 4.4)  # What opens an incident, and the most from one bucket.

# While no incident is open, the episode's tally runs from when the evidence was last zero.
SPIKES = np.dtype([("episode", EPISODE), ("evidence", "<f4"), ("noise", "<f4"), ("doubt", "<f4")], align=True)


class _Expected(NamedTuple):
    """The parts of a BASELINE that a tally needs."""

    offset: float
    offset_variance: float
    noise: float


@subroutine
def observe(sight: Sight, findings: Records, found: int) -> int:
    monitor, step, baseline = sight.monitor, sight.step, sight.baseline
    own, episode = monitor.spikes, monitor.spikes.episode
    if not step.judged or monitor.observed < WARM_UP or not monitor.levels.is_known:
        return found
    episode.tally.before += baseline.carried
    episode.shown.before += baseline.carried
    if episode.state == CLOSED and step.bucket - episode.tally.onset > _SLOWEST_DAYS * sight.per_day:
        own.evidence = 0.0
    if episode.state == CLOSED and own.evidence == 0:
        start_tally(episode.tally, step.bucket, _level_before(sight), baseline.variance)
        own.doubt = _CLICKS_DOUBT / math.sqrt(max(monitor.levels.clicks - step.clicks, 1.0))
        own.noise = max(baseline.noise, monitor.levels.scatter)  # The rise itself will make the ad seem noisy.
    expected = _Expected(baseline.offset + baseline.withheld, baseline.offset_variance, own.noise)
    count(episode.tally, step, expected, sight.days)
    if episode.state != CLOSED:
        return episodes.carry_on(episode, sight, _LEAST_SHARE, findings, found)

    (due, weight), (enough, most) = (
        clicks_due(episode.tally, step, expected),
        _DAILY_EVIDENCE if sight.per_day == 1 else _HOURLY_EVIDENCE,
    )
    due *= 1 + own.doubt
    believed = min(step.clicks, step.impressions, 2.5 * due + 2 * math.sqrt(due) + 1)
    evidence = weight * (believed * math.log(2) - due)
    own.evidence = max(min(own.evidence + min(evidence, most), enough), 0.0)
    gained = -episode.tally.lost
    if (
        own.evidence >= enough
        and gained >= max(sight.rules.min_lost_clicks, 1e-3)
        and monitor.levels.clicks - gained >= FEWEST_CLICKS
        and episodes.is_beyond_doubt(episode.tally, _LEAST_SHARE)
    ):
        own.evidence = 0.0
        return episodes.begin(episode, Signal.SPIKE.value, False, sight, _LEAST_SHARE, findings, found)
    return found


@inline
def _level_before(sight: Sight) -> float:
    """Coming back from a dip or a drop is no spike."""
    monitor, recent = sight.monitor, sight.monitor.levels.recent
    level = max(sight.baseline.mean, recent - MARGIN, monitor.levels.long_run - MARGIN)
    return max(level, monitor.drops.episode.tally.before) if monitor.drops.episode.state != CLOSED else level


@inline
def pause(monitor: Any, findings: Records, found: int) -> int:
    return episodes.pause(monitor.spikes.episode, monitor, findings, found)


@inline
def stand(monitor: Any, findings: Records, found: int) -> int:
    return episodes.stand(monitor.spikes.episode, monitor, findings, found)


DETECTOR = Detector("spikes", SPIKES, observe, pause, stand)
