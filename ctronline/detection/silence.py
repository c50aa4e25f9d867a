"""When an ad counts as silent: within a walk, at the end of a file, and by a worker's clock."""

from datetime import timedelta
from typing import Any

from numba.extending import register_jitable

from ctronline.calendar import Interval
from ctronline.numerics.compiling import inline


@register_jitable  # type: ignore[untyped-decorator]
def _empty_buckets(per_day: int) -> int:
    """So many buckets without impressions are a pause, not a night or a weekend."""
    return 3 if per_day == 1 else 24


@inline
def has_paused(last_bucket: int, step: Any, per_day: int) -> bool:
    """Whether a silence lies between the last bucket with impressions and this step."""
    empty = step.bucket - last_bucket - (1 if step.impressions or not step.complete else 0)
    return bool(empty >= _empty_buckets(per_day))


def silence_after(interval: Interval) -> timedelta:
    """An ad is silent when nothing has come for so long since its last bucket began."""
    return timedelta(days=_empty_buckets(interval.per_day) + 1) / interval.per_day
