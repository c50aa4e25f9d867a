"""The wanted columns of a table in any format, as clean values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.errors import InputError
from ctrstream.errors import FlagsNeededError
from ctrstream.files.body import Body
from ctrstream.files.columns import Column, listed
from ctrstream.files.delimited import delimited_grid
from ctrstream.files.formats import input_format
from ctrstream.files.grids import FAULT, LINE, Grid, cell, parquet_grid, with_equal_twins, with_fault
from ctrstream.files.hierarchy import repeated_names
from ctrstream.files.matching import Matching
from ctrstream.files.naming import ids_of, labels_of, require_one_series, segments_of
from ctrstream.files.repeats import unless_appended
from ctrstream.files.times import Times, with_hours
from ctrstream.files.workbooks import workbook_grid
from ctrstream.settings import Settings


class Chunk(NamedTuple):
    frame: pl.DataFrame
    lines: NDArray[np.int64]  # Where each row stands in the file, counting from 1.
    faults: dict[int, str]  # The rows that cannot be used, and why.
    is_export: bool = False  # It is headed as a platform's export is, not as events are.
    segments: NDArray[np.uint32] | int = 0  # In the mode 'replace', a digest of what else describes a row.
    taken: str = ""  # Which columns were read as what, in words.


def read_table(path: Path, columns: Sequence[Column], settings: Settings) -> Iterator[Chunk]:
    """The data rows of a CSV, xlsx or Parquet file, with those of `columns` that it has, under their own names.

    Counts are Int64, and blank cells are null. A time is ISO 8601 where its spelling is known, and else as it was.
    """
    kind = input_format(path)
    with naming_errors(path):
        if kind == "jsonl":
            raise InputError("a table is needed here. Give CSV, xlsx or Parquet.")
        if kind == "xlsx":
            grid = workbook_grid(path, columns, settings.sheet)
        else:
            grid = parquet_grid(path) if kind == "parquet" else delimited_grid(path, columns, settings.encoding)
        yield from _Table(grid, columns, settings).chunks()


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FlagsNeededError as error:
        raise FlagsNeededError(f"Cannot read {path}. {error}", error.flags) from None
    except (InputError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None


class _Table:
    def __init__(self, grid: Grid, columns: Sequence[Column], settings: Settings) -> None:
        self._matching, self._settings = Matching(grid, columns), settings
        grid = with_equal_twins(grid, [place for found in self._matching.places.values() for place in found])
        self._body = Body(grid, self._matching, settings)
        self._times = Times(settings.date_order, lambda: self._body.texts(self._matching.cells_of("time")))
        self._repeated = repeated_names(self._matching.hierarchy, self._body.frames())

    def chunks(self) -> Iterator[Chunk]:
        matching, earlier = self._matching, pl.DataFrame()
        lacking = [c for c in matching.wanted if c.role == "id" and c.name not in matching.places and not c.chosen]
        for rows in unless_appended(matching, self._body) if self._settings.mode == "auto" else self._body.frames():
            if rows.is_empty():
                continue
            for column in lacking:
                require_one_series(matching, pl.concat([earlier, rows], how="diagonal"), column)
                earlier = rows
            yield self._chunk(rows)

    def _chunk(self, rows: pl.DataFrame) -> Chunk:
        matching = self._matching
        for column in matching.found:
            rows = self._with_values(rows, column)
        faulty = rows[FAULT].is_not_null()
        faults = dict(zip(faulty.arg_true(), rows[FAULT].filter(faulty), strict=True))
        frame = rows.select(column.name for column in matching.found if column.role not in ("hour", "end", "labels"))
        if (labels := labels_of(matching, rows, self._settings.group_by)) is not None:
            frame = frame.with_columns(labels=labels)
        segments = segments_of(matching, rows) if self._settings.mode == "replace" else 0
        return Chunk(frame, rows[LINE].to_numpy(), faults, matching.is_export, segments, self._taken())

    def _taken(self) -> str:
        header, hierarchy = self._matching.header, self._matching.hierarchy
        words = {
            column.name: " and ".join(repr(header[place].strip()) for place in self._matching.places[column.name])
            for column in self._matching.found
            if column.role != "end"
        }
        if hierarchy and len(self._repeated):
            words["ad_id"] += f" (after {listed([header[place] for place in hierarchy.parents])} where names repeat)"
        return ", ".join(f"{headings} as {name}" for name, headings in words.items())

    def _with_values(self, rows: pl.DataFrame, column: Column) -> pl.DataFrame:
        if column.role in ("labels", "count", "hour"):
            return rows
        cells = rows[cell(self._matching.places[column.name][0])]
        match column.role:
            case "id":
                values = ids_of(self._matching, rows, column, self._repeated)
            case "time":
                values = self._times.read(cells, rows[LINE])
                for place in self._matching.places_of("hour"):
                    values, lacking = with_hours(values, rows[cell(place)])
                    heading = self._matching.header[place]
                    rows = with_fault(rows, lacking, f"{heading!r} must be an hour of the day, 0 to 23")
            case "end":
                spans = self._spans_days(rows, cells)
                return with_fault(rows, spans, "the row covers several days; export the report by day")
            case _:
                values = cells.cast(pl.String)
        return rows.with_columns(values.alias(column.name))

    def _spans_days(self, rows: pl.DataFrame, ends: pl.Series) -> pl.Series:
        """An end may lie a day on if periods exclude their ends, as when another starts there."""
        first, last = (
            _as_moments(self._times.read(cells, rows[LINE]))
            for cells in (rows[self._matching.cells_of("time")[0]], ends)
        )
        length, clocked = (last - first).abs(), ends.cast(pl.String).str.contains(":").any()
        excludes_ends = clocked or ((length > timedelta()) & last.is_in(first.implode())).any()
        return (length > timedelta(hours=25 * excludes_ends)).fill_null(False)


def _as_moments(times: pl.Series) -> pl.Series:
    """To the minute, without zones. Null unless ISO 8601."""
    texts = times.cast(pl.String).str.replace(" ", "T") + "T00:00"
    return texts.str.head(len("2027-01-05T13:00")).str.to_datetime("%Y-%m-%dT%H:%M", strict=False)
