"""Notes and nameless totals are skipped only at a table's edge. Elsewhere they go on, to be reported."""

from collections.abc import Sequence

import polars as pl

from ctrstream.files.grids import any_of
from ctrstream.files.limits import MAX_FOOTER_ROWS
from ctrstream.files.row_kinds import KIND, Kind

_SKIPPED = "skipped"


class Edges:
    """Takes a table's classified rows a frame at a time. An edge is the file's start or end, or a header."""

    def __init__(self, counts: Sequence[str]) -> None:
        self._counts, self._at_top = counts, True
        self.held = pl.DataFrame()  # Loose rows that are a footer unless data follows.

    def saw_data(self) -> None:
        self._at_top = False

    def trim(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows if self.held.is_empty() else pl.concat([self.held, rows])
        kind, nameless = pl.col(KIND), pl.col(KIND) == Kind.NAMELESS.value
        rows = rows.with_columns(
            pl.when(nameless & ~self._is_largest()).then(Kind.DATA.value).otherwise(kind).alias(KIND)
        )
        is_header = pl.when(kind.is_in([Kind.HEADER.value, Kind.DATA.value])).then(kind == Kind.HEADER.value)
        at_top = is_header.forward_fill().fill_null(self._at_top)
        rows = rows.with_columns(((nameless & at_top) | is_header.backward_fill()).alias(_SKIPPED))
        if rows.height:
            self._at_top = rows.select(at_top.last()).item()
        undecided = rows.filter(pl.col(_SKIPPED).is_null()).drop(_SKIPPED)
        self.held = undecided if undecided.height <= MAX_FOOTER_ROWS else undecided.clear()
        return rows.filter(~pl.col(_SKIPPED).fill_null(not self.held.is_empty()))

    def _is_largest(self) -> pl.Expr:
        """A total is no smaller than any row near it."""
        ordinary = pl.col(KIND) != Kind.NAMELESS.value
        return ~any_of([(pl.col(name) < pl.col(name).filter(ordinary).max()).fill_null(False) for name in self._counts])
