"""An ad's precomputed CTR for its newest bucket with evidence and those after, which a reader only has to index.

The bytes are a header, then a little-endian float32 for each bucket, or two of a Beta.
Light to import: serving processes do.
"""

import math
import struct
from collections.abc import Sequence
from typing import Literal, NamedTuple

# The first bucket's start; when a clock change begins to apply, and by how much; the length of a bucket. All seconds.
OUTLOOK_HEADER = struct.Struct("<qqii")
NO_CLOCK_CHANGE = 2**62
BUCKETS = {"day": 15, "hour": 97}
_TELLING_CLICKS = 1.5
BETA_BUCKETS = {"day": 5, "hour": 25}

Beta = tuple[float, float]  # Alpha and beta.
FeedKind = Literal["row", "outlook", "beta"]

_header, _rate = OUTLOOK_HEADER.unpack_from, struct.Struct("<f").unpack_from
_pair = struct.Struct("<ff").unpack_from
_RATES_START = OUTLOOK_HEADER.size


class Feature(NamedTuple):
    ctr: float
    age: int  # How many buckets the requested one lies after the ad's newest with evidence.
    stale: bool  # That is beyond the forecast, and `ctr` is the forecast's last.


_new = tuple.__new__


def look_up(outlook: bytes, at: int) -> Feature:
    """`at` is in epoch seconds. An earlier time than the outlook's start gets its first value."""
    start, shift_from, shift, length = _header(outlook)
    age = (at - start + shift if at >= shift_from else at - start) // length
    place = _RATES_START + 4 * age if age > 0 else _RATES_START
    if place < len(outlook):
        return _new(Feature, (_rate(outlook, place)[0], age, False))
    return _new(Feature, (_rate(outlook, len(outlook) - 4)[0], age, True))


def look_up_betas(stored: Sequence[bytes | None], at: int, unknown: Sequence[Beta]) -> list[Beta]:
    """`unknown` has the answer for each that is None. Most share a header, which is then read once."""
    places: dict[bytes, int] = {}
    found = []
    for betas, otherwise in zip(stored, unknown, strict=True):
        if not betas:
            found.append(otherwise)
            continue
        if (place := places.get(header := betas[:_RATES_START])) is None:
            start, shift_from, shift, length = _header(betas)
            age = (at - start + shift if at >= shift_from else at - start) // length
            place = places[header] = min(_RATES_START + 8 * max(age, 0), len(betas) - 8)
        found.append(_pair(betas, place))
    return found


def group_ctr(betas: bytes | None) -> float:
    """In its next bucket. 0 for a group that has had too few clicks to say."""
    alpha, beta = _pair(betas, _RATES_START + 8) if betas else (0.0, 1.0)
    return alpha / (alpha + beta) if alpha >= _TELLING_CLICKS else 0.0


def combined(ctrs: Sequence[float]) -> float:
    """Of an ad's several groups, such as its campaign and its placement. 0 if none says anything."""
    return math.prod(known) ** (1 / len(known)) if (known := [ctr for ctr in ctrs if ctr]) else 0.0
