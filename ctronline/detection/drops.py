"""When a drop becomes an incident, and when that ends. docs/alerts.md states these rules in words."""

import math
from typing import Any

import numpy as np

from ctronline.detection import watch
from ctronline.detection.detector import Detector, Sight
from ctronline.detection.findings import Rules, Signal, Status
from ctronline.detection.tally import TALLY, clicks_due, copy_tally, count, kept_limit, kept_share, start_tally
from ctronline.detection.watch import WATCH
from ctronline.events.records import Records
from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.limits import Z95, to_rate

_OPENING_PROBABILITY = 0.95
_BUSY_CLICKS = 25.0  # Expected in a bucket. None at all then needs no second opinion.
_FEWEST_CLICKS = 20  # Until an ad has had so many, what seems due comes from the prior.
_WARM_UP = 7  # Buckets. Until then only that rule applies, for the ad's noise is not known.
_LONG_RUN_DAYS, _RECENT_DAYS = 60.0, 4.0
_SPIKE = 0.1  # In logits: how far above its recent level an ad's baseline is believed.
_GRADUAL_SCORE, _GRADUAL_DAYS = 3.0, 4
_RECOVERY_EVIDENCE, _MOST_EVIDENCE_A_BUCKET = 5.0, 3.0
_SETTLING_DAYS, _STILL_FALLING = 14, 0.85
_COLLAPSE = 0.1  # An ad that keeps less than this of its CTR is broken, however long it stays so.

CASE = np.dtype(
    [
        ("tally", TALLY),  # Of the open incident, or else since the trend last stood at its long-run level.
        ("long_run", "<f4"),  # A slow average of the trend, and its weight.
        ("long_run_weight", "<f4"),
        ("recent", "<f4"),  # A quicker one that spikes barely move.
        ("recovery", "<f4"),  # Page's statistic for "back at the level before".
        ("before_recovery", TALLY),  # The tally when that was last zero.
        ("plateau", "<f4"),  # The kept share when it last fell further, and since when.
        ("plateau_since", "<i4"),
        ("quiet_since", "<i4"),  # No incident begins before this bucket.
        ("opened", "<i4"),
        ("clicks", "<f4"),  # All that the ad has had.
        ("offset", "<f4"),  # The last bucket's.
        ("last_share", "<f4"),  # Its clicks over those due.
        ("is_open", "?"),
        ("gradual", "?"),
    ],
    align=True,
)


DROPS = np.dtype([("watch", WATCH), ("case", CASE)], align=True)


@subroutine
def observe(sight: Sight, findings: Records, found: int) -> int:
    """Take in a bucket that has impressions. Returns the new number of findings."""
    monitor, step, baseline, rules, per_day = sight
    stories, case = monitor.drops.watch, monitor.drops.case
    observed, gap = monitor.observed, step.bucket - monitor.bucket
    case.clicks += step.clicks
    if observed == 0:
        watch.clear(stories)
        case.quiet_since, case.tally.onset = step.bucket + 1, step.bucket
        return found
    watch.observe_bucket(stories, step, baseline, ceiling(case, observed), gap, per_day)
    if not step.complete:
        return found

    follow(case, step, baseline, observed, gap / per_day)
    if case.is_open:
        status = verdict(case, step, baseline, rules, per_day)
        if status != Status.OPEN.value and not step.growing:
            found = _conclude(case, status, step.bucket, findings, found)
        return found
    probability, sudden = watch.drop_probability(stories, step.bucket, per_day), watch.likeliest_onset(stories)
    if try_to_open(case, sudden, probability, step, baseline, observed, rules, per_day):
        describe(case, step.bucket, Status.OPEN.value, findings[found])
        found += 1
    return found


@inline
def pause(monitor: Any, findings: Records, found: int) -> int:
    case = monitor.drops.case
    return _conclude(case, Status.SILENT.value, monitor.bucket, findings, found) if case.is_open else found


@inline
def stand(monitor: Any, findings: Records, found: int) -> int:
    if monitor.drops.case.is_open:
        describe(monitor.drops.case, monitor.bucket, Status.OPEN.value, findings[found])
        found += 1
    return found


DETECTOR = Detector("drops", DROPS, observe, pause, stand)


@inline
def _conclude(case: Any, status: int, bucket: int, findings: Records, found: int) -> int:
    describe(case, bucket, status, findings[found])
    close(case, status, bucket)
    return found + 1


@inline
def ceiling(case: Any, observed: int) -> float:
    return case.recent + _SPIKE if observed >= _WARM_UP else math.inf


@inline
def describe(case: Any, bucket: int, status: int, finding: Any) -> None:
    """A recovered incident keeps the size that it had before it began to recover."""
    tally = case.before_recovery if status == Status.RECOVERED.value else case.tally
    finding.onset, finding.opened, finding.bucket = tally.onset, case.opened, bucket
    finding.signal = Signal.DROP.value
    finding.status, finding.gradual, finding.clicks_lost = status, case.gradual, max(tally.lost, 0.0)
    finding.ctr_before = to_rate(tally.before + case.offset)
    finding.ctr_now = min(
        finding.ctr_before * (case.last_share if status == Status.RECOVERED.value else kept_share(tally)), 1.0
    )
    finding.drop = 1 - kept_share(tally)
    finding.drop_low, finding.drop_high = 1 - kept_limit(tally, Z95), 1 - kept_limit(tally, -Z95)


