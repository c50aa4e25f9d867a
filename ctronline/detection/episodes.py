"""The course of an incident, a drop or a spike, once it is open. docs/alerts.md states these rules in words."""

import math
from typing import Any

import numpy as np

from ctronline.detection.detector import Sight
from ctronline.detection.findings import Status
from ctronline.detection.tally import TALLY, clicks_due, copy_tally, kept_limit, kept_share
from ctronline.events.records import Records
from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.limits import Z95, to_rate

FEWEST_CLICKS = 20  # Until an ad has had so many, what seems due comes from the prior.
_RECOVERY_EVIDENCE, _MOST_EVIDENCE_A_BUCKET = 5.0, 3.0
_SETTLING_DAYS, _STILL_MOVING = 14, 0.16  # In logs.
_BROKEN = math.log(10)  # An ad whose CTR is off by more is broken, however long it stays so.
_LONGEST_PAUSE_DAYS = 60  # After a longer silence, an incident does not open again.
CLOSED, OPEN, PAUSED = range(3)

EPISODE = np.dtype(
    [
        ("tally", TALLY),  # Of the open incident. Otherwise the detector's own.
        ("shown", TALLY),  # The tally when it last showed the change beyond doubt, and no recovery had begun.
        ("recovery", "<f4"),  # Page's statistic for "back at the level before".
        ("plateau", "<f4"),  # The size of the change when it last grew, and since when.
        ("plateau_since", "<i4"),
        ("quiet_since", "<i4"),  # No incident begins before this bucket.
        ("opened", "<i4"),
        ("paused", "<i4"),  # The last bucket before a silence, and its offset.
        ("paused_offset", "<f4"),
        ("state", "u1"),
        ("gradual", "?"),
        ("signal", "u1"),
        ("is_dry", "?"),  # It opened because clicks had stopped.
    ],
    align=True,
)


@inline
def _size(share: float, least_share: float) -> float:
    """How far a share of the CTR before is from 1, in logs, and positive on the side of `least_share`."""
    return math.log(max(share, 0.02)) * (1 if least_share > 1 else -1)


@inline
def is_beyond_doubt(tally: Any, least_share: float) -> bool:
    """Whether the CTR has changed by `least_share` or more, with limits that exclude no change."""
    if least_share > 1:
        return kept_share(tally) >= least_share and kept_limit(tally, -Z95) > 1
    return kept_share(tally) <= least_share and kept_limit(tally, Z95) < 1


@subroutine
def begin(
    episode: Any, signal: int, gradual: bool, sight: Sight, least_share: float, findings: Records, found: int
) -> int:
    """Open the incident that `episode.tally` shows."""
    bucket = sight.step.bucket
    episode.state, episode.signal, episode.gradual, episode.opened, episode.recovery = (
        OPEN,
        signal,
        gradual,
        bucket,
        0.0,
    )
    episode.plateau, episode.plateau_since = _size(kept_share(episode.tally), least_share), bucket
    episode.is_dry = False
    copy_tally(episode.tally, episode.shown)
    return _describe(episode, Status.OPEN.value, bucket, sight.monitor.levels.offset, findings, found)


@subroutine
def carry_on(episode: Any, sight: Sight, least_share: float, findings: Records, found: int) -> int:
    """Take in a complete bucket, which `episode.tally` has counted, and end the incident if it is over."""
    monitor, step = sight.monitor, sight.step
    status = _verdict(episode, sight, least_share)
    if episode.state == PAUSED:
        episode.plateau_since += step.bucket - monitor.bucket
        too_long = step.bucket - episode.paused > _LONGEST_PAUSE_DAYS * sight.per_day
        if too_long or (status == Status.RECOVERED.value and not step.growing):
            episode.state, episode.quiet_since = CLOSED, step.bucket + 1
            return _describe(episode, Status.SILENT.value, episode.paused, episode.paused_offset, findings, found)
        if episode.recovery == 0 and is_beyond_doubt(episode.tally, least_share):
            episode.state = OPEN
    elif status != Status.OPEN.value and not step.growing:
        return end(episode, status, sight, findings, found)
    return found


