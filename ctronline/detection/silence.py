"""When an ad counts as silent: within a walk, at the end of a file, and by a worker's clock.

That allows for its usual pause: the longest run of empty buckets that it has lately come back from, such as a weekend.
"""

from datetime import timedelta
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ctronline.calendar import Interval
from ctronline.numerics.compiling import inline

_LONGEST_USUAL_DAYS = 14
_PERIOD_DAYS = 21  # A pause is remembered for one or two of these.

PAUSES = np.dtype([("period", "<i4"), ("longest", "<i4"), ("longest_before", "<i4")], align=True)


@inline
def note_pause(pauses: Any, empty: int, bucket: int, per_day: int) -> None:
    if bucket - pauses.period >= _PERIOD_DAYS * per_day or bucket < pauses.period:
        pauses.period, pauses.longest, pauses.longest_before = bucket, 0, pauses.longest
    if empty <= _LONGEST_USUAL_DAYS * per_day:
        pauses.longest = max(pauses.longest, empty)


@inline
def usual_pause(pauses: Any) -> int:
    return int(max(pauses.longest, pauses.longest_before))


@register_jitable  # type: ignore[untyped-decorator]
def _empty_buckets(per_day: int, usual: int) -> int:
    """So many buckets without impressions are a silence. An ad that often stops for as long gets that much more."""
    least = 3 if per_day == 1 else 24
    return least if usual < least else usual + least + 1


@inline
def has_paused(monitor: Any, step: Any, per_day: int) -> bool:
    """Whether a silence lies between the last bucket with impressions and this step."""
    empty = step.bucket - monitor.bucket - (1 if step.impressions or not step.complete else 0)
    return bool(empty >= _empty_buckets(per_day, usual_pause(monitor.pauses)))


def silence_after(interval: Interval, usual: int = 0) -> timedelta:
    """An ad with this usual pause is silent when nothing has come for so long since its last bucket began."""
    return timedelta(days=_empty_buckets(interval.per_day, usual) + 1) / interval.per_day
