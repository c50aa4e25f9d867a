"""What every format of table is turned into: a header, and the cells below it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ctronline.errors import InputError
from ctrstream.files.limits import MAX_TITLE_ROWS, check_columns, check_text_expansion

LINE, FAULT = "line", "fault"
BLANK = r"^\s*(?:--?|[\x{2013}\x{2014}])?\s*$"  # A cell that stands for nothing.
HEAD_ROWS = 2 * MAX_TITLE_ROWS  # Enough to find the header and see some rows.

_CHUNK_ROWS = 500_000
_CELLS_AT_ONCE = 2_000_000

Row = Sequence[str]


class Grid(NamedTuple):
    header: Row
    sample: Sequence[Row]  # The first rows below it.
    frames: Callable[[], Iterator[pl.DataFrame]]  # From the top at each call: `cell(0)`, `cell(1)`, ..., LINE, FAULT.
    padded: bool = True  # Whether spaces around a cell's text are only layout.


def cell(place: int) -> str:
    return f"cell{place}"


def rows_at_once(width: int) -> int:
    return max(1, _CELLS_AT_ONCE // max(width, 1))


def located(cells: pl.DataFrame, lines: pl.Series | pl.Expr, faults: Sequence[str | None] = ()) -> pl.DataFrame:
    reasons = pl.Series(faults, dtype=pl.String) if faults else pl.lit(None, pl.String)
    return cells.with_columns(lines.cast(pl.Int64).alias(LINE), reasons.alias(FAULT))


def frame_of(rows: Sequence[Row], width: int) -> pl.DataFrame:
    """Rows of any length, cut or filled to `width`."""
    return pl.DataFrame(
        [pl.Series(cell(n), [row[n] if n < len(row) else None for row in rows], pl.String) for n in range(width)]
    )


def parquet_grid(path: Path) -> Grid:
    """Columns keep their types, and a nested one is named by its path."""
    table = pl.scan_parquet(path, glob=False)
    while nested := [name for name, kind in table.collect_schema().items() if kind == pl.Struct]:
        table = table.unnest(nested, separator=".")
    header = [name for name, kind in table.collect_schema().items() if not kind.is_nested() and kind != pl.Binary]
    check_columns(len(header))
    table = table.select(pl.selectors.by_name(name).alias(cell(place)) for place, name in enumerate(header))
    table = table.cast({pl.Categorical: pl.String, pl.Enum: pl.String, pl.Time: pl.String, pl.Null: pl.String})
    table = table.with_columns(pl.selectors.float().fill_nan(None))

    def checked(cells: pl.DataFrame) -> pl.DataFrame:
        """Repeated texts are still shared here, and cost nothing until they are worked on."""
        texts = (column for column in cells if column.dtype == pl.String)
        text_bytes = sum(int(column.str.len_bytes().cast(pl.Int64).sum()) for column in texts)
        check_text_expansion(path.stat().st_size, text_bytes, cells.height)
        return cells

    def frames() -> Iterator[pl.DataFrame]:
        line = 1
        for cells in table.collect_batches(chunk_size=min(_CHUNK_ROWS, 4 * rows_at_once(len(header)))):
            yield located(checked(cells), line + pl.int_range(cells.height))
            line += cells.height

    head = checked(table.head(HEAD_ROWS).collect())
    sample = [["" if value is None else str(value) for value in row] for row in head.rows()]
    return Grid(header, sample, frames, padded=False)


def with_fault(rows: pl.DataFrame, where: pl.Expr | pl.Series, reason: pl.Expr | str) -> pl.DataFrame:
    """A row keeps its first fault."""
    reason = pl.lit(reason) if isinstance(reason, str) else reason
    return rows.with_columns(pl.col(FAULT).fill_null(pl.when(where).then(reason)))


def is_filled(name: str) -> pl.Expr:
    return ~pl.col(name).cast(pl.String).str.contains(BLANK).fill_null(True)


def any_of(conditions: Sequence[pl.Expr]) -> pl.Expr:
    return pl.any_horizontal(conditions) if conditions else pl.lit(False)


def with_equal_twins(grid: Grid, places: Iterable[int]) -> Grid:
    """Two columns of one name are one, as long as they agree."""
    names = [heading.strip() for heading in grid.header]
    twins = [
        (place, other)
        for place in places
        for other, name in enumerate(names)
        if other != place and name == names[place]
    ]

    def checked(rows: pl.DataFrame) -> pl.DataFrame:
        for place, other in twins:
            first, second = (
                pl.col(cell(each)).cast(pl.String).fill_null("").str.strip_chars() for each in (place, other)
            )
            if len(lines := rows.filter(pl.col(FAULT).is_null(), first != second)[LINE]):
                raise InputError(
                    f"{names.count(names[place])} columns are called {names[place]!r}, and differ on line {lines[0]}. "
                    "Rename or remove all but one."
                )
        return rows

    return grid._replace(frames=lambda: map(checked, grid.frames()))
