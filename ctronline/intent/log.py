"""A search log, added up by query."""

from collections.abc import Sequence
from itertools import count, filterfalse, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctronline.errors import InputError
from ctronline.events.records import MAX_COUNT
from ctronline.intent.terms import Queries, as_list, keys_of, term_lines

Floats = NDArray[np.float64]
Rows = NDArray[np.int64]

UNSEEN = -1


class Counts(NamedTuple):
    searches: Floats
    clicks: Floats

    def take(self, rows: Rows | slice | NDArray[np.bool_]) -> "Counts":
        return Counts(self.searches[rows], self.clicks[rows])

    def capped(self) -> "Counts":
        """A search leads to a click or it does not, however many it had."""
        return Counts(self.searches, np.minimum(self.clicks, self.searches))

    @property
    def rate(self) -> float:
        """Of all searches together. Never 0 or 1."""
        return float((self.clicks.sum() + 0.5) / (self.searches.sum() + 1))

    @property
    def has_both_classes(self) -> bool:
        return bool(0 < self.clicks.sum() < self.searches.sum())


class Log:
    """Each distinct query has a row, which it keeps. Adding costs only as much as what is added."""

    def __init__(self) -> None:
        self.keys: list[str] = []
        self._rows: dict[str, int] = {}
        self.table = np.zeros((2, 0))  # Searches and clicks, with room to spare.

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def counts(self) -> Counts:
        """As they were given, so there may be more clicks than searches."""
        return Counts(*self.table[:, : len(self)])

    def find(self, keys: Sequence[str]) -> Rows:
        return np.fromiter(map(self._rows.get, keys, repeat(UNSEEN)), np.int64, len(keys))

    def add(self, keys: Sequence[str], counts: Counts) -> Rows:
        new = list(filterfalse(self._rows.__contains__, dict.fromkeys(keys)))
        self._rows.update(zip(new, count(len(self))))
        self.keys += new
        self.table = with_room(self.table, len(self))
        rows = self.find(keys)
        for totals, added in zip(self.table, counts, strict=True):
            np.add.at(totals, rows, added)
        return rows

    def keys_at(self, rows: Rows) -> list[str]:
        return list(map(self.keys.__getitem__, rows.tolist()))

    def shuffled(self, seed: int = 0) -> Rows:
        """All rows, in a random order that does not depend on the order in which they were added."""
        in_order = np.array(sorted(range(len(self)), key=self.keys.__getitem__), np.int64)
        return np.random.default_rng(seed).permutation(in_order)


def read_log(queries: Queries, impressions: ArrayLike, clicks: ArrayLike) -> Log:
    keys, log = keys_of(term_lines(as_list(queries))), Log()
    log.add(keys, Counts(_checked("impressions", impressions, len(keys)), _checked("clicks", clicks, len(keys))))
    return log


def with_room(array: Floats, length: int) -> Floats:
    """The array, or a copy padded with zeros, whose last axis has at least this length."""
    if length <= array.shape[-1]:
        return array
    return np.concatenate([array, np.zeros((*array.shape[:-1], length))], axis=-1)


def _checked(name: str, values: ArrayLike, length: int) -> Floats:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The {name} must be numbers: {error}") from None
    if numbers.shape != (length,):
        raise InputError(f"Give the {name} as a list with one number for each of the {length:,} queries.")
    if len(bad := np.flatnonzero(~((numbers >= 0) & (numbers <= MAX_COUNT) & (numbers == np.floor(numbers))))):
        raise InputError(f"The {name} must be whole numbers from 0 to 10^12, not {numbers[bad[0]]} (index {bad[0]}).")
    return numbers
