"""Windows' counts as variable-length integers: seven bits a byte, lowest first, with the sign in the lowest bit."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ctronline.calendar import Integers, Interval
from ctronline.events.records import MAX_COUNT, Records
from ctronline.events.timestamps import EARLIEST, LATEST
from ctronline.numerics.compiling import inline, kernel
from ctronline.numerics.lanes import Bytes
from ctronline.state.stored import CHECKSUM, HEADER, window_bytes
from ctronline.window.counts import MAX_LAG, MOST_UNABSORBED

_MOST_BYTES_A_BUCKET = 52
_HEADER_BYTES = HEADER.itemsize - CHECKSUM.size


def pack_counts(headers: Records, counts: Records, ads: Integers) -> list[bytes]:
    """Each HEADER, which learns its `counts_bytes`, without its checksum, and then its ad's row of `counts`."""
    room = int(headers["size"].sum()) * _MOST_BYTES_A_BUCKET + headers.nbytes
    content, ends = np.empty(room, np.uint8), np.empty(len(ads), np.int64)
    _pack(headers, headers.view(np.uint8).reshape(-1, HEADER.itemsize), counts, ads, content, ends)
    packed = content[: ends.max(initial=0)].tobytes()
    return [packed[start:stop] for start, stop in pairwise([0, *ends.tolist()])]


def unpack_counts(
    windows: Sequence[bytes], headers: Records, counts: Records, ads: Integers, interval: Interval
) -> Integers:
    """Returns the ads whose counts are cut short, out of order or out of range, whatever their checksum says."""
    sizes, sound, length = window_bytes(headers), np.empty(len(ads), bool), 86_400_000 // interval.per_day
    content, starts = np.frombuffer(bytearray().join(windows), np.uint8), np.cumsum(sizes) - sizes + HEADER.itemsize
    _unpack(content, starts, headers, counts, ads, (EARLIEST // length - 24, LATEST // length + 24), sound)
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
def _pack(
    headers: Records, header_bytes: Bytes, counts: Records, ads: Integers, content: Bytes, ends: Integers
) -> None:
    place = 0
    for number, ad in enumerate(ads):
        start = place = place + _HEADER_BYTES
        before = 0
        for total in counts[ad, : headers[number].size]:
            has_more = total.restated != 0 or total.ids != 0 or total.by_hours or total.dry != 0 or total.wet
            place = _write(content, place, total.bucket - before)
            place = _write(content, _write(content, place, total.impressions), total.clicks)
            place = _write(content, place, 2 * total.events + has_more)
            if has_more:
                place = _write(content, _write(content, place, total.restated), 2 * total.ids + total.by_hours)
                place = _write(content, place, 2 * total.dry + total.wet)
            before = total.bucket
        headers[number].counts_bytes, ends[number] = place - start, place
        for back in range(1, _HEADER_BYTES + 1):
            content[start - back] = header_bytes[number, header_bytes.shape[1] - back]


@kernel
def _unpack(
    content: Bytes,
    starts: Integers,
    headers: Records,
    counts: Records,
    ads: Integers,
    bounds: tuple[int, int],
    sound: Any,
) -> None:
    for number, ad in enumerate(ads):
        header, place, bucket, wrong = headers[number], starts[number], 0, False
        end, least = place + header.counts_bytes, max(bounds[0], header.first_unsmoothed - MOST_UNABSORBED)
        for total in counts[ad, : header.size]:
            gap, place = _read(content, place, end)
            total.impressions, place = _read(content, place, end)
            total.clicks, place = _read(content, place, end)
            events, place = _read(content, place, end)
            bucket, restated, ids, dry = bucket + gap, 0, 0, 0
            if events & 1:
                restated, place = _read(content, place, end)
                ids, place = _read(content, place, end)
                dry, place = _read(content, place, end)
            total.bucket, total.events, total.restated = bucket, events >> 1, restated
            total.ids, total.by_hours, total.dry, total.wet = ids >> 1, ids & 1, dry >> 1, dry & 1
            wrong |= not least <= bucket <= bounds[1] or max(abs(total.impressions), abs(total.clicks)) > MAX_COUNT
            least = bucket + 1
        is_window = bucket - counts[ad, 0].bucket <= MAX_LAG + MOST_UNABSORBED and bucket >= header.first_open
        sound[number] = place == end and is_window and not wrong
