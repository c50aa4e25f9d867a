"""Users' frames and arrays, as batches of whole ads."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from ctronline.errors import InputError
from ctronline.events.records import Outcome, rejected
from ctronline.events.tables import FIELDS, EventTable, read_events

Data = pl.DataFrame | Mapping[str, Any] | Any  # The last is a pandas frame.

_ONLY_AD = "ad"


def read_data(data: Data, calendar_names: Sequence[str]) -> EventTable:
    if not isinstance(data, pl.DataFrame):
        try:
            data = pl.DataFrame({name: _series(data[name]) for name in FIELDS if name in data})
        except (pl.exceptions.PolarsError, TypeError) as error:
            raise InputError(f"The data must be columns of one length, each of one type: {error}") from None
    if "ad_id" not in data.columns:
        data = data.with_columns(ad_id=pl.repeat(_ONLY_AD, data.height))
    return read_events(data, calendar_names)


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


def whole_ads(table: EventTable, most_ads: int) -> Iterator[EventTable]:
    """Raises `InputError` after a batch in which the caller has rejected an event."""
    order = np.lexsort((table.events["time"], table.events["ad"]))
    firsts = np.arange(0, max(len(table.ad_ids), 1), most_ads)
    parts = np.split(order, np.searchsorted(table.events["ad"][order], firsts[1:]))
    for first, places in zip(firsts.tolist(), parts, strict=True):
        events = table.events.take(places)
        events["ad"] -= first
        yield EventTable(table.ad_ids.slice(first, most_ads), events, table.labels)
        if len(unusable := rejected(events)):
            earliest = unusable[places[unusable].argmin()]
            reason = Outcome(events["outcome"][earliest]).explanation
            raise InputError(f"Row {places[earliest]} (counting from 0) cannot be used: {reason}.")
