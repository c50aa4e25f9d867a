"""Ordering more records than fit in memory."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctronline.surface import Records

_BYTES_IN_MEMORY = 256 << 20


class _Run(NamedTuple):
    place: int  # In the spool.
    keys: NDArray[np.int64]  # Distinct and ascending.
    starts: NDArray[np.int64]  # Each key's first record, then the number of records.


class SortedRuns:
    """Records are added in chunks, and read back grouped by ranges of an integer key."""

    def __init__(self, dtype: np.dtype[np.void]) -> None:
        self._dtype, self._runs = dtype, list[_Run]()
        self._spool = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115

    def add(self, records: Records, keys: NDArray[np.int64]) -> None:
        order = np.argsort(keys, kind="stable")
        distinct, counts = np.unique(keys, return_counts=True)
        self._runs.append(_Run(self._spool.seek(0, 2), distinct, np.concatenate([[0], np.cumsum(counts)])))
        self._spool.write(records.take(order).view(np.uint8).data)

    def groups(self, records: int, most_keys: int) -> Iterator[Records]:
        """About `records` at a time, lowest keys first. Those of one key stay together, in the order they came."""
        if not self._runs:
            return
        keys, places = np.unique(np.concatenate([run.keys for run in self._runs]), return_inverse=True)
        ends = np.cumsum(np.bincount(places, np.concatenate([np.diff(run.starts) for run in self._runs])))
        first = 0
        while first < len(keys):
            fitting = int(np.searchsorted(ends, (ends[first - 1] if first else 0) + records, side="right"))
            stop = min(max(fitting, first + 1), first + most_keys)
            joined = bytearray().join(self._read(run, keys[first], keys[stop - 1]) for run in self._runs)
            yield np.frombuffer(joined, self._dtype)
            first = stop

    def close(self) -> None:
        self._spool.close()

    def _read(self, run: _Run, lowest: int, highest: int) -> bytes:
        start, stop = run.starts[np.searchsorted(run.keys, [lowest, highest + 1])].tolist()
        self._spool.seek(run.place + start * self._dtype.itemsize)
        return self._spool.read((stop - start) * self._dtype.itemsize)
