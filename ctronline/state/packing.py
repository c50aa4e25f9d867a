"""Windows' counts as variable-length integers: seven bits a byte, lowest first, with the sign in the lowest bit."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctronline.calendar import Integers
from ctronline.events.records import Records
from ctronline.numerics.compiling import inline, kernel

_MOST_BYTES_A_BUCKET = 48

Bytes = NDArray[np.uint8]


def pack_counts(counts: Records, ads: Integers, sizes: Integers) -> list[bytes]:
    """`counts` is COUNTS (ads, capacity)."""
    content, ends = np.empty(int(sizes.sum()) * _MOST_BYTES_A_BUCKET, np.uint8), np.empty(len(ads), np.int64)
    _pack(counts, ads, sizes, content, ends)
    packed = content[: ends.max(initial=0)].tobytes()
    return [packed[start:stop] for start, stop in pairwise([0, *ends.tolist()])]


def unpack_counts(packed: Sequence[bytes], counts: Records, ads: Integers, sizes: Integers) -> Integers:
    """Returns the ads whose bytes do not hold so many buckets."""
    ends, sound = np.cumsum(list(map(len, packed)), dtype=np.int64), np.empty(len(ads), bool)
    _unpack(np.frombuffer(bytearray().join(packed), np.uint8), ends, counts, ads, sizes, sound)
    return ads[~sound]


@inline
def _write(content: Bytes, place: int, number: int) -> int:
    rest = np.uint64(np.int64(number) << 1 ^ np.int64(number) >> 63)
    while rest > 127:
        content[place] = rest & np.uint64(127) | np.uint64(128)
        rest, place = rest >> np.uint64(7), place + 1
    content[place] = rest
    return place + 1


@inline
def _read(content: Bytes, place: int, end: int) -> tuple[int, int]:
    """The number, and the place after it, which is past `end` if the bytes ran out."""
    number = shift = 0
    while place < end and shift < 63:
        number |= (np.int64(content[place]) & 127) << shift  # type: ignore[assignment]
        place, shift = place + 1, shift + 7
        if content[place - 1] < 128:
            return number >> 1 ^ -(number & 1), place
    return 0, end + 1


@kernel
def _pack(counts: Records, ads: Integers, sizes: Integers, content: Bytes, ends: Integers) -> None:
    place = 0
    for number, ad in enumerate(ads):
        before = 0
        for total in counts[ad, : sizes[number]]:
            has_more = total.restated != 0 or total.ids != 0 or total.by_hours
            place = _write(content, place, total.bucket - before)
            place = _write(content, _write(content, place, total.impressions), total.clicks)
            place = _write(content, place, 2 * total.events + has_more)
            if has_more:
                place = _write(content, _write(content, place, total.restated), 2 * total.ids + total.by_hours)
            before = total.bucket
        ends[number] = place


@kernel
def _unpack(content: Bytes, ends: Integers, counts: Records, ads: Integers, sizes: Integers, sound: Any) -> None:
    for number, ad in enumerate(ads):
        place, end, bucket = ends[number - 1] if number else 0, ends[number], 0
        for total in counts[ad, : sizes[number]]:
            gap, place = _read(content, place, end)
            total.impressions, place = _read(content, place, end)
            total.clicks, place = _read(content, place, end)
            events, place = _read(content, place, end)
            bucket, restated, ids = bucket + gap, 0, 0
            if events & 1:
                restated, place = _read(content, place, end)
                ids, place = _read(content, place, end)
            total.bucket, total.events, total.restated = bucket, events >> 1, restated
            total.ids, total.by_hours = ids >> 1, ids & 1
        sound[number] = place == end
