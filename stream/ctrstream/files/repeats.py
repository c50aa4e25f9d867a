"""Noticing that a second export was appended to the first, whose counts would then be added twice."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from ctronline.errors import InputError
from ctrstream.files.grids import FAULT, LINE, any_of

_RUN = 3  # Rows.
_LEAST_IMPRESSIONS = 20  # In a run. Tiny rows repeat by chance.
_ADVICE = (
    "so a second export seems to have been appended. With --mode replace its rows restate the earlier ones. "
    "With --mode add all are added up."
)


class RepeatedRuns:
    def __init__(self) -> None:
        self._runs, self._tail = list[pl.DataFrame](), pl.DataFrame()

    def see(self, rows: pl.DataFrame, cells: Sequence[str], keys: Sequence[str]) -> None:
        """`keys` are the cells of the id and the time. Rows that share those may be segments that the file hides."""
        spans = any_of([pl.col(name).ne_missing(pl.col(name).shift(_RUN - 1)) for name in keys])
        own = pl.DataFrame(
            {
                "row": rows.select(cells).hash_rows(),
                LINE: rows[LINE].cast(pl.UInt32),
                "size": rows["impressions"],
                "spans": rows.select(spans).to_series(),
            }
        )
        own, row = pl.concat([self._tail, own], how="diagonal"), pl.col("row")
        is_telling = (
            (pl.col("size").fill_null(0).rolling_sum(_RUN) >= _LEAST_IMPRESSIONS)
            & (row != row.shift())
            & (row.shift() != row.shift(2))
        )
        runs = own.select(
            pl.col(LINE).shift(_RUN - 1),
            run=row.xor(3 * row.shift()).xor(5 * row.shift(2)),
            telling=is_telling & pl.col("spans"),
        )
        self._runs.append(runs.filter("telling").drop("telling"))
        self._tail = own.tail(_RUN - 1)

    def refuse_any(self) -> None:
        if self._runs and not np.diff(np.sort((runs := pl.concat(self._runs))["run"].to_numpy())).all():
            again = runs.filter(~pl.col("run").is_first_distinct()).row(0, named=True)
            first = runs.filter(run=again["run"])[LINE][0]
            raise InputError(f"the rows from line {again[LINE]} on repeat those from line {first} on, {_ADVICE}")


def refuse_overlap(keys: Iterable[pl.DataFrame], header_lines: Sequence[int]) -> None:
    """`keys` have LINE, FAULT and a digest, `key`, of each row's ad, time and segment."""
    rows = pl.concat(keys).filter(pl.col(FAULT).is_null())
    rows = rows.with_columns(table=np.searchsorted(sorted(header_lines), rows[LINE]))
    if len(again := rows.filter(pl.col("table") > pl.col("table").min().over("key"))):
        raise InputError(f"line {again[LINE][0]}, below a second header, has an ad and a time from above it, {_ADVICE}")
