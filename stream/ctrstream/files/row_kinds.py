"""What each row below a header is, judged by its own cells."""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import polars as pl

from ctronline.errors import InputError
from ctrstream.files.columns import key_of
from ctrstream.files.grids import LINE, any_of, cell, is_filled
from ctrstream.files.times import resemble_times
from ctrstream.files.totals import DATED, LABEL, NAMED

KIND = "kind"  # A column of `Kind`.
FILLED = "filled"  # A column that rows must come with: how many cells hold something.


class Kind(IntEnum):
    DATA = 0
    TOTAL = 1  # It says so, as in `Total: Account`, and lacks a date or an id.
    HEADER = 2  # The header again.
    NOTE = 3  # Text without a date or counts, such as a title or a footer.
    NAMELESS = 4  # Counts without an id or a single date, which may be a total.


class Cells(NamedTuple):
    """The names of a grid's columns, by what they hold."""

    ids: list[str]
    names: list[str]  # Where a label may pass for a name: the ids, or else the columns that are not read.
    time: list[str]  # At most one, like `end`.
    end: list[str]
    values: list[str]  # Counts and texts.
    counts: list[str]  # As numbers.


class RowKinds:
    def __init__(self, cells: Cells, headings: Mapping[int, str]) -> None:
        """`headings` are those of the columns that are read, by place."""
        self._cells, self._keys = cells, {place: key_of(heading) for place, heading in headings.items()}
        self.header_lines = set[int]()  # Where it has met the header again.

    def classify(self, rows: pl.DataFrame, all_cells: Sequence[str]) -> pl.DataFrame:
        """Adds KIND, and DATED and NAMED for `Totals`."""
        timed = pl.lit(resemble_times(rows[self._cells.time[0]]) if self._cells.time else True)
        dated, timeless = timed & ~self._spans(), ~timed | (not self._cells.time)
        kind = (
            pl.when(self._says_total(dated, all_cells))
            .then(Kind.TOTAL.value)
            .when(pl.col(LINE).is_in(self._header_lines(rows.filter(timeless), all_cells)))
            .then(Kind.HEADER.value)
            .when(timeless & self._is_only_text())
            .then(Kind.NOTE.value)
            .when(~dated & self._has_no_id() & self._has_counts())
            .then(Kind.NAMELESS.value)
            .otherwise(Kind.DATA.value)
        )
        name = self._label().fill_null(pl.when(self._has_no_id()).then(pl.lit("")))
        rows = rows.with_columns(kind.alias(KIND), name.alias(NAMED))
        return rows.with_columns((dated & (pl.col(KIND) != Kind.TOTAL.value)).alias(DATED))

    def _spans(self) -> pl.Expr:
        if not self._cells.end:
            return pl.lit(False)
        return (pl.col(self._cells.end[0]) != pl.col(self._cells.time[0])).fill_null(False)

    def _has_counts(self) -> pl.Expr:
        return any_of([pl.col(name).is_not_null() for name in self._cells.counts])

    def _has_no_id(self) -> pl.Expr:
        """In a table of one ad, the date stands in for the id."""
        if self._cells.ids:
            return pl.all_horizontal(pl.col(self._cells.ids).is_null())
        return any_of([pl.col(name).is_null() for name in self._cells.time]) | self._spans()

    def _is_only_text(self) -> pl.Expr:
        lone_text = (pl.col(FILLED) == 1) & pl.col(cell(0)).is_not_null() & ~self._has_counts()
        return lone_text | ~any_of(list(map(is_filled, self._cells.values)))

    def _label(self) -> pl.Expr:
        """The row's name, if that is a word like `Total`."""
        return pl.coalesce([*map(_label, self._cells.names), pl.lit(None, pl.String)])

    def _says_total(self, dated: pl.Expr, all_cells: Sequence[str]) -> pl.Expr:
        in_front = _any_label({cell(0), *self._cells.names, *self._cells.time})
        lacks_id = any_of([pl.col(name).is_null() for name in self._cells.ids])
        return (in_front & ~dated) | (lacks_id & self._label().is_null() & _any_label(all_cells))

    def _header_lines(self, timeless: pl.DataFrame, all_cells: Sequence[str]) -> list[int]:
        wordy = timeless.filter(~self._has_counts() & (pl.col(FILLED) > 1))
        lines = [line for line, *row in wordy.select(LINE, *all_cells).iter_rows() if self._is_header(row, line)]
        self.header_lines.update(lines)
        return lines

    def _is_header(self, row: Sequence[object], line: int) -> bool:
        keys = [key_of(str(value)) for value in row]
        if all(keys[place] == key for place, key in self._keys.items()):
            return True
        if len(set(self._keys.values()).intersection(keys)) > 1:
            raise InputError(f"line {line} starts a table with other columns. Put each table in a file of its own.")
        return False


def _label(name: str) -> pl.Expr:
    text = pl.col(name).cast(pl.String)
    return pl.when(text.str.contains(LABEL)).then(text)


def _any_label(names: Iterable[str]) -> pl.Expr:
    return any_of([_label(name).is_not_null() for name in names])