@inline
def end(episode: Any, status: int, sight: Sight, findings: Records, found: int) -> int:
    levels, stays = sight.monitor.levels, status == Status.NEW_NORMAL.value
    episode.state, episode.quiet_since = CLOSED, sight.step.bucket + 1
    levels.recent = episode.tally.before + (math.log(kept_share(episode.tally)) if stays else 0.0)
    if stays:
        levels.long_run = levels.recent
    return _describe(episode, status, sight.step.bucket, levels.offset, findings, found)


@inline
def _verdict(episode: Any, sight: Sight, least_share: float) -> int:
    step, kept = sight.step, kept_share(episode.tally)
    (due, weight), clicks = clicks_due(episode.tally, step, sight.baseline), min(step.clicks, step.impressions)
    changed = max(kept, least_share) if least_share > 1 else max(0.02, min(kept, least_share))
    nearly_back = 1 + min((changed - 1) / 5, 0.25)
    evidence = weight * (clicks * math.log(nearly_back / changed) - due * (nearly_back - changed))
    least_size = _size(least_share, least_share)
    if _size(clicks / due, least_share) > least_size:
        evidence = min(evidence, 0.0)  # Nearer than it was, but still far.
    episode.recovery = max(episode.recovery + min(evidence, _MOST_EVIDENCE_A_BUCKET), 0.0)
    size = _size(kept, least_share)
    if episode.recovery == 0 and is_beyond_doubt(episode.tally, math.sqrt(least_share)):
        copy_tally(episode.tally, episode.shown)
    if episode.recovery >= _RECOVERY_EVIDENCE or size <= least_size / 2:
        return Status.RECOVERED.value
    if size > min(episode.plateau + _STILL_MOVING, _BROKEN):
        episode.plateau, episode.plateau_since = size, step.bucket
    is_settled = step.bucket - episode.plateau_since >= _SETTLING_DAYS * sight.per_day
    return Status.NEW_NORMAL.value if is_settled else Status.OPEN.value


@inline
def pause(episode: Any, monitor: Any, findings: Records, found: int) -> int:
    if episode.state != OPEN:
        return found
    episode.state, episode.paused, episode.paused_offset = PAUSED, monitor.bucket, monitor.levels.offset
    return stand(episode, monitor, findings, found)


@inline
def stand(episode: Any, monitor: Any, findings: Records, found: int) -> int:
    if episode.state == PAUSED:
        return _describe(episode, Status.SILENT.value, episode.paused, episode.paused_offset, findings, found)
    if episode.state == OPEN:
        return _describe(
            episode, Status.OPEN.value, max(monitor.bucket, episode.opened), monitor.levels.offset, findings, found
        )
    return found


@subroutine
def _describe(episode: Any, status: int, bucket: int, offset: float, findings: Records, found: int) -> int:
    """All rates and shares come from one tally, so that they agree."""
    finding, tally = findings[found], episode.shown
    finding.signal, finding.status, finding.gradual = episode.signal, status, episode.gradual
    finding.onset, finding.opened, finding.bucket = tally.onset, episode.opened, bucket
    finding.ctr_before = to_rate(tally.before + offset)
    most = 1 / finding.ctr_before
    finding.ctr_now, finding.drop = min(finding.ctr_before * kept_share(tally), 1.0), 1 - min(kept_share(tally), most)
    finding.drop_low, finding.drop_high = 1 - min(kept_limit(tally, Z95), most), 1 - min(kept_limit(tally, -Z95), most)
    is_current = status in (Status.OPEN.value, Status.NEW_NORMAL.value) and episode.tally.lost / tally.lost > 1
    finding.clicks_lost = episode.tally.lost if is_current else tally.lost
    return found + 1
