"""The data rows below a header, without blank ones, headers again, totals, titles or footers."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ctrstream.files.counts import Counts
from ctrstream.files.edges import Edges
from ctrstream.files.grids import BLANK, FAULT, LINE, Grid, any_of, cell, frame_of, is_filled, with_fault
from ctrstream.files.matching import Matching
from ctrstream.files.row_kinds import FILLED, KIND, Cells, Kind, RowKinds
from ctrstream.files.times import resemble_times
from ctrstream.files.totals import LABEL, Totals
from ctrstream.settings import Settings

_ROUNDED = r"^[0-9](?:[.,][0-9]+)?E\+[0-9]{2}$"
_UNUSUAL = rf"{BLANK}|^\s|{_ROUNDED}|{LABEL}"
_WORTH_A_PART = 2000  # Rows.


class Body:
    """Its frames are the grid's, with blank cells null and each wanted count as a number under its own name."""

    def __init__(self, grid: Grid, matching: Matching, settings: Settings) -> None:
        cells_of, places, hierarchy = matching.cells_of, matching.places, matching.hierarchy
        related = [*hierarchy.parents, *hierarchy.labels.values()] if hierarchy else []
        self._grid, self._places = grid, [place for found in (*places.values(), related) for place in found]
        self._ids, self._time, self._end = cells_of("id"), cells_of("time"), cells_of("end")
        self._counts = {c.name: cell(places[c.name][0]) for c in matching.found if c.role == "count"}
        unused = [
            cell(place) for place, heading in enumerate(grid.header) if heading.strip() and place not in self._places
        ]
        self._names = self._ids or unused
        cells = Cells(
            self._ids,
            self._names,
            self._time,
            self._inclusive_end(),
            cells_of("count", "text"),
            list(self._counts),
        )
        self._kinds = RowKinds(cells, {place: grid.header[place] for place in self._places})
        self.header_lines = self._kinds.header_lines
        self._numbers = Counts(settings.decimal_mark, grid.sample, lambda: self.texts(cells_of("count")))
        self._missing = [] if matching.is_export else ["nan"]  # As data frames write a count that is missing.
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
            for part, is_plain in self._parts(frame):
                if is_plain and edges.held.is_empty():
                    rest = {cell(place) for place in self._places} - {*self._names, *self._time, *self._counts.values()}
                    yield self._with_counts(self._tidied(part, rest))
                    edges.saw_data()
                else:
                    rows = self._classified(part)
                    yield edges.trim(rows.filter((pl.col(KIND) != Kind.TOTAL.value) & ~self._totals.among(rows)))

    def _parts(self, frame: pl.DataFrame) -> list[tuple[pl.DataFrame, bool]]:
        """Its longest run of plain rows, which have a time and an ordinary id and need no judging, and the rest."""
        if not self._time or frame.is_empty():
            return [(frame, False)]
        is_odd, times = frame[FAULT].is_not_null(), frame[self._time[0]]
        if self._end:
            is_odd |= frame[self._end[0]].cast(pl.String).ne_missing(times.cast(pl.String))
        distinct = times.unique()
        unusual = {self._time[0]: distinct.filter(~resemble_times(distinct) | _is_unusual(distinct))}
        unusual |= {name: ids.filter(_is_unusual(ids)) for name in self._names for ids in [frame[name].unique()]}
        for name, values in unusual.items():
            if len(values):
                is_odd |= frame[name].is_in(values.implode(), nulls_equal=True)
        edges = np.concatenate([[-1], is_odd.arg_true(), [frame.height]])
        start, stop = edges[np.diff(edges).argmax() + np.arange(2)].tolist()
        if stop - start - 1 < min(frame.height, _WORTH_A_PART):
            return [(frame, False)]
        parts = [(frame[: start + 1], False), (frame[start + 1 : stop], True), (frame[stop:], False)]
        return [(part, is_plain) for part, is_plain in parts if part.height]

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


def _is_unusual(values: pl.Series) -> pl.Series:
    texts = values.cast(pl.String)
    return (texts.str.contains(_UNUSUAL) | (texts != texts.str.strip_chars_end())).fill_null(True)
