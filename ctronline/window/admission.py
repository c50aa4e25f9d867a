"""Whether an event may change its ad's counts."""

from typing import Any

from ctronline.events.records import NO_HOUR, Outcome, Records
from ctronline.numerics.compiling import inline
from ctronline.window.counts import place_of
from ctronline.window.deduplication import MAX_HOURS_COUNT, Memory, is_repeat


@inline
def is_clicks_only(event: Any) -> bool:
    return bool(not event.has_impressions or (event.impressions == 0 and event.clicks > 0))


@inline
def admit(memory: Memory, window: Any, counts: Records, event: Any) -> int:
    """The event's outcome so far."""
    if (event.key or event.stream) and is_repeat(memory, window, event):
        return Outcome.DUPLICATE.value
    if event.bucket <= window.backfilled and _may_be_in_files(window, event):
        return Outcome.BACKFILLED.value
    if event.bucket < window.first_open:
        return Outcome.TOO_LATE.value
    return _admit_hour(window, counts, event) if event.hour != NO_HOUR else Outcome.ACCEPTED.value


@inline
def _may_be_in_files(window: Any, event: Any) -> bool:
    """Clicks that come after a backfill's files were written are late ones, unless their impressions come again too."""
    if event.replace or event.first_sent:
        return False
    if event.received <= window.files_written:
        return True
    if not is_clicks_only(event) and event.bucket > window.resent_through:
        window.resent_through, window.changed = event.bucket, True
    return bool(event.bucket <= window.resent_through)


@inline
def _admit_hour(window: Any, counts: Records, event: Any) -> int:
    if max(event.impressions, event.clicks) > MAX_HOURS_COUNT:
        return Outcome.BAD_COUNT.value
    place = place_of(window, counts, event.bucket)
    has_others = place < window.size and counts[place].bucket == event.bucket and not counts[place].by_hours
    if has_others or event.bucket < window.first_remembered:
        return Outcome.OTHER_PERIOD.value
    return Outcome.ACCEPTED.value
