"""Users' frames and arrays, as batches of whole ads."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from ctronline.errors import InputError
from ctronline.events.labels import labels_column
from ctronline.events.records import Outcome, rejected
from ctronline.events.tables import FIELDS, EventTable, read_events
from ctronline.events.timestamps import is_missing, plain_time

Data = pl.DataFrame | Mapping[str, Any] | Any  # The last is a pandas frame.

_ONLY_AD = "ad"
_PLAIN_TYPES = {str, int, float, bool, dict, date, type(None)}


def read_data(data: Data, calendar_names: Sequence[str], label_columns: Sequence[str] = ()) -> EventTable:
    try:
        if not isinstance(data, pl.DataFrame) or pl.Object in data.dtypes:
            data = pl.DataFrame({name: _series(data[name]) for name in (*FIELDS, *label_columns) if name in data})
        if "ad_id" not in data.columns:
            data = data.with_columns(ad_id=pl.repeat(_ONLY_AD, data.height))
        if names := [name for name in label_columns if name in data.columns]:
            given = (
                [data["labels"].struct.json_encode() if data["labels"].dtype == pl.Struct else data["labels"]]
                if "labels" in data.columns
                else []
            )
            data = data.with_columns(
                labels=labels_column(["labels"] * len(given) + names, [*given, *data.select(names)], len(names))
            )
        return read_events(data, calendar_names)
    except (pl.exceptions.PolarsError, TypeError, OverflowError) as error:
        raise InputError(f"The data must be columns of one length, each of one plain type: {error}") from None


def _series(values: Any) -> pl.Series:
    """A column, without needing pyarrow for those of pandas."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        if getattr(values.dtype, "tz", None):
            return _series(pandas.DatetimeIndex(values).tz_convert(None)).dt.replace_time_zone("UTC")
        plain = isinstance(values.dtype, np.dtype) and values.dtype != object
        values = values.to_numpy() if plain else pandas.Series(values).astype(object).to_numpy(object, na_value=None)
    if isinstance(values, np.ndarray):
        if values.dtype.kind == "M" and values.dtype != "datetime64[D]":
            values = values.astype("datetime64[ms]")
        elif values.dtype.kind in "OU":
            values = values.tolist()
    if isinstance(values, pl.Series) and values.dtype == pl.Object:
        values = values.to_list()
    if isinstance(values, list | tuple) and not set(map(type, values)) <= _PLAIN_TYPES:
        values = list(map(_plain, values))
    return pl.Series(values, strict=False)


def _plain(value: Any) -> Any:
    """As text, each time keeps its own zone or none."""
    if is_missing(value):
        return None
    if isinstance(value, np.number):
        return value.item()
    return value if type(value) in _PLAIN_TYPES else str(plain_time(value))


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
