"""A search log in a file, as the intent commands need it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ctronline.errors import InputError
from ctronline.intent import local_days
from ctronline.surface import MAX_COUNT, Outcome, Records, blank_events, read_events
from ctrstream.factory import make_calendar
from ctrstream.files import headings
from ctrstream.files.columns import Column
from ctrstream.files.grids import FAULT, LINE, with_fault
from ctrstream.files.problems import Problems
from ctrstream.files.query_tables import QUERY, counted_rows, query_rows
from ctrstream.files.totals import LABEL
from ctrstream.settings import Settings

_SEARCHES = replace(headings.IMPRESSIONS, aliases=(*headings.IMPRESSIONS.aliases, "searches"))
_AD_CLICKS = replace(headings.CLICKS, aliases=("ad clicks|paid clicks", *headings.CLICKS.aliases))
_OTHER_CLICKS = (Column("all_clicks", "count", ("total clicks",)), Column("organic_clicks", "count"))
_COUNTS = ("impressions", "clicks")


class Searches:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.problems, self._path, self._settings = Problems(), path, settings

    def queries(self) -> Iterator[pl.DataFrame]:
        """`query` and FAULT for every row, even one that cannot be used."""
        for rows in query_rows(self._path, self._settings):
            self._note_faults(rows, blank_events(rows.height))
            yield rows

    def by_query(self) -> pl.DataFrame:
        """`query`, `impressions` and `clicks`, with a row for each query."""
        parts = []
        for rows in self._counted([QUERY, _SEARCHES, _AD_CLICKS]):
            rows = with_fault(rows, pl.col("query").str.strip_chars().fill_null("") == "", "the query is empty")
            usable = self._note_faults(rows, blank_events(rows.height))
            parts.append(rows.filter(usable).group_by("query").agg(pl.col(_COUNTS).cast(pl.Float64).sum()))
        return self._without_grand_total(self._added_up(parts, "query"))

    def by_day(self) -> pl.DataFrame:
        """`day`, `impressions`, `clicks` and, if the file tells, `all_clicks`."""
        parts, calendar = [], make_calendar(self._settings)
        time = [headings.TIMESTAMP, headings.HOUR, headings.PERIOD_END]
        for rows in self._counted([QUERY, *time, _SEARCHES, _AD_CLICKS, *_OTHER_CLICKS]):
            events = read_events(rows.select("timestamp", *_COUNTS, ad_id=pl.lit("log")), ()).events
            usable = self._note_faults(rows, events)
            given = [pl.col("all_clicks")] * ("all_clicks" in rows.columns)
            given += [pl.col("organic_clicks") + pl.col("clicks")] * ("organic_clicks" in rows.columns)
            rows = rows.filter(usable).select(*_COUNTS, all_clicks=pl.coalesce(*given, pl.lit(None, pl.Int64)))
            parts.append(rows.group_by(local_days(events[usable], calendar)).sum())
        days = self._added_up(parts, "day")
        return days if days["all_clicks"].sum() else days.drop("all_clicks")

    def _counted(self, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
        for rows in counted_rows(self._path, columns, self._settings):
            names = [column.name for column in columns if column.role == "count" and column.name in rows.columns]
            in_range = pl.all_horizontal(pl.col(names).fill_null(0).is_between(0, MAX_COUNT))
            rows = with_fault(rows, ~in_range, "counts must be whole numbers from 0 to 10^12")
            yield rows.with_columns(pl.col(_COUNTS).fill_null(0))

    def _note_faults(self, rows: pl.DataFrame, events: Records) -> Records:
        """Returns which rows are usable."""
        faulty = rows[FAULT].is_not_null()
        events["outcome"][faulty.to_numpy()] = Outcome.MALFORMED
        reasons = dict(zip(faulty.arg_true(), rows[FAULT].drop_nulls(), strict=True))
        self.problems.note(self._path, events, rows[LINE].to_numpy(), reasons)
        return np.asarray(events["outcome"] == Outcome.ACCEPTED)

    def _added_up(self, parts: list[pl.DataFrame], key: str) -> pl.DataFrame:
        if not any(part["impressions"].sum() for part in parts):
            first = "".join(f" Line {line}: {reason}." for _, line, reason in self.problems.first[:1])
            raise InputError(f"{self._path} has no usable row with impressions.{first}")
        return pl.concat(parts).group_by(key).sum()

    def _without_grand_total(self, totals: pl.DataFrame) -> pl.DataFrame:
        """A spreadsheet's `Total` row is told from a search for that word by being the sum of several others."""
        if self._settings.totals == "keep":
            return totals
        is_sum = pl.all_horizontal(2 * pl.col(name) == pl.col(name).sum() for name in _COUNTS) & (pl.len() > 2)
        return totals.filter(~(pl.col("query").str.contains(LABEL) & (is_sum | (self._settings.totals == "skip"))))
