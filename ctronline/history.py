"""Whole histories at once: a data frame or arrays in, estimates out."""

import sys
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from ctronline.calendar import Calendar, Interval
from ctronline.errors import InputError
from ctronline.estimator import Estimator
from ctronline.events import Outcome, Records, rejected
from ctronline.frames import COLUMNS, EventTable, read_events, rows_frame
from ctronline.models import Model, make_engine

Data = pl.DataFrame | Mapping[str, Any] | Any  # The last is a pandas frame.

_ONLY_AD = "ad"
_ADS_AT_ONCE = 4096  # Bounds the memory that their states take.


def estimate(
    data: Data,
    interval: Interval | str = "day",
    *,
    lag: int | None = None,
    calendar: Calendar | None = None,
    calendars: Mapping[str, Calendar] | None = None,
    model: Model | None = None,
) -> pl.DataFrame:
    """One row of estimates for each ad and bucket that has events, ordered by ad and time.

    `data` is a polars or pandas frame, or a mapping of arrays, with the fields of events as its columns. Rows may come
    in any order. Without an `ad_id` column they are one ad's. A row that cannot be used raises `InputError`.
    """
    estimator = Estimator(make_engine(interval, model), lag, calendar, calendars)
    frames = []
    for part, places in split_by_ad(read_data(data, estimator)):
        rows = estimator.advance(estimator.codec.new(len(part.ad_ids)), part.events, finish=True)
        refuse_rejected(part.events, places)
        frames.append(rows_frame(estimator, part.ad_ids, rows))
    return pl.concat(frames)


def read_data(data: Data, estimator: Estimator) -> EventTable:
    if not isinstance(data, pl.DataFrame):
        try:
            data = pl.DataFrame({name: _series(data[name]) for name in COLUMNS if name in data})
        except (pl.exceptions.PolarsError, TypeError) as error:
            raise InputError(f"The data must be columns of one length, each of one type: {error}") from None
    if "ad_id" not in data.columns:
        data = data.with_columns(ad_id=pl.repeat(_ONLY_AD, data.height))
    return read_events(data, list(estimator.calendars))


def split_by_ad(table: EventTable) -> Iterator[tuple[EventTable, Records]]:
    """Tables of whole ads in time order, each with the row numbers that its events had."""
    order = np.lexsort((table.events["time"], table.events["ad"]))
    firsts = np.arange(0, max(len(table.ad_ids), 1), _ADS_AT_ONCE)
    for first, places in zip(
        firsts, np.split(order, np.searchsorted(table.events["ad"][order], firsts[1:])), strict=True
    ):
        events = table.events.take(places)
        events["ad"] -= first
        yield EventTable(table.ad_ids.slice(first, _ADS_AT_ONCE), events), places


def refuse_rejected(events: Records, places: Records) -> None:
    if len(unusable := rejected(events)):
        first = unusable[places[unusable].argmin()]
        reason = Outcome(events["outcome"][first]).explanation
        raise InputError(f"Row {places[first]} (counting from 0) cannot be used: {reason}.")


def _series(values: Any) -> pl.Series:
    """A column, without needing pyarrow for those of pandas."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Series | pandas.Index):
        if getattr(values.dtype, "tz", None):
            return _series(pandas.DatetimeIndex(values).tz_convert(None)).dt.replace_time_zone("UTC")
        plain = isinstance(values.dtype, np.dtype) and values.dtype != object
        values = values.to_numpy() if plain else values.to_numpy(object, na_value=None)
    if isinstance(values, np.ndarray):
        if values.dtype.kind == "M" and values.dtype != "datetime64[D]":
            values = values.astype("datetime64[ms]")
        elif values.dtype.kind in "OU":
            values = values.tolist()
    if isinstance(values, list | tuple) and values and isinstance(values[0], datetime):
        values = [None if value is None else str(value) for value in values]  # Each keeps its own zone, or none.
    return pl.Series(values, strict=False)
