"""The wanted columns of a table in any format, as clean values."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.errors import InputError
from ctronline.surface import labels_column
from ctrstream.errors import FlagsNeededError
from ctrstream.files.body import Body
from ctrstream.files.columns import Column, Role, key_of, listed, match_columns
from ctrstream.files.delimited import delimited_grid
from ctrstream.files.formats import input_format
from ctrstream.files.grids import FAULT, LINE, Grid, cell, parquet_grid, with_equal_twins, with_fault
from ctrstream.files.headings import EVENT_TIMES
from ctrstream.files.hierarchy import Hierarchy, as_name, find_hierarchy, plain_spaces, qualified, repeated_names
from ctrstream.files.repeats import RepeatedRuns, refuse_overlap
from ctrstream.files.times import Times, with_hours
from ctrstream.files.workbooks import workbook_grid
from ctrstream.settings import Settings
from ctrstream.wire.mapping import NOWHERE, flag_of, joined_id

_NAMES_A_SEGMENT = re.compile(r"(?i:(?:^|[\s_.])(?:id|code|age))\s*$|[a-z]I[Dd]$")
_MEASURE_OR_TIME = (
    r"^\W*(?:\p{Lu}{1,3}[\s$]+)?(?:[\d\s.,'%$\p{Sc}]*(?:\s\p{Lu}{3}|[eE][+-]?\d+)?|\d+[-/.]\d+[-/.]\d+.*|\d+:\d\d.*)$"
)
_NO_ADS = {
    "",
    "id",
    "index",
    "unnamed0",
    "fivetranid",
    "fivetransynced",
    "day",
    "dayofweek",
    "dayoftheweek",
    "weekday",
    "week",
    "month",
    "quarter",
}


class Chunk(NamedTuple):
    frame: pl.DataFrame
    lines: NDArray[np.int64]  # Where each row stands in the file, counting from 1.
    faults: dict[int, str]  # The rows that cannot be used, and why.
    is_export: bool = False  # It is headed as a platform's export is, not as events are.
    segments: NDArray[np.uint32] | int = (
        0  # In the mode 'replace', a digest of what else describes a row, as its device.
    )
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
        self._header, self._wanted = grid.header, columns
        self._places = match_columns(grid.header, grid.sample, columns)
        self._hierarchy = self._find_hierarchy(grid)
        self._used = self._read_places()
        keys = list(map(key_of, grid.header))
        self._grouped = {name: keys.index(key_of(name)) for name in settings.group_by if key_of(name) in keys}
        self._mode = settings.mode
        self._is_export = any(
            key_of(grid.header[place]) not in EVENT_TIMES for place in self._places_of("time")
        ) or any(
            key_of(grid.header[self._places[c.name][0]]) != key_of(c.name) for c in self._found() if c.role == "count"
        )
        related = [*self._hierarchy.parents, *self._hierarchy.labels.values()] if self._hierarchy else []
        grid = with_equal_twins(grid, [place for found in self._places.values() for place in found])
        self._body = Body(grid, columns, self._places | {"related": related}, settings, self._is_export)
        self._repeated = pl.Series(dtype=pl.String)
        self._times = Times(settings.date_order, lambda: self._body.texts(list(map(cell, self._places_of("time")))))

    def chunks(self) -> Iterator[Chunk]:
        earlier, runs = pl.DataFrame(), RepeatedRuns()
        may_repeat = (
            self._is_export
            and self._mode == "auto"
            and "impressions" in self._places
            and any(c.is_hierarchy for c in self._wanted)
        )
        may_repeat &= not self._places.keys() & {"type", "mode", "event_id"}
        if (
            self._hierarchy
            and self._hierarchy.parents
            and (first := next(frames := self._body.frames(), None)) is not None
        ):
            self._repeated = repeated_names(
                self._hierarchy, (rows.filter(pl.col(FAULT).is_null()) for rows in chain([first], frames))
            )
        for rows in self._body.frames():
            if rows.is_empty():
                continue
            if may_repeat:
                runs.see(rows, [name for name in rows.columns if name.startswith("cell")], self._key_cells())
            for column in self._wanted:
                if column.role == "id" and column.name not in self._places and not column.chosen:
                    self._require_one_series(pl.concat([earlier, rows], how="diagonal"), column)
                    earlier = rows
            for column in self._found():
                rows = self._with_values(rows, column)
            labels = self._labels(rows)
            faulty = rows[FAULT].is_not_null()
            faults = dict(zip(faulty.arg_true(), rows[FAULT].filter(faulty), strict=True))
            frame = rows.select(column.name for column in self._found() if column.role not in ("hour", "end", "labels"))
            frame = frame if labels is None else frame.with_columns(labels=labels)
            segments = self._segments(rows) if self._mode == "replace" else 0
            yield Chunk(frame, rows[LINE].to_numpy(), faults, self._is_export, segments, self._taken())
        runs.refuse_any()
        if may_repeat and self._body.header_lines:
            refuse_overlap(map(self._keys, self._body.frames()), list(self._body.header_lines))

    def _find_hierarchy(self, grid: Grid) -> Hierarchy | None:
        column = next((each for each in self._wanted if each.is_hierarchy and not each.chosen), None)
        taken = self._read_places()
        free = {place: heading for place, heading in enumerate(grid.header) if place not in taken}
        if column and (found := find_hierarchy(free, grid.sample, self._places_of("time"))):
            self._places[column.name] = [found.ad]
            return found
        return None

    def _taken(self) -> str:
        words = {
            c.name: " and ".join(repr(self._header[p].strip()) for p in self._places[c.name])
            for c in self._found()
            if c.role != "end"
        }
        if self._hierarchy and len(self._repeated):
            words["ad_id"] += (
                f" (after {listed([self._header[p] for p in self._hierarchy.parents])} where names repeat)"
            )
        return ", ".join(f"{headings} as {name}" for name, headings in words.items())

    def _key_cells(self) -> list[str]:
        return [cell(place) for role in ("id", "time", "hour") for place in self._places_of(role)]

    def _keys(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.select(
            LINE, FAULT, key=pl.struct(*self._key_cells(), pl.lit(self._segments(rows)).alias("segment")).hash()
        )

    def _labels(self, rows: pl.DataFrame) -> pl.Series | None:
        """Those asked for, then the columns to group by and the parts of a joined id."""
        asked, wanted = self._places.get("labels", []), next((c for c in self._wanted if c.name == "labels"), None)
        parts = self._places_of("id") if len(self._places_of("id")) > 1 else []
        spare = self._grouped | {self._header[place].strip(): place for place in parts}
        if self._hierarchy and not (wanted and wanted.chosen == NOWHERE):
            spare |= {level: place for level, place in self._hierarchy.labels.items() if place not in asked}
        if wanted is None or not (spare or (asked and wanted.role == "labels")):
            return None
        names = [*(wanted.chosen if wanted.role == "labels" else ["labels"] * len(asked)), *spare]
        cells = (
            plain_spaces(rows[cell(place)].cast(pl.String).str.strip_chars()) for place in (*asked, *spare.values())
        )
        return labels_column(names, list(cells), len(spare))

    def _segments(self, rows: pl.DataFrame) -> NDArray[np.uint32] | int:
        """Unread columns that hold names or ids. A measure or a date may change when the same segment is restated."""
        unread = [(cell(place), heading) for place, heading in enumerate(self._header) if place not in self._used]
        names = [
            text if _NAMES_A_SEGMENT.search(heading) else pl.when(~text.str.contains(_MEASURE_OR_TIME)).then(text)
            for name, heading in unread
            if name in rows.columns
            for text in [pl.col(name).cast(pl.String)]
        ]
        if not names:
            return 0
        return rows.select(pl.struct(names).hash()).to_series().to_numpy().astype(np.uint32)

    def _read_places(self) -> set[int]:
        """A label's column may serve for something else too."""
        return {place for c in self._found() if c.role != "labels" for place in self._places[c.name]}

    def _found(self) -> list[Column]:
        return [column for column in self._wanted if column.name in self._places]

    def _places_of(self, role: Role) -> list[int]:
        return [place for column in self._found() if column.role == role for place in self._places[column.name]]

    def _with_values(self, rows: pl.DataFrame, column: Column) -> pl.DataFrame:
        cells = [rows[cell(place)] for place in self._places[column.name]]
        match column.role:
            case "id" if not column.is_hierarchy:
                values = joined_id(cells)
            case "id" if not self._is_export and self._header[self._places[column.name][0]] == column.name:
                values = joined_id(list(map(plain_spaces, cells)))  # An event without its id is a mistake.
            case "id" if self._hierarchy:
                values = qualified(self._hierarchy, rows, self._repeated)
            case "id":
                values = joined_id(list(map(as_name, cells)))
            case "labels":
                return rows
            case "text":
                values = cells[0].cast(pl.String)
            case "time":
                values = self._times.read(cells[0], rows[LINE])
                for place in self._places_of("hour"):
                    values, lacking = with_hours(values, rows[cell(place)])
                    rows = with_fault(rows, lacking, f"{self._header[place]!r} must be an hour of the day, 0 to 23")
            case "end":
                return with_fault(
                    rows, self._spans_days(rows, cells[0]), "the row covers several days; export the report by day"
                )
            case _:
                return rows
        return rows.with_columns(values.alias(column.name))

    def _spans_days(self, rows: pl.DataFrame, ends: pl.Series) -> pl.Series:
        """An end may lie a day on if periods exclude their ends, as when another starts there."""
        first, last = (
            _as_moments(self._times.read(cells, rows[LINE])) for cells in (rows[cell(self._places_of("time")[0])], ends)
        )
        length, clocked = (last - first).abs(), ends.cast(pl.String).str.contains(":").any()
        excludes_ends = clocked or ((length > timedelta()) & last.is_in(first.implode())).any()
        return (length > timedelta(hours=25 * excludes_ends)).fill_null(False)

    def _require_one_series(self, rows: pl.DataFrame, column: Column) -> None:
        """A table without an id column may have one under a heading that is not known."""
        moment = [cell(place) for place in self._places_of("time") + self._places_of("hour")]
        rows = rows.filter(pl.col(FAULT).is_null()).drop_nulls(moment)
        moments, telling = rows.n_unique(moment) if moment else rows.height, []
        for place, heading in enumerate(self._header):
            if place in self._used or cell(place) not in rows.columns or key_of(heading) in _NO_ADS:
                continue
            texts = rows[cell(place)].cast(pl.String).drop_nulls().unique()
            is_name = texts.str.contains(r"^\s*\pL") & ~texts.str.contains(
                r"^\s*\p{Lu}{1,3}(?:\p{Sc}\s*|\s)\d+[.,][\d.,]+$"
            )
            if is_name.sum() > 1 or (moments < rows.height and len(texts) > 1):
                telling.append(heading)
        if telling:
            raise FlagsNeededError(
                f"No column was found for {column.name}, yet its rows differ in {listed(telling)}. Name the column "
                f"with {flag_of(column.name)}, or add all rows up with --one-ad NAME.",
                [flag_of(column.name), telling[0].strip()],
            )


def _as_moments(times: pl.Series) -> pl.Series:
    """To the minute, without zones. Null unless ISO 8601."""
    texts = times.cast(pl.String).str.replace(" ", "T") + "T00:00"
    return texts.str.head(len("2027-01-05T13:00")).str.to_datetime("%Y-%m-%dT%H:%M", strict=False)
