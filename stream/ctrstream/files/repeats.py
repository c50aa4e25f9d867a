"""Noticing that a second export was appended to the first, whose counts would then be added twice."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from ctronline.errors import InputError
from ctrstream.files.body import Body
from ctrstream.files.grids import FAULT, LINE, any_of
from ctrstream.files.matching import Matching
from ctrstream.files.naming import segments_of

_RUN = 3  # Rows.
_LEAST_IMPRESSIONS = 20  # In a run. Tiny rows repeat by chance.
_ADVICE = (
    "so a second export seems to have been appended. With --mode replace its rows restate the earlier ones. "
    "With --mode add all are added up."
)


def unless_appended(matching: Matching, body: Body) -> Iterator[pl.DataFrame]:
    """The body's frames, and after them an error if they are an export's and repeat."""
    has_counts_of_ads = "impressions" in matching.places and any(column.is_hierarchy for column in matching.wanted)
    if not (matching.is_export and has_counts_of_ads) or matching.places.keys() & {"type", "mode", "event_id"}:
        yield from body.frames()
        return
    runs, keys = _RepeatedRuns(), matching.cells_of("id", "time", "hour")
    for rows in filter(len, body.frames()):
        runs.see(rows, [name for name in rows.columns if name.startswith("cell")], keys)
        yield rows
    runs.refuse_any()
    if body.header_lines:
        digests = (
            rows.select(LINE, FAULT, key=pl.struct(*keys, segment=pl.lit(segments_of(matching, rows))).hash())
            for rows in body.frames()
        )
        _refuse_overlap(digests, list(body.header_lines))


class _RepeatedRuns:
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


def _refuse_overlap(keys: Iterable[pl.DataFrame], header_lines: Sequence[int]) -> None:
    """`keys` have LINE, FAULT and a digest, `key`, of each row's ad, time and segment."""
    rows = pl.concat(keys).filter(pl.col(FAULT).is_null())
    rows = rows.with_columns(table=np.searchsorted(sorted(header_lines), rows[LINE]))
    if len(again := rows.filter(pl.col("table") > pl.col("table").min().over("key"))):
        raise InputError(f"line {again[LINE][0]}, below a second header, has an ad and a time from above it, {_ADVICE}")
