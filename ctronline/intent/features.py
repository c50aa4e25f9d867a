"""A query's features, hashed to slots of a table.

There are four kinds: its terms, its pairs of adjacent terms, its pieces, and its number of terms. Each kind is scaled
to a length of 1, so that a long query is no more extreme than a short one. A piece is a run of whole characters that
takes 3 to 6 bytes: as many Latin letters, or 1 to 2 Chinese characters. Pieces carry what is known of a term over to
its other forms and misspellings. Each Chinese character is a term, since a segmenter would take longer than all the
rest, and the pairs hold most words.

Model files depend on these hashes. A change here needs a new version of the file.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ctronline.events.records import Records
from ctronline.intent.terms import lines_of
from ctronline.numerics.compiling import inline, subroutine

Text = NDArray[np.uint8]  # UTF-8 of `term_lines`.

KINDS = _PIECE, _PAIR, _TERM, _LENGTH = range(4)

_BYTES_READ = 200  # Of one query. The rest only tells its history from another's.
_SHORTEST_PIECE, _LONGEST_PIECE = 3, 6
_MOST_TERMS = 8
_ROOM = 1024  # A power of two, and enough for the features of `_BYTES_READ`.
_SPACE, _LINE_FEED = b" \n"
_SEED = np.uint64(1 << 60)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

_FEATURE = np.dtype([("slot", "u4"), ("value", "f4"), ("place", "u4")])


def as_text(lines: str) -> Text:
    return np.frombuffer(lines.encode(), np.uint8)


def text_of(keys: list[str]) -> Text:
    return as_text(lines_of(keys))


def slots_of(kind: int) -> slice:
    """Half of a table is for pieces, a quarter for pairs, and so on. So each kind can have its own prior."""
    return slice(1 << kind, None, 2 << kind)


def scratch() -> Records:
    return np.empty(_ROOM, _FEATURE)


@inline
def line_end(text: Text, start: int) -> int:
    while text[start] != _LINE_FEED:
        start += 1
    return start


@subroutine
def read_features(text: Text, start: int, end: int, slots: int, features: Records) -> int:
    """Fills `features` for one line, and returns how many there are. `slots` is a power of two."""
    end, count = min(end, start + _BYTES_READ), 0
    if start == end:
        return 0
    count, terms = _with_terms(text, start, end, slots, features, count, _TERM)
    _scale(features, 0, count)
    first, (count, _) = count, _with_terms(text, start, end, slots, features, count, _PAIR)
    _scale(features, first, count)
    first, count = count, _with_pieces(text, start, end, slots, features, count)
    _scale(features, first, count)
    first, count = count, _added(features, count, _LENGTH, _mixed(_SEED, min(terms, _MOST_TERMS)), slots)
    count = _added(features, count, _LENGTH, _mixed(_SEED, 0), slots)  # Every query has this: the intercept.
    _scale(features, first, count)
    return count


@inline
def _with_terms(
    text: Text, start: int, end: int, slots: int, features: Records, count: int, kind: int
) -> tuple[int, int]:
    """Adds the terms, or their pairs. Also returns the number of terms."""
    terms, previous, at = 0, _SEED, start
    while at < end:
        term, first = _mixed(_SEED, text[at]), at
        last = min(at + 3, end) if _starts_chinese(text[at]) else end
        at += 1
        while at < last and text[at] != _SPACE and not _starts_chinese(text[at]):
            term, at = _mixed(term, text[at]), at + 1
        if kind == _TERM or first > start:
            count = _added(features, count, kind, term if kind == _TERM else _mixed(previous, term), slots)
        terms, previous, at = terms + 1, _mixed(_SEED, term), at + int(text[at] == _SPACE)
    return count, terms


@inline
def _with_pieces(text: Text, start: int, end: int, slots: int, features: Records, count: int) -> int:
    """Pieces may include the spaces around a term, but do not cross one."""
    for first in range(start - 1, end):
        if first >= start and _continues_character(text[first]):
            continue
        piece = _mixed(_SEED, text[first] if first >= start else _SPACE)
        for at in range(first + 1, min(first + _LONGEST_PIECE, end + 1)):
            byte = text[at] if at < end else _SPACE
            piece = _mixed(piece, byte)
            if at - first >= _SHORTEST_PIECE - 1 and (at == end or not _continues_character(text[at + 1])):
                count = _added(features, count, _PIECE, piece, slots)
            if byte == _SPACE:
                break
    return count


@inline
def _starts_chinese(byte: int) -> bool:
    return 0xE4 <= byte <= 0xE9


@inline
def _continues_character(byte: int) -> bool:
    return byte & 0xC0 == 0x80


@inline
def _mixed(digest: np.uint64, value: int | np.uint64) -> np.uint64:
    product = (digest ^ np.uint64(value)) * _MULTIPLIER
    return product ^ (product >> np.uint64(32))


@inline
def _added(features: Records, count: int, kind: int, digest: np.uint64, slots: int) -> int:
    """Skips a repeat. `place` is a sparse set's index, which is checked and so needs no clearing."""
    bits = np.int64(digest >> np.uint64(33))
    slot, index = ((2 * bits + 1) << kind) & (slots - 1), features[bits & (_ROOM - 1)]
    if features[index["place"] & (_ROOM - 1)]["slot"] == slot and index["place"] < count:
        return count
    index["place"], features[count]["slot"] = count, slot
    return count + 1


@inline
def _scale(features: Records, first: int, end: int) -> None:
    value = 1 / math.sqrt(end - first)
    for index in range(first, end):
        features[index]["value"] = value
