"""What is normal for an ad, which is slower to believe than the engine. Falls and rises are measured against it."""

import math
from typing import Any

import numpy as np

from ctronline.detection.detector import Sight
from ctronline.detection.episodes import FEWEST_CLICKS
from ctronline.numerics.compiling import inline
from ctronline.numerics.limits import to_rate

WARM_UP = 7  # Buckets. Until then the ad's noise is not known.
MARGIN = 0.1  # In logits: how far from its recent level an ad's baseline is believed.
_LONG_RUN_DAYS, _RECENT_DAYS = 60.0, 4.0
_COUNTED_DAYS = 30.0
_SCATTER_BUCKETS = 40
_RAISED, _RAISED_DAYS = 0.3, 14.0  # A level so far above the recent one becomes normal only after so long.

LEVELS = np.dtype(
    [
        ("long_run", "<f4"),  # A slow average of the trend, and its weight.
        ("long_run_weight", "<f4"),
        ("recent", "<f4"),  # A quicker one.
        ("raised_days", "<f4"),  # How long the baseline has been far above that, as in a promotion.
        (
            "scatter",
            "<f4",
        ),  # The variance of its forecasts' errors in logs, beyond chance, whatever the engine calls it.
        ("first", "<i4"),  # Its first bucket, and the first in which its calendar was known.
        ("known_since", "<i4"),
        ("is_known", "?"),
        ("clicks", "<f4"),  # All that the ad has had.
        ("recent_impressions", "<f4"),  # These two fade. The feed of an ad with few clicks is made from them.
        ("recent_clicks", "<f4"),
        ("offset", "<f4"),  # The last bucket's.
    ],
    align=True,
)


@inline
def count_recent(levels: Any, step: Any, days: float) -> None:
    kept = 1 / (1 + max(days, 0.0) / _COUNTED_DAYS)
    kept = kept if levels.recent_clicks else 1.0  # Without a click, nothing suggests that the CTR has moved.
    levels.recent_impressions = kept * levels.recent_impressions + step.impressions
    levels.recent_clicks = kept * levels.recent_clicks + min(step.clicks, step.impressions)


@inline
def ceiling(monitor: Any) -> float:
    """No more than this is due, so coming down from a spike or a promotion loses no clicks."""
    levels = monitor.levels
    return levels.recent + (0.0 if levels.raised_days else MARGIN) if monitor.observed >= WARM_UP else math.inf


@inline
def follow(sight: Sight, is_falling: bool) -> None:
    """Take in a complete bucket. While a drop is open, the long-run level stands."""
    levels, baseline, observed = sight.monitor.levels, sight.baseline, sight.monitor.observed
    levels.offset = baseline.offset
    levels.long_run += baseline.carried
    levels.recent += baseline.carried
    above = baseline.mean - levels.recent
    _note_scatter(levels, sight)
    if not levels.is_known:
        levels.known_since = sight.step.bucket
        levels.is_known = _has_shown_itself(sight)
    is_raised = levels.is_known and above > (_RAISED / 2 if levels.raised_days else _RAISED)
    levels.raised_days = levels.raised_days + sight.days if is_raised and not is_falling else 0.0
    if observed <= 2 or levels.raised_days >= _RAISED_DAYS:
        levels.recent, levels.raised_days = baseline.mean, 0.0
    elif not levels.is_known:
        levels.recent += above * 2 / observed
    elif not levels.raised_days:
        levels.recent += max(sight.days / _RECENT_DAYS, 2 / observed) * max(-1.0, min(above, _RAISED / 2))
    if not is_falling:
        kept, weight = 1 / (1 + sight.days / _LONG_RUN_DAYS), sight.days / (baseline.trend_variance + 0.01)
        levels.long_run_weight = kept * levels.long_run_weight * (levels.clicks >= FEWEST_CLICKS) + weight
        levels.long_run += (
            weight / levels.long_run_weight * (min(baseline.trend, levels.recent + MARGIN) - levels.long_run)
        )


@inline
def _has_shown_itself(sight: Sight) -> bool:
    """Until each hour of the day has come twice, a fall may be only the ad's night."""
    observed, age = sight.monitor.observed, sight.step.bucket - sight.monitor.levels.first
    return bool(observed >= WARM_UP - 2 and age >= 2 * sight.per_day)


@inline
def _note_scatter(levels: Any, sight: Sight) -> None:
    step, baseline = sight.step, sight.baseline
    due = step.impressions * to_rate(baseline.mean + baseline.offset) + 0.5
    excess = math.log((step.clicks + 0.5) / due) ** 2 - 1 / due
    most = 6 * (max(levels.scatter, baseline.noise) + 1 / due)  # One outlier makes no ad noisy.
    gain = max(1 / sight.monitor.observed, 1 / _SCATTER_BUCKETS) * due / (due + 10)
    levels.scatter += gain * (min(excess, most) - levels.scatter)
