"""A file's events, whatever their order there: ad by ad, or oldest first."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.errors import InputError
from ctronline.events import EVENT, Outcome
from ctronline.frames import read_events
from ctrstream.files.problems import Problems
from ctrstream.files.reading import read_chunks
from ctrstream.files.sorting import SortedRuns
from ctrstream.pipeline import Batch
from ctrstream.settings import Settings

_BATCH_EVENTS, _BATCH_ADS = 200_000, 4096
_LOCATED = np.dtype([("event", EVENT), ("line", "i8")])


@dataclass(kw_only=True)
class FileBatch(Batch):
    lines: NDArray[np.int64]  # (events,)


class FileSource:
    """Reads the whole file first, spilling to the temporary folder if it is large. `problems` has its bad rows."""

    def __init__(
        self, path: Path, settings: Settings, calendar_names: Sequence[str], order: Literal["ad", "time"] = "ad"
    ) -> None:
        self.path, self.problems, self.size = path, Problems(), 0
        self._order, self._runs = order, SortedRuns(_LOCATED)
        ad_numbers: dict[str, int] = {}
        for chunk in read_chunks(path, settings):
            try:
                ad_ids, events = read_events(chunk.frame, calendar_names, replace=settings.mode == "replace")
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            events["outcome"][list(chunk.faults)] = Outcome.MALFORMED
            self.problems.note(path, events, chunk.lines, chunk.faults)
            numbers = [ad_numbers.setdefault(ad_id, len(ad_numbers)) for ad_id in ad_ids.to_list()]
            events["ad"], events["received"] = np.array(numbers, np.int32)[events["ad"]], time.time() * 1000
            located = np.empty(len(events), _LOCATED)
            located["event"], located["line"] = events, chunk.lines
            located = located.compress(events["outcome"] == Outcome.ACCEPTED)
            self._runs.add(located, located["event"][order] // (1 if order == "ad" else 60_000))
            self.size += len(located)
        self.ad_ids = pl.Series(list(ad_numbers), dtype=pl.String)

    def batches(self) -> Iterator[FileBatch]:
        """In the order "ad", each holds whole ads and finishes them. Either way, an ad's events are oldest first."""
        for located in self._runs.groups(_BATCH_EVENTS, _BATCH_ADS):
            events = located["event"]
            order = np.lexsort((events["time"], events["ad"]) if self._order == "ad" else (events["time"],))
            located = located.take(order)
            events = np.ascontiguousarray(located["event"])
            ads, events["ad"] = np.unique(events["ad"], return_inverse=True)
            batch = FileBatch(ad_ids=self.ad_ids[ads], events=events, lines=located["line"], finish=self._order == "ad")
            yield batch
            self.problems.note(self.path, batch.events, batch.lines)  # Those that the consumer rejected.
        self._runs.close()

    def require_some(self, used: int) -> None:
        if not used:
            raise InputError(
                "\n".join([f"{self.path} has no usable events.", *(self.problems.describe() if self.problems else [])])
            )
