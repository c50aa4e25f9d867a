"""An ad's precomputed CTR for its newest complete bucket and those after, which a reader only has to index.

The bytes are a header, then one little-endian float32 for each bucket. Light to import: serving processes do.
"""

import struct
from typing import NamedTuple

# The first bucket's start; when a clock change begins to apply, and by how much; the length of a bucket. All seconds.
OUTLOOK_HEADER = struct.Struct("<qqii")
NO_CLOCK_CHANGE = 2**62
BUCKETS = {"day": 15, "hour": 97}

_header, _rate = OUTLOOK_HEADER.unpack_from, struct.Struct("<f").unpack_from
_RATES_START = OUTLOOK_HEADER.size


class Feature(NamedTuple):
    ctr: float
    age: int  # How many buckets the requested one lies after the ad's newest complete one.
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
