"""Which rows below a header are data, and which are blank, headers again, totals, titles or footers."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from ctronline.errors import InputError
from ctrstream.files.columns import Column, Role, key_of
from ctrstream.files.counts import Counts
from ctrstream.files.grids import FAULT, LINE, Grid, cell
from ctrstream.files.limits import MAX_FOOTER_ROWS
from ctrstream.files.times import are_standard, resemble_times
from ctrstream.files.totals import DATED, LABEL, NAMED, Totals
from ctrstream.settings import Settings

SPANS = "spans"  # A column: whether the row's period ends on another day than it starts.
PLAIN = "plain"  # A column that a frame has only if all its times are known to be standard.

_BLANK = r"^\s*(?:--?|[\x{2013}\x{2014}])?\s*$"
_ROUNDED = r"^[0-9](?:[.,][0-9]+)?E\+[0-9]{2}$"
_UNUSUAL_ID = rf"{_BLANK}|^\s|{_ROUNDED}|{LABEL}"
_HEADER, _NOTE, _TOTAL, _NAMELESS = "header", "note", "total", "nameless"


class Body:
    """Its frames are the grid's, with blank cells null and each wanted count as a number under its own name."""

    def __init__(
        self, grid: Grid, columns: Sequence[Column], places: Mapping[str, Sequence[int]], settings: Settings
    ) -> None:
        def cells_of(role: Role) -> list[str]:
            return [cell(place) for column in columns if column.role == role for place in places.get(column.name, ())]

        self._grid, self._places = grid, [place for found in places.values() for place in found]
        self._ids, self._time, self._end = cells_of("id"), cells_of("time"), cells_of("end")
        self._counts = {c.name: cell(places[c.name][0]) for c in columns if c.role == "count" and c.name in places}
        self._values = cells_of("count") + cells_of("text")
        unused = [
            cell(place) for place, heading in enumerate(grid.header) if heading.strip() and place not in self._places
        ]
        self._names = self._ids or unused  # Where a label may pass for a name.
        self._numbers = Counts(settings.decimal_mark, grid.sample, lambda: self.texts(cells_of("count")))
        self._totals = Totals(settings.totals, list(self._counts), lambda: map(self._classified, grid.frames()))

    def texts(self, names: Sequence[str]) -> Iterator[pl.Series]:
        """Another pass over some cells of the whole file."""
        for frame in self._grid.frames():
            yield pl.concat([frame.filter(pl.col(FAULT).is_null())[name].cast(pl.String) for name in names])

    def frames(self) -> Iterator[pl.DataFrame]:
        """Notes and nameless totals count as such only at a table's edge. Elsewhere they go on, to be reported."""
        held, at_top = pl.DataFrame(), True
        for frame in self._grid.frames():
            if held.is_empty() and (plain := self._if_plain(frame)) is not None:
                yield plain
                at_top = at_top and plain.is_empty()
                continue
            rows = self._classified(frame)
            rows = rows.filter(~pl.col(_TOTAL) & ~self._totals.among(rows))
            rows = rows if held.is_empty() else pl.concat([held, rows])
            rows = rows.with_columns(pl.col(_NAMELESS) & self._is_largest())
            loose = pl.col(_NOTE) | pl.col(_NAMELESS)
            firm = pl.when(pl.col(_HEADER) | ~loose).then(_HEADER)  # True at a header, false at data.
            first = pl.col(_NAMELESS) & firm.forward_fill().fill_null(at_top)
            rows = rows.with_columns(skipped=first | firm.backward_fill(), top=firm.forward_fill().fill_null(at_top))
            at_top = rows["top"].last() is True if rows.height else at_top
            held = rows.filter(pl.col("skipped").is_null()).drop("skipped", "top")
            held = held if held.height <= MAX_FOOTER_ROWS else held.clear()
            yield rows.filter(~pl.col("skipped").fill_null(pl.col(LINE).is_in(held[LINE].implode())))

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
        rows = rows.with_columns(filled=pl.sum_horizontal(map(_is_filled, cells))).filter(pl.col("filled") > 0)
        rounded = _any([pl.col(name).cast(pl.String).str.contains(_ROUNDED) for name in self._ids])
        rows = with_fault(rows, rounded, "a spreadsheet has rounded the id; export again, and keep ids as text")
        rows = self._with_counts(rows)
        timed = pl.lit(resemble_times(rows[self._time[0]]) if self._time else True)
        untimed = pl.col(self._time[0]).is_null() if self._time else pl.lit(False)
        spans = (pl.col(self._end[0]) != pl.col(self._time[0])).fill_null(False) if self._end else pl.lit(False)
        dated, counted = timed & ~spans, _any([pl.col(name).is_not_null() for name in self._counts])
        named = pl.coalesce([*map(_label, self._names), pl.lit(None, pl.String)])
        labelled = _any([_label(name).is_not_null() for name in {cell(0), *self._names, *self._time}])
        lacks_id = _any([pl.col(name).is_null() for name in self._ids])
        no_id = pl.all_horizontal(pl.col(self._ids).is_null()) if self._ids else untimed | spans
        lone_text = (pl.col("filled") == 1) & pl.col(cell(0)).is_not_null() & ~counted
        labelled_elsewhere = named.is_null() & _any([_label(name).is_not_null() for name in cells])
        total = (labelled & ~dated) | (lacks_id & labelled_elsewhere)
        rows = rows.with_columns(
            spans.alias(SPANS),
            total.alias(_TOTAL),
            (dated & ~total).alias(DATED),
            named.fill_null(pl.when(no_id).then(pl.lit(""))).alias(NAMED),
            (~dated & no_id & counted).alias(_NAMELESS),
            ((~timed | (not self._time)) & (lone_text | ~_any(list(map(_is_filled, self._values))))).alias(_NOTE),
        )
        wordy = rows.filter(~counted & (~timed | (not self._time)) & (pl.col("filled") > 1))
        headers = [line for line, *row in wordy.select(LINE, *cells).iter_rows() if self._is_header(row, line)]
        return rows.with_columns(pl.col(LINE).is_in(headers).alias(_HEADER))

    def _is_header(self, row: Sequence[object], line: int) -> bool:
        keys = [key_of(str(value)) for value in row]
        wanted = {place: key_of(self._grid.header[place]) for place in self._places}
        if all(keys[place] == key for place, key in wanted.items()):
            return True
        if len(set(wanted.values()).intersection(keys)) > 1:
            raise InputError(f"line {line} starts a table with other columns. Put each table in a file of its own.")
        return False

    def _is_largest(self) -> pl.Expr:
        """A total is no smaller than any row near it."""
        ordinary = ~pl.col(_NAMELESS)
        return ~_any([(pl.col(name) < pl.col(name).filter(ordinary).max()).fill_null(False) for name in self._counts])

    def _tidied(self, frame: pl.DataFrame, names: set[str]) -> pl.DataFrame:
        texts = [pl.col(name) for name in names if frame.schema[name] == pl.String]
        texts = [text.str.strip_chars() for text in texts] if self._grid.padded else texts
        return frame.with_columns(pl.when(~text.str.contains(_BLANK)).then(text).name.keep() for text in texts)

    def _with_counts(self, rows: pl.DataFrame) -> pl.DataFrame:
        for name, source in self._counts.items():
            rows = rows.with_columns(self._numbers.read(rows[source], rows[LINE]).alias(name))
            if rows[name].null_count() > rows[source].null_count():
                shown = pl.col(source).cast(pl.String).str.strip_chars().str.head(40).str.replace_all(r"\pC", "?")
                reason = pl.format(f"{name} must be a whole number, not '{{}}'", shown)
                rows = with_fault(rows, pl.col(name).is_null() & _is_filled(source), reason)
        return rows


def with_fault(rows: pl.DataFrame, where: pl.Expr | pl.Series, reason: pl.Expr | str) -> pl.DataFrame:
    """A row keeps its first fault."""
    reason = pl.lit(reason) if isinstance(reason, str) else reason
    return rows.with_columns(pl.col(FAULT).fill_null(pl.when(where).then(reason)))


def _is_filled(name: str) -> pl.Expr:
    return ~pl.col(name).cast(pl.String).str.contains(_BLANK).fill_null(True)


def _label(name: str) -> pl.Expr:
    text = pl.col(name).cast(pl.String)
    return pl.when(text.str.contains(LABEL)).then(text)


def _any(conditions: Sequence[pl.Expr]) -> pl.Expr:
    return pl.any_horizontal(conditions) if conditions else pl.lit(False)
