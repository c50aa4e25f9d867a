"""The data rows below a header, without blank ones, headers again, totals, titles or footers."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from ctrstream.files.columns import Column, Role
from ctrstream.files.counts import Counts
from ctrstream.files.edges import Edges
from ctrstream.files.grids import BLANK, FAULT, LINE, Grid, any_of, cell, frame_of, is_filled, with_fault
from ctrstream.files.row_kinds import FILLED, KIND, Cells, Kind, RowKinds
from ctrstream.files.times import are_standard
from ctrstream.files.totals import LABEL, Totals
from ctrstream.settings import Settings

PLAIN = "plain"  # A column that a frame has only if all its times are known to be standard.

_ROUNDED = r"^[0-9](?:[.,][0-9]+)?E\+[0-9]{2}$"
_UNUSUAL_ID = rf"{BLANK}|^\s|{_ROUNDED}|{LABEL}"


class Body:
    """Its frames are the grid's, with blank cells null and each wanted count as a number under its own name."""

    def __init__(
        self,
        grid: Grid,
        columns: Sequence[Column],
        places: Mapping[str, Sequence[int]],
        settings: Settings,
        is_export: bool,
    ) -> None:
        def cells_of(role: Role) -> list[str]:
            return [cell(place) for column in columns if column.role == role for place in places.get(column.name, ())]

        self._grid, self._places = grid, [place for found in places.values() for place in found]
        self._ids, self._time, self._end = cells_of("id"), cells_of("time"), cells_of("end")
        self._counts = {c.name: cell(places[c.name][0]) for c in columns if c.role == "count" and c.name in places}
        unused = [
            cell(place) for place, heading in enumerate(grid.header) if heading.strip() and place not in self._places
        ]
        self._names = self._ids or unused
        cells = Cells(
            self._ids,
            self._names,
            self._time,
            self._inclusive_end(),
            cells_of("count") + cells_of("text"),
            list(self._counts),
        )
        self._kinds = RowKinds(cells, {place: grid.header[place] for place in self._places})
        self._numbers = Counts(settings.decimal_mark, grid.sample, lambda: self.texts(cells_of("count")))
        self._missing = [] if is_export else ["nan"]  # As data frames write a count that is missing.
        self._totals = Totals(settings.totals, list(self._counts), lambda: map(self._classified, grid.frames()))

    def _inclusive_end(self) -> list[str]:
        """The end's column, if a day's row ends on that day. A row that ends on another is then no day's."""
        rows = frame_of(self._grid.sample, len(self._grid.header))
        return self._end if self._end and (rows[self._end[0]] == rows[self._time[0]]).any() else []

    def texts(self, names: Sequence[str]) -> Iterator[pl.Series]:
        """Another pass over some cells of the whole file."""
        for frame in self._grid.frames():
            yield pl.concat([frame.filter(pl.col(FAULT).is_null())[name].cast(pl.String) for name in names])

    def frames(self) -> Iterator[pl.DataFrame]:
        edges = Edges(list(self._counts))
        for frame in self._grid.frames():
            if edges.held.is_empty() and (plain := self._if_plain(frame)) is not None:
                yield plain
                if plain.height:
                    edges.saw_data()
            else:
                rows = self._classified(frame)
                yield edges.trim(rows.filter((pl.col(KIND) != Kind.TOTAL.value) & ~self._totals.among(rows)))

    def _if_plain(self, frame: pl.DataFrame) -> pl.DataFrame | None:
        """The short way, for a frame whose every row has a standard time, an ordinary id and bare digits."""
        if not self._time or self._end or frame[FAULT].null_count() < frame.height:
            return None
        if frame[self._time[0]].has_nulls() or not are_standard(frame[self._time[0]]):
            return None
        for name in self._names:
            ids = frame[name].unique().cast(pl.String)
            if ids.has_nulls() or ids.str.contains(_UNUSUAL_ID).any() or (ids != ids.str.strip_chars_end()).any():
                return None
        rest = {cell(place) for place in self._places} - {*self._names, *self._time, *self._counts.values()}
        return self._with_counts(self._tidied(frame, rest)).with_columns(pl.lit(True).alias(PLAIN))

    def _classified(self, frame: pl.DataFrame) -> pl.DataFrame:
        cells = [name for name in frame.columns if name not in (LINE, FAULT)]
        rows = self._tidied(frame, {cell(0), *self._names, *map(cell, self._places)} - set(self._counts.values()))
        rows = rows.with_columns(pl.sum_horizontal(map(is_filled, cells)).alias(FILLED)).filter(pl.col(FILLED) > 0)
        rounded = any_of([pl.col(name).cast(pl.String).str.contains(_ROUNDED) for name in self._ids])
        rows = with_fault(rows, rounded, "a spreadsheet has rounded the id; export again, and keep ids as text")
        return self._kinds.classify(self._with_counts(rows), cells)

    def _tidied(self, frame: pl.DataFrame, names: set[str]) -> pl.DataFrame:
        texts = [pl.col(name) for name in names if frame.schema[name] == pl.String]
        texts = [text.str.strip_chars() for text in texts] if self._grid.padded else texts
        return frame.with_columns(pl.when(~text.str.contains(BLANK)).then(text).name.keep() for text in texts)

    def _with_counts(self, rows: pl.DataFrame) -> pl.DataFrame:
        for name, source in self._counts.items():
            rows = rows.with_columns(self._numbers.read(rows[source], rows[LINE]).alias(name))
            if rows[name].null_count() > rows[source].null_count():
                shown = pl.col(source).cast(pl.String).str.strip_chars().str.head(40).str.replace_all(r"\pC", "?")
                reason = pl.format(f"{name} must be a whole number, not '{{}}'", shown)
                is_given = is_filled(source) & ~pl.col(source).cast(pl.String).str.to_lowercase().is_in(self._missing)
                rows = with_fault(rows, pl.col(name).is_null() & is_given, reason)
        return rows
