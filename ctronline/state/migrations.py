"""Bringing an ad's bytes from each earlier format to the next. The codec then reads only the current one."""

from collections.abc import Callable

import numpy as np

from ctronline.engines.base import Engine
from ctronline.events.timestamps import LATEST
from ctronline.state.packing import pack_counts
from ctronline.state.stored import (
    CHECKSUM,
    COUNTS_1,
    HEADER,
    HEADER_1,
    StoredState,
    is_intact,
    read_headers,
    sealed,
    window_bytes,
)
from ctronline.window.counts import COUNTS, NO_BUCKET
from ctronline.window.deduplication import SEEN

_VERSION = slice(HEADER.fields["version"][1], HEADER.fields["engine"][1])  # type: ignore[index]


def version_of(state: StoredState) -> int:
    return int.from_bytes(state.window[_VERSION], "little")


def upgraded(state: StoredState, engine: Engine) -> StoredState:
    """A state that is damaged, or another engine's, stays as it is, for the codec to refuse."""
    while (step := _STEPS.get(version_of(state))) and (newer := step(state, engine)):
        state = newer
    return state


def _from_1(state: StoredState, engine: Engine) -> StoredState | None:
    """Counts are packed, and know how many ids they have."""
    (old,) = headers = read_headers([state.window], HEADER_1)
    if not (
        is_intact(old, state) and old["size"] > 0 <= old["seen_size"] and window_bytes(headers) == len(state.window)
    ):
        return None
    old_counts = np.frombuffer(state.window, COUNTS_1, old["size"], HEADER_1.itemsize)
    rest = state.window[HEADER_1.itemsize + old_counts.nbytes :]
    counts, seen = np.zeros((1, len(old_counts)), COUNTS), np.frombuffer(rest, SEEN, old["seen_size"])
    counts[list(COUNTS_1.names or ())] = old_counts
    buckets = np.sort(seen["bucket"][seen["value"] == 0])
    counts["ids"] = np.searchsorted(buckets, counts["bucket"], "right") - np.searchsorted(buckets, counts["bucket"])
    (packed,) = pack_counts(counts, np.zeros(1, np.int64), np.array([len(old_counts)]))

    header = np.zeros(1, HEADER)
    header[list(HEADER_1.names or ())] = headers
    header["version"], header["counts_bytes"], header["first_remembered"] = 2, len(packed), NO_BUCKET
    header["files_written"], header["resent_through"] = LATEST, NO_BUCKET  # Any click may be in a backfill's files.
    return StoredState(sealed(header.tobytes()[CHECKSUM.size :] + packed + rest), state.cloud)


_STEPS: dict[int, Callable[[StoredState, Engine], StoredState | None]] = {1: _from_1}
