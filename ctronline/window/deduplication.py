"""The ids of an ad's recent events, by which a producer's repeats are dropped."""

from typing import Any, NamedTuple

import numpy as np

from ctronline.events.records import Records
from ctronline.numerics.compiling import inline

DEFAULT_REMEMBERED = 10_000

# An event repeats one whose key is the same and whose sequence is no lower. `bucket` says when that can be forgotten.
SEEN = np.dtype([("key", "<u8"), ("bucket", "<i4"), ("sequence", "<u4")], align=True)


class Memory(NamedTuple):
    """All ads' SEEN records, oldest first. A window's `seen_start` and `seen_size` point into it."""

    before: Records
    after: Records
    limit: int  # For each ad.


@inline
def begin(memory: Memory, window: Any, start: int) -> None:
    """Move an ad's records to `after[start:]`, where they can grow."""
    for index in range(window.seen_size):
        memory.after[start + index] = memory.before[window.seen_start + index]
    window.seen_start = start


@inline
def _key(event: Any) -> Any:
    """An impression and its click often share an id, and are not repeats of each other."""
    return event.key | np.uint64(0 if event.sequence else event.has_impressions + 2 * event.has_clicks)


@inline
def find(memory: Memory, window: Any, event: Any) -> int:
    """Where the event's id is remembered, or -1."""
    key, stop = _key(event), window.seen_start + window.seen_size
    for place in range(stop - 1, max(window.seen_start, stop - memory.limit) - 1, -1):
        if memory.after[place].key == key and memory.after[place].bucket >= window.first_open:
            return place
    return -1


@inline
def remember(memory: Memory, window: Any, event: Any, place: int) -> None:
    if place < 0:
        place = window.seen_start + window.seen_size
        window.seen_size += 1
        memory.after[place].key, memory.after[place].bucket = _key(event), event.bucket
    seen = memory.after[place]
    seen.bucket, seen.sequence = max(seen.bucket, event.bucket), event.sequence


@inline
def forget_old(memory: Memory, window: Any) -> None:
    """From the front only, so that what `find` sees does not depend on when this runs."""
    while window.seen_size > memory.limit or (
        window.seen_size and memory.after[window.seen_start].bucket < window.first_open
    ):
        window.seen_start += 1
        window.seen_size -= 1
