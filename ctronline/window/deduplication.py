"""What an ad remembers of its events, so that a repeat is dropped. Each memory is a SEEN record, found by its key.

| Key made from | Lowest two bits | `value` |
|---|---|---|
| An id that many events share | 0 | The highest sequence so far |
| An event's own id | Its kinds of count | For a restatement, a digest of what it said. Otherwise 0 |
| An hour, where buckets are days | 1, 2, 3 | Its impressions, its clicks, and the second at which they came |
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from ctronline.events.records import NO_HOUR, Outcome, Records
from ctronline.numerics.compiling import inline, subroutine
from ctronline.window.counts import place_of

DEFAULT_REMEMBERED = 2_000_000
MAX_HOURS_COUNT = 2**32 - 1

SEEN = np.dtype([("key", "<u8"), ("bucket", "<i4"), ("value", "<u4")], align=True)

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_KINDS = np.uint64(3)
_EMPTY = -1


class Memory(NamedTuple):
    """The SEEN records at hand. A window's `seen_start` and `seen_size` point into `before`, and then into `after`."""

    before: Records
    after: Records
    table: NDArray[np.int32]  # Scratch: one ad's places in `after`, by open addressing.
    limit: int  # A bucket's ids are forgotten when later buckets have so many.


def make_memory(before: Records, events: Records, limit: int) -> Memory:
    added = np.count_nonzero(events["key"]) + np.count_nonzero(events["stream"])
    room = len(before) + added + 3 * np.count_nonzero(events["hour"] != NO_HOUR)
    return Memory(before, np.empty(room, SEEN), np.empty(4 * room + 4, np.int32), limit)


def keys_wanted(events: Records) -> tuple[Records, Records]:
    """The ads and keys, apart from their lowest two bits, that these events will look up."""
    hourly = np.where(events["hour"] == NO_HOUR, 0, hour_key(events["hour"].astype(np.uint64)))
    keys = np.stack([events["key"], events["stream"], hourly]) * (events["outcome"] == Outcome.ACCEPTED)
    return events["ad"][keys.nonzero()[1]], keys[keys != 0]


@register_jitable  # type: ignore[untyped-decorator]
def hour_key(hour: Any) -> Any:
    return (hour + _SCRAMBLE) * _SCRAMBLE & ~_KINDS


@inline
def records_needed(event: Any) -> int:
    return int(event.key != 0) + int(event.stream != 0) + 3 * (event.hour != NO_HOUR)


@inline
def begin(memory: Memory, window: Any, start: int, coming: int) -> Memory:
    """Move an ad's records to `after[start:]`, where `coming` more fit. Returns the memory with the ad's own table."""
    size = 2
    while coming and size < 2 * (window.seen_size + coming):
        size *= 2
    own = Memory(memory.before, memory.after, memory.table[:size], memory.limit)
    own.table[:] = _EMPTY
    for index in range(window.seen_size):
        own.after[start + index] = own.before[window.seen_start + index]
        if coming:
            own.table[_slot(own, own.after[start + index].key)] = start + index
    window.seen_start = start
    return own


@inline
def _slot(memory: Memory, key: Any) -> int:
    """Where the key is in the table, or belongs."""
    mask = len(memory.table) - 1
    slot = np.int64(key * _SCRAMBLE >> np.uint64(32)) & mask
    while memory.table[slot] != _EMPTY and memory.after[memory.table[slot]].key != key:
        slot = (slot + 1) & mask
    return int(slot)


@inline
def _is_current(window: Any, seen: Any) -> bool:
    """A sequence takes one record however long it is, so it is never forgotten to make room."""
    return bool(seen.bucket >= window.first_open and (seen.bucket >= window.first_remembered or not seen.key & _KINDS))


@inline
def recall(memory: Memory, window: Any, key: Any) -> int:
    """The value under a key, or -1."""
    place = memory.table[_slot(memory, key)]
    return np.int64(memory.after[place].value) if place != _EMPTY and _is_current(window, memory.after[place]) else -1  # type: ignore[return-value]


@subroutine
def keep(memory: Memory, window: Any, key: Any, bucket: int, value: int) -> bool:
    """Returns whether the key is new."""
    slot = _slot(memory, key)
    is_new = memory.table[slot] == _EMPTY or not _is_current(window, memory.after[memory.table[slot]])
    if memory.table[slot] == _EMPTY:
        memory.table[slot] = window.seen_start + window.seen_size
        window.seen_size += 1
    seen = memory.after[memory.table[slot]]
    seen.key, seen.bucket, seen.value = key, bucket if is_new else max(seen.bucket, bucket), value
    return bool(is_new)


@inline
def _own_key(event: Any) -> Any:
    """An impression and its click often share an id, and are not repeats of each other."""
    return event.key | np.uint64(event.has_impressions + 2 * event.has_clicks)


@inline
def _statement(event: Any) -> int:
    """A digest of what a restatement says. Never 0."""
    mixed = (np.uint64(event.impressions) * _SCRAMBLE ^ np.uint64(event.clicks)) * _SCRAMBLE ^ np.uint64(event.bucket)
    return int(np.int64(mixed * _SCRAMBLE >> np.uint64(32)) | 1)


@subroutine
def is_repeat(memory: Memory, window: Any, event: Any) -> bool:
    restates_total = event.replace and event.total_of and event.bucket >= window.first_open  # The last one wins.
    if event.stream and not restates_total and event.sequence <= recall(memory, window, event.stream):
        return True
    said = recall(memory, window, _own_key(event)) if event.key else -1
    return bool(said == _statement(event) if event.replace else said >= 0)


@subroutine
def remember(memory: Memory, window: Any, counts: Records, event: Any) -> None:
    """The event's bucket must be among `counts`."""
    if event.stream:
        highest = max(event.sequence, recall(memory, window, event.stream))
        keep(memory, window, event.stream, event.bucket, highest)
    if event.key and event.bucket < window.first_remembered:
        window.forgotten += 1
    elif event.key and keep(memory, window, _own_key(event), event.bucket, _statement(event) if event.replace else 0):
        counts[place_of(window, counts, event.bucket)].ids += 1
        _make_room(window, counts, memory.limit)


@inline
def _make_room(window: Any, counts: Records, limit: int) -> None:
    """Whole buckets go, oldest first. If ids went singly, a resend would push out those that it is about to meet."""
    later = 0
    for place in range(window.size - 1, -1, -1):
        total = counts[place]
        if total.bucket < window.first_open:
            break
        if later >= limit and total.ids:
            window.forgotten += total.ids
            window.first_remembered, total.ids = max(window.first_remembered, total.bucket + 1), 0
        later += total.ids


@inline
def drop_forgotten(memory: Memory, window: Any) -> None:
    """`recall` already overlooks these, so when this runs changes no outcome."""
    kept = window.seen_start
    for place in range(window.seen_start, window.seen_start + window.seen_size):
        if _is_current(window, memory.after[place]):
            memory.after[kept] = memory.after[place]
            kept += 1
    window.seen_size = kept - window.seen_start
