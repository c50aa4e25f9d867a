"""A running account of clicks seen against clicks due, from some onset on."""

import math
from typing import Any

import numpy as np

from ctronline.numerics.compiling import inline
from ctronline.numerics.limits import to_rate

_MEMORY_DAYS = 4.0  # The account describes the present, not the whole time since the onset.
_LEAST_DUE = 20.0  # But it forgets nothing while it knows no more than so many clicks tell.

TALLY = np.dtype(
    [
        ("onset", "<i4"),
        ("before", "<f4"),  # The logit that the clicks are due at, without the calendar.
        ("before_variance", "<f4"),
        ("seen", "<f4"),  # Clicks, weighted so that a busy bucket counts no more than its own noise allows.
        ("due", "<f4"),
        ("lost", "<f4"),  # Unweighted, and never forgotten.
    ],
    align=True,
)


@inline
def start_tally(tally: Any, onset: int, before: float, variance: float) -> None:
    tally.onset, tally.before, tally.before_variance = onset, before, variance
    tally.seen = tally.due = tally.lost = 0.0


@inline
def copy_tally(source: Any, target: Any) -> None:
    start_tally(target, source.onset, source.before, source.before_variance)
    target.seen, target.due, target.lost = source.seen, source.due, source.lost


@inline
def clicks_due(tally: Any, step: Any, baseline: Any) -> tuple[float, float]:
    """In this bucket had there been no fall, and the weight of each: one over the dispersion."""
    due = step.impressions * to_rate(tally.before + baseline.offset + baseline.noise / 2)
    return due, 1 / (1 + due * (baseline.noise + baseline.offset_variance))


@inline
def count(tally: Any, step: Any, baseline: Any, days: float) -> None:
    """Add a bucket that comes `days` after the last."""
    due, weight = clicks_due(tally, step, baseline)
    clicks, kept = min(step.clicks, step.impressions), 1 / (1 + days / _MEMORY_DAYS)
    if kept * tally.due < _LEAST_DUE:
        kept = _LEAST_DUE / max(tally.due, _LEAST_DUE)
    tally.seen, tally.due = kept * tally.seen + weight * clicks, kept * tally.due + weight * due
    tally.lost += due - clicks


@inline
def kept_share(tally: Any) -> float:
    """CTR now over CTR before."""
    return float(tally.seen / max(tally.due, 1e-9))


@inline
def kept_limit(tally: Any, z: float) -> float:
    """That share's quantile at normal score z: a Poisson count's, widened by the doubt about `before`."""
    root = max(math.sqrt(tally.seen + 0.375) + z / 2, 0.0)
    by_chance = (root * root if tally.seen or z > 0 else 0.0) / max(tally.due, 1e-9) - kept_share(tally)
    by_baseline = kept_share(tally) * math.expm1(z * math.sqrt(tally.before_variance))
    return max(kept_share(tally) + math.copysign(math.sqrt(by_chance**2 + by_baseline**2), z), 0.0)
