"""Random numbers that are a function of the ad, the bucket and their purpose, so that every replay draws the same."""

import numpy as np

from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.lane_math import log
from ctronline.numerics.lanes import WIDTH, Floats, absolute, as_rows, multiply_add, sqrt

_U32, _U64 = np.uint32, np.uint64


@inline
def stream(seed: int, bucket: int, purpose: int) -> np.uint64:
    """SplitMix64's finaliser."""
    key = _U64(seed) + _U64(bucket * 16 + purpose) * _U64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> _U64(30))) * _U64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> _U64(27))) * _U64(0x94D049BB133111EB)
    return key ^ (key >> _U64(31))


@inline
def uniform(key: np.uint64, index: int) -> float:
    """Strictly between 0 and 1, and never a half. Two rounds of MurmurHash3's mixing, each keyed."""
    bits = _U32(_U32(index) + _U32(key))
    bits = _U32(_U32(bits ^ (bits >> _U32(16))) * _U32(0x85EBCA6B))
    bits = _U32(_U32(bits ^ (bits >> _U32(13)) ^ _U32(key >> _U64(32))) * _U32(0xC2B2AE35))
    bits = _U32(_U32(bits ^ (bits >> _U32(16))) * _U32(0x85EBCA6B))
    return (np.float32(np.int32(bits >> _U32(9))) + np.float32(0.5)) * np.float32(2.0**-23)  # type: ignore[return-value]


@subroutine
def draw_normals(draws: Floats, key: np.uint64, deviation: float) -> None:
    """By the inverse distribution function of Odeh and Evans (1974)."""
    for index in range(len(draws)):
        draws[index] = uniform(key, index)
    rows = as_rows(draws)
    for block in range(len(draws) // WIDTH):
        offset = rows[block] - 0.5
        y = sqrt(-2 * log(0.5 - absolute(offset)))
        above = multiply_add(
            y,
            multiply_add(y, multiply_add(y, multiply_add(y, 4.53642210e-5, 0.0204231210), 0.342242089), 1),
            0.322232431,
        )
        below = multiply_add(
            y,
            multiply_add(y, multiply_add(y, multiply_add(y, 0.00385607006, 0.103537753), 0.531103462), 0.588581570),
            0.0993484626,
        )
        rows[block] = (y * below - above) * offset * deviation / (below * absolute(offset))
