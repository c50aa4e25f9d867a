"""Whole histories at once: a data frame or arrays in, estimates out.

`data` is a polars or pandas frame, or a mapping of arrays, with the fields of events as its columns. Rows may come in
any order. Without an `ad_id` column they are one ad's. A row that cannot be used raises `InputError`.
"""

import sys
import warnings
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, TypedDict, Unpack

import numpy as np
import polars as pl

from ctronline.backtesting import score_forecasts
from ctronline.calendar import Calendar, Interval
from ctronline.drops.incidents import Rules
from ctronline.drops.reports import final_incidents, incidents_frame
from ctronline.engines.mixture.model import MixtureModel, default_model
from ctronline.errors import InputError
from ctronline.estimator import Advance, Estimator, Want
from ctronline.events import Outcome, Records, rejected
from ctronline.fitting import grid
from ctronline.fitting.fleet import fit_fleet
from ctronline.fitting.sampling import sample_ads
from ctronline.forecasting import forecast_states
from ctronline.frames import COLUMNS, EventTable, read_events, rows_frame
from ctronline.models import Model, make_engine
from ctronline.state import States
from ctronline.window import Plan

Data = pl.DataFrame | Mapping[str, Any] | Any  # The last is a pandas frame.

_ONLY_AD = "ad"


class Options(TypedDict, total=False):
    lag: int | None  # How many later buckets smoothing uses.
    calendar: Calendar | None  # For ads whose events name none.
    calendars: Mapping[str, Calendar] | None
    model: Model | None


def estimate(
    data: Data, interval: Interval | str = "day", *, components: bool = False, **options: Unpack[Options]
) -> pl.DataFrame:
    """One row of estimates for each ad and bucket that has events, ordered by ad and time."""
    estimator = _estimator(interval, options)
    parts = _advance(estimator, _read(data, estimator), Want(finish=True, states=components))
    return pl.concat(rows_frame(estimator, ad_ids, rows) for ad_ids, _, rows in parts)


def forecast(data: Data, horizon: int, interval: Interval | str = "day", **options: Unpack[Options]) -> pl.DataFrame:
    """The `horizon` buckets after each ad's last."""
    estimator = _estimator(interval, options)
    parts = _advance(estimator, _read(data, estimator), Want())
    return pl.concat(forecast_states(estimator, ad_ids, states, horizon) for ad_ids, states, _ in parts)


def incidents(
    data: Data, interval: Interval | str = "day", *, rules: Rules | None = None, **options: Unpack[Options]
) -> pl.DataFrame:
    """One row for each drop, as it ended or as it stands."""
    estimator = _estimator(interval, options, rules)
    table = _read(data, estimator)
    end = int(table.events["time"].max(initial=0))
    parts = _advance(estimator, table, Want(finish=True))
    return incidents_frame([each for part in parts for each in final_incidents(estimator, *part, end)])


def backtest(data: Data, interval: Interval | str = "day", **options: Unpack[Options]) -> pl.DataFrame:
    """Next-bucket losses and band coverage beside a trailing average's, overall and by volume."""
    return score_forecasts([estimate(data, interval, **options | {"lag": 0})], Interval(interval))


def fit(data: Data, interval: Interval | str = "day", *, seed: int = 0, **options: Unpack[Options]) -> MixtureModel:
    """A model whose new ads start from what this fleet's history shows."""
    estimator = _estimator(interval, options)
    plans = (plan for _, plan in _plan(estimator, _read(data, estimator)))
    return fit_fleet(default_model(estimator.interval), sample_ads(plans, seed), seed, lambda _: None).model


def fit_grid(data: Data, *, horizon: int = 1, **options: Unpack[Options]) -> pl.DataFrame:
    """Each ad's sigmas in the reference model, for daily data."""
    estimator = _estimator(Interval.DAY, options)
    parts = _plan(estimator, _read(data, estimator))
    return pl.concat(grid.search(ad_ids, plan, horizon, estimator.threads) for ad_ids, plan in parts)


def _estimator(interval: Interval | str, options: Options, rules: Rules | None = None) -> Estimator:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"Unknown option {unknown.pop()!r}. The options are {', '.join(Options.__annotations__)}.")
    engine = make_engine(interval, options.get("model"))
    return Estimator(engine, options.get("lag"), options.get("calendar"), options.get("calendars"), rules)


def _read(data: Data, estimator: Estimator) -> EventTable:
    if not isinstance(data, pl.DataFrame):
        try:
            data = pl.DataFrame({name: _series(data[name]) for name in COLUMNS if name in data})
        except (pl.exceptions.PolarsError, TypeError) as error:
            raise InputError(f"The data must be columns of one length, each of one type: {error}") from None
    if "ad_id" not in data.columns:
        data = data.with_columns(ad_id=pl.repeat(_ONLY_AD, data.height))
    return read_events(data, estimator.calendars.names)


def _advance(estimator: Estimator, table: EventTable, want: Want) -> Iterator[tuple[pl.Series, States, Advance]]:
    for ad_ids, events, places in _split_by_ad(table, estimator.ads_at_once):
        states = estimator.codec.new(ad_ids.to_list())
        rows = estimator.advance(states, events, want, table.labels)
        _refuse_rejected(events, places)
        if rows.collapsed:
            warnings.warn(f"The particle cloud collapsed in {rows.collapsed:,} rows. Use more particles.", stacklevel=4)
        yield ad_ids, states, rows


def _plan(estimator: Estimator, table: EventTable) -> Iterator[tuple[pl.Series, Plan]]:
    for ad_ids, events, places in _split_by_ad(table, estimator.ads_at_once):
        plan = estimator.plan(estimator.codec.new(ad_ids.to_list()), events)
        _refuse_rejected(events, places)
        yield ad_ids, plan


def _split_by_ad(table: EventTable, ads: int) -> Iterator[tuple[pl.Series, Records, Records]]:
    """Whole ads' ids, their events in time order, and the row numbers that those had."""
    order = np.lexsort((table.events["time"], table.events["ad"]))
    firsts = np.arange(0, max(len(table.ad_ids), 1), ads)
    for first, places in zip(
        firsts, np.split(order, np.searchsorted(table.events["ad"][order], firsts[1:])), strict=True
    ):
        events = table.events.take(places)
        events["ad"] -= first
        yield table.ad_ids.slice(int(first), ads), events, places


def _refuse_rejected(events: Records, places: Records) -> None:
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
