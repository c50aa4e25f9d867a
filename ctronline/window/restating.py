"""Events that state totals: a bucket's, or one hour's within a day."""

from typing import Any

import numpy as np

from ctronline.events.records import NO_HOUR, Records
from ctronline.numerics.compiling import inline, subroutine
from ctronline.window.counts import place_of
from ctronline.window.deduplication import Memory, hour_key, keep, recall

_IMPRESSIONS, _CLICKS, _SECOND = 1, 2, 3


@inline
def _key(event: Any, part: int) -> Any:
    return hour_key(np.uint64(event.hour)) | np.uint64(part)


@inline
def _sent(event: Any) -> int:
    return int(event.first_sent or event.received)


@inline
def replaced_counts(memory: Memory, window: Any, total: Any, event: Any) -> tuple[int, int]:
    """The impressions and clicks that the event takes the place of."""
    if not event.replace:
        return 0, 0
    impressions, clicks = total.impressions, total.clicks
    if event.hour != NO_HOUR:
        impressions = max(recall(memory, window, _key(event, _IMPRESSIONS)), 0)
        clicks = max(recall(memory, window, _key(event, _CLICKS)), 0)
    return impressions * event.has_impressions, clicks * event.has_clicks


@subroutine
def note_restatement(memory: Memory, window: Any, total: Any, event: Any) -> None:
    if event.hour == NO_HOUR:
        total.restated = _sent(event)
        return
    if event.has_impressions:
        total.ids += keep(memory, window, _key(event, _IMPRESSIONS), event.bucket, event.impressions)
    if event.has_clicks:
        total.ids += keep(memory, window, _key(event, _CLICKS), event.bucket, event.clicks)
    total.ids += keep(memory, window, _key(event, _SECOND), event.bucket, _sent(event) // 1000)


@inline
def changes_nothing(memory: Memory, window: Any, counts: Records, event: Any) -> bool:
    """Whether its bucket has these totals already, or has been restated since a replayed event first came."""
    if not (event.total_of or event.first_sent):
        return False
    place = place_of(window, counts, event.bucket)
    if place == window.size or counts[place].bucket != event.bucket:
        return False
    total = counts[place]
    if _is_overtaken(memory, window, total, event):
        return True
    if not event.total_of or (event.replace and window.filling and place == window.size - 1):  # This completes it.
        return False
    if not event.replace:
        return bool((total.impressions, total.clicks) == (event.impressions, event.clicks))
    if replaced_counts(memory, window, total, event) != (event.impressions, event.clicks):
        return False
    note_restatement(memory, window, total, event)
    return True


@inline
def _is_overtaken(memory: Memory, window: Any, total: Any, event: Any) -> bool:
    restated = total.restated if event.hour == NO_HOUR else 1000 * recall(memory, window, _key(event, _SECOND))
    return bool(1 < event.first_sent < restated)  # 1 stands for a time that is not known.
