"""Files' events, whatever their order there: ad by ad, or oldest first."""

import hashlib
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import polars as pl

from ctronline.errors import InputError
from ctronline.surface import EVENT, NO_LABELS, Outcome, Records
from ctrstream.factory import calendar_names, make_calendars
from ctrstream.files.problems import Problems
from ctrstream.files.reading import read_chunks
from ctrstream.files.sorting import SortedRuns
from ctrstream.files.tables import Chunk
from ctrstream.pipeline import Batch
from ctrstream.settings import Settings
from ctrstream.sources.periods import Periods
from ctrstream.wire.mapping import read_mapped

_BATCH_EVENTS = 200_000
PLACE = np.dtype([("line", "u4"), ("file", "u4"), ("segment", "u4")])
_OPAQUE_EVENT = np.dtype((np.void, EVENT.itemsize))  # Copied whole, not field by field.
_LOCATED = np.dtype([("event", _OPAQUE_EVENT), ("place", PLACE), ("event_id", "i8")])

Item = TypeVar("Item")


@dataclass(kw_only=True)
class FileBatch(Batch):
    places: Records  # (events,): each one's line, the index of its file, and its segment.
    event_ids: pl.Series | None = None  # (events,), in the order "time" and if the files have any.


class FileSource:
    """Reads everything first, spilling to the temporary folder if it is much. `problems` has the unusable rows."""

    def __init__(self, paths: Sequence[Path], settings: Settings, order: Literal["ad", "time"] = "ad") -> None:
        self.paths, self.problems, self.periods = paths, Problems(), Periods(list(make_calendars(settings).values()))
        self._taken, self._has_hours = dict[str, None](), False
        self.size = 0  # Usable events.
        self.end = 0  # The time of the last one that is not in the future.
        self._settings, self._order, self._runs = settings, order, SortedRuns(_LOCATED)
        self._ad_numbers: dict[str, int] = {}
        self._labels: list[dict[str, str]] = []
        self._event_ids = pl.Series([None], dtype=pl.String)
        for number, path in enumerate(paths):
            for chunk in _one_ahead(read_chunks(path, settings)):
                self._add(number, chunk)
        self.ad_ids = pl.Series(list(self._ad_numbers), dtype=pl.String)
        self.require_some(self.size)

    def batches(self, most_ads: int = 4096) -> Iterator[FileBatch]:
        """In the order "ad", each holds whole ads. Either way, an ad's events are oldest first.

        In the order "time", which is for publishing, rows of whole periods become totals unless the mode is 'add'.
        """
        prepared = map(self._prepare, self._runs.groups(_BATCH_EVENTS, most_ads))
        with closing(self._runs), closing(_one_ahead(prepared)) as batches:
            for batch in batches:
                yield batch
                for number, path in enumerate(self.paths):  # Those that the caller rejected.
                    chosen = batch.places["file"] == number if len(self.paths) > 1 else slice(None)
                    self.problems.note(path, batch.events[chosen], batch.places["line"][chosen])

    def notes(self) -> list[str]:
        """How the files were read."""
        hint = ["The file has hours, which were added up into days. --interval hour keeps them."]
        return [f"Took {each}." for each in self._taken if each] + hint * (
            self._has_hours and self._settings.interval == "day"
        )

    def require_some(self, used: int) -> None:
        if not used:
            reasons = self.problems.describe() if self.problems else []
            raise InputError("\n".join([f"There are no usable events in {', '.join(map(str, self.paths))}.", *reasons]))

    def _prepare(self, unsorted: Records) -> FileBatch:
        events, by_ad = unsorted["event"].view(EVENT), self._order == "ad"
        located = unsorted.take(np.lexsort((events["time"], events["ad"]) if by_ad else (events["time"],)))
        events = located["event"].copy().view(EVENT)
        ads, events["ad"] = np.unique(events["ad"], return_inverse=True)
        if self._settings.mode == "replace":
            self.periods.keep_last(events, located["place"])
        elif self._settings.mode == "auto" and not by_ad:
            self.periods.add_up(events)
        batch = FileBatch(ad_ids=self.ad_ids[ads], events=events, labels=self._labels, places=located["place"])
        if len(self._event_ids) > 1:
            batch.event_ids = self._event_ids[np.ascontiguousarray(located["event_id"])]
        return batch

    def _add(self, number: int, chunk: Chunk) -> None:
        path, now = self.paths[number], time.time() * 1000
        try:
            ad_ids, events, labels = read_mapped(
                chunk.frame, self._settings, calendar_names(self._settings), chunk.faults
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        self.problems.note(path, events, chunk.lines, chunk.faults)
        numbers = [self._ad_numbers.setdefault(ad_id, len(self._ad_numbers)) for ad_id in ad_ids.to_list()]
        events["ad"], events["received"] = np.array(numbers, np.int32)[events["ad"]], now
        events["labels"][events["labels"] != NO_LABELS] += len(self._labels)
        self._labels += labels

        located = np.zeros(len(events), _LOCATED)
        located["event"] = events.view(_OPAQUE_EVENT)
        located["place"]["line"], located["place"]["file"] = chunk.lines, number
        located["place"]["segment"] = chunk.segments
        if self._order == "time" or self._settings.mode == "replace":
            self.periods.see(chunk, events)
        if self._order == "time" and "event_id" in chunk.frame.columns and (events["key"] | events["stream"]).any():
            located["event_id"] = len(self._event_ids) + np.arange(len(events))
            self._event_ids.append(chunk.frame["event_id"].cast(pl.String))
        if not (accepted := events["outcome"] == Outcome.ACCEPTED).all():
            located, events = located.compress(accepted), events.compress(accepted)
        times = events["time"]
        self._runs.add(located, events["ad"].astype(np.int64) if self._order == "ad" else times // 60_000)
        self._taken[chunk.taken] = None
        self._has_hours = (
            self._has_hours
            or len(np.unique(times[:: 1 + len(times) // 997] % 86_400_000)) > 2
            or " as hour" in chunk.taken
        )
        self.size += len(located)
        self.end = int(times.max(initial=self.end, where=times <= now))


def _one_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Each is made while the caller works on the one before."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def digest_of(path: Path) -> str:
    """Identifies a file by its content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]