@inline
def follow(case: Any, step: Any, baseline: Any, observed: int, days: float) -> None:
    """Keep the averages and the tally up to date. `observed` counts the ad's earlier buckets."""
    case.offset = baseline.offset
    case.long_run += baseline.carried
    case.recent += baseline.carried
    case.tally.before += baseline.carried
    if observed <= _WARM_UP:
        case.recent = baseline.mean
    else:
        case.recent += min(days / _RECENT_DAYS, 1.0) * max(-1.0, min(baseline.mean - case.recent, 4 * _SPIKE))
    if not case.is_open:
        kept, weight = 1 / (1 + min(days, 7.0) / _LONG_RUN_DAYS), min(days, 1.0) / (baseline.trend_variance + 0.01)
        case.long_run_weight = kept * case.long_run_weight + weight
        case.long_run += weight / case.long_run_weight * (min(baseline.trend, case.recent + _SPIKE) - case.long_run)
        if baseline.trend > case.long_run - _SPIKE / 2 or case.tally.onset < case.quiet_since:
            start_tally(case.tally, step.bucket, case.long_run, min(baseline.trend_variance, 1.0))
    count(case.tally, step, baseline, days)


@subroutine
def try_to_open(
    case: Any, sudden: Any, probability: float, step: Any, baseline: Any, observed: int, rules: Rules, per_day: int
) -> bool:
    """`sudden` is the tally of the watch's likeliest onset, and `probability` the watch's."""
    if case.clicks < _FEWEST_CLICKS:
        return False
    lowest = min(baseline.mean, sudden.before) + baseline.offset - math.sqrt(baseline.variance)
    stopped = step.clicks == 0 and step.impressions * to_rate(lowest) >= _BUSY_CLICKS
    believed = stopped or (probability >= _OPENING_PROBABILITY and observed >= _WARM_UP)
    if believed and sudden.onset >= case.quiet_since and _is_worth_it(sudden, rules):
        copy_tally(sudden, case.tally)
        case.gradual = False
    elif _has_declined(case, step, baseline, rules, per_day) and _is_worth_it(case.tally, rules):
        case.gradual = True
    else:
        return False
    case.is_open, case.opened, case.recovery = True, step.bucket, 0.0
    case.plateau, case.plateau_since = kept_share(case.tally), step.bucket
    copy_tally(case.tally, case.before_recovery)
    return True


@inline
def _is_worth_it(tally: Any, rules: Rules) -> bool:
    return bool(kept_share(tally) <= 1 - rules.min_drop and tally.lost >= rules.min_lost_clicks)


@inline
def _has_declined(case: Any, step: Any, baseline: Any, rules: Rules, per_day: int) -> bool:
    fall, doubt = case.tally.before - baseline.trend, baseline.trend_variance + case.tally.before_variance
    return bool(
        step.bucket - case.tally.onset >= _GRADUAL_DAYS * per_day
        and fall >= _GRADUAL_SCORE * math.sqrt(doubt)
        and math.exp(-fall) <= 1 - rules.min_drop
    )


@subroutine
def verdict(case: Any, step: Any, baseline: Any, rules: Rules, per_day: int) -> int:
    """An open incident's status after this bucket."""
    kept, (due, weight) = kept_share(case.tally), clicks_due(case.tally, step, baseline)
    fallen = max(0.02, min(kept, 1 - rules.min_drop))
    nearly_back = 1 - (1 - fallen) / 5
    evidence = weight * (
        min(step.clicks, step.impressions) * math.log(nearly_back / fallen) - due * (nearly_back - fallen)
    )
    if step.clicks < due * (1 - rules.min_drop):
        evidence = min(evidence, 0.0)  # Better than it was, but still a drop.
    case.recovery = max(case.recovery + min(evidence, _MOST_EVIDENCE_A_BUCKET), 0.0)
    case.last_share = min(step.clicks, step.impressions) / due
    if case.recovery == 0:
        copy_tally(case.tally, case.before_recovery)
    if case.recovery >= _RECOVERY_EVIDENCE or kept >= 1 - rules.min_drop / 3:
        return Status.RECOVERED.value
    if kept < max(_STILL_FALLING * case.plateau, _COLLAPSE):
        case.plateau, case.plateau_since = kept, step.bucket
    return (
        Status.NEW_NORMAL.value if step.bucket - case.plateau_since >= _SETTLING_DAYS * per_day else Status.OPEN.value
    )


@inline
def close(case: Any, status: int, bucket: int) -> None:
    """After a silence the long-run level stands, so an ad that comes back still low gets a new incident."""
    if status == Status.NEW_NORMAL.value:
        case.long_run = case.tally.before + math.log(kept_share(case.tally))
    elif status == Status.RECOVERED.value:
        case.recent = case.tally.before
    case.is_open, case.quiet_since = False, bucket + 1
