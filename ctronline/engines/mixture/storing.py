"""A cloud's bytes. An hourly one keeps the covariances of its calendar effects to three bytes each.

The step itself rounds them so, and storing therefore changes nothing: results do not depend on when a cloud was stored.
"""

import numpy as np
from numpy.typing import NDArray

from ctronline.engines.mixture.cloud import MEAN
from ctronline.engines.mixture.design import CALENDAR, HOURLY_STATES
from ctronline.numerics.compiling import inline, kernel
from ctronline.numerics.lanes import WIDTH, Floats, Lanes


@inline
def as_stored(covariance: Lanes, state: int, states: int) -> Lanes:
    """Round an entry in the row of `state`. Veltkamp's splitting leaves 16 significant bits."""
    if states != HOURLY_STATES or state < CALENDAR:
        return covariance
    scaled = 257 * covariance
    return scaled - (scaled - covariance)


def short_values(states: int) -> range:
    """Where a cloud's values of three bytes are."""
    if states != HOURLY_STATES:
        return range(0)
    return range(*(WIDTH * (MEAN + states + row * (row + 1) // 2) for row in (CALENDAR, states)))


def pack(cloud: Floats, short: range) -> bytes:
    """All other values, then the upper two bytes of each short one, then their third."""
    if not short:
        return cloud.tobytes()
    planes = np.empty(3 * len(short), np.uint8)
    _split(
        cloud[short.start : short.stop].view(np.uint32),
        planes[: 2 * len(short)].view(np.uint16),
        planes[2 * len(short) :],
    )
    return b"".join((cloud[: short.start].data, cloud[short.stop :].data, planes.data))


def unpack(stored: memoryview, short: range) -> Floats:
    whole = np.frombuffer(stored, np.float32, (len(stored) - 3 * len(short)) // 4)
    if not short:
        return whole
    cloud = np.empty(len(whole) + len(short), np.float32)
    cloud[: short.start], cloud[short.stop :] = whole[: short.start], whole[short.start :]
    upper, third = (
        np.frombuffer(stored, np.uint16, len(short), whole.nbytes),
        np.frombuffer(stored[-len(short) :], np.uint8),
    )
    _join(cloud[short.start : short.stop].view(np.uint32), upper, third)
    return cloud


@kernel
def _split(bits: NDArray[np.uint32], upper: NDArray[np.uint16], third: NDArray[np.uint8]) -> None:
    for place in range(len(bits)):
        upper[place], third[place] = bits[place] >> 16, bits[place] >> 8


@kernel
def _join(bits: NDArray[np.uint32], upper: NDArray[np.uint16], third: NDArray[np.uint8]) -> None:
    for place in range(len(bits)):
        bits[place] = np.uint32(upper[place]) << 16 | np.uint32(third[place]) << 8
