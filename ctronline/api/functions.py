"""Whole histories at once: a data frame or arrays in, estimates out.

`data` is a polars or pandas frame, or a mapping of arrays, with the fields of events as its columns. Rows may come in
any order. Without an `ad_id` column they are one ad's. A row that cannot be used raises `InputError`.
"""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import TypedDict, Unpack

import polars as pl

from ctronline.api.group_histories import GroupHistories, shown
from ctronline.api.histories import Histories
from ctronline.api.incident_reports import incidents_frame
from ctronline.api.inputs import Data, read_data, whole_ads
from ctronline.calendar import Calendar, Interval
from ctronline.detection.findings import Rules
from ctronline.engines.mixture.model import MixtureModel, default_model
from ctronline.estimator import Estimator, Want
from ctronline.events.tables import EventTable
from ctronline.fitting.fleet import fit_fleet
from ctronline.groups.naming import Grouping
from ctronline.models import Model, make_engine


class Options(TypedDict, total=False):
    lag: int | None  # How many later buckets smoothing uses.
    calendar: Calendar | None  # For ads whose events name none.
    calendars: Mapping[str, Calendar] | None
    model: Model | None


def estimate(
    data: Data, interval: Interval | str = "day", *, components: bool = False, **options: Unpack[Options]
) -> pl.DataFrame:
    """One row of estimates for each ad and bucket that has events, ordered by ad and time."""
    with _histories(data, interval, options) as (histories, _):
        return pl.concat(each.rows for each in histories.estimated(Want(finish=True, states=components)))


def forecast(data: Data, horizon: int, interval: Interval | str = "day", **options: Unpack[Options]) -> pl.DataFrame:
    """The `horizon` buckets after each ad's last."""
    with _histories(data, interval, options) as (histories, _):
        return pl.concat(histories.forecasts(horizon))


def incidents(
    data: Data,
    interval: Interval | str = "day",
    *,
    rules: Rules | None = None,
    group_by: str | Sequence[str] | None = None,
    watch_ads: Collection[str] = (),
    **options: Unpack[Options],
) -> pl.DataFrame:
    """One row for each incident, as it ended or as it stands. With `group_by`, even `[]`, also those of groups."""
    with _histories(data, interval, options, rules, _grouping(group_by or (), watch_ads)) as (histories, table):
        end, groups = int(table.events["time"].max(initial=0)), GroupHistories(histories.estimator, with_causes=True)
        histories.groups = groups if group_by is not None or watch_ads else None
        everyone = chain(histories.estimated(), groups.estimated())
        return incidents_frame([report for each in everyone for report in each.final_incidents(end)])


def estimate_groups(
    data: Data,
    interval: Interval | str = "day",
    *,
    group_by: str | Sequence[str] = (),
    components: bool = False,
    **options: Unpack[Options],
) -> pl.DataFrame:
    """As `estimate`, for `all` and for each value of these columns or labels."""
    with _histories(data, interval, options, grouping=_grouping(group_by)) as (histories, _):
        groups = histories.add_up(GroupHistories(histories.estimator, with_causes=False))
        return pl.concat(shown(each.rows) for each in groups.estimated(Want(finish=True, states=components)))


def forecast_groups(
    data: Data,
    horizon: int,
    interval: Interval | str = "day",
    *,
    group_by: str | Sequence[str] = (),
    **options: Unpack[Options],
) -> pl.DataFrame:
    """As `forecast`, for the groups of `estimate_groups`."""
    with _histories(data, interval, options, grouping=_grouping(group_by)) as (histories, _):
        groups = histories.add_up(GroupHistories(histories.estimator, with_causes=False))
        return pl.concat(each.forecast(horizon) for each in groups.estimated(Want()))


def backtest(data: Data, interval: Interval | str = "day", **options: Unpack[Options]) -> pl.DataFrame:
    """Next-bucket losses and band coverage beside a trailing average's, overall and by volume."""
    with _histories(data, interval, options | {"lag": 0}) as (histories, _):
        return histories.backtest()


def fit(data: Data, interval: Interval | str = "day", *, seed: int = 0, **options: Unpack[Options]) -> MixtureModel:
    """A model whose new ads start from what this fleet's history shows."""
    with _histories(data, interval, options) as (histories, _):
        return fit_fleet(default_model(Interval(interval)), histories.sample(seed), seed, lambda _: None).model


def fit_grid(data: Data, *, horizon: int = 1, **options: Unpack[Options]) -> pl.DataFrame:
    """Each ad's sigmas in the reference model, for daily data."""
    with _histories(data, Interval.DAY, options) as (histories, _):
        return histories.search_grid(horizon)


def _grouping(group_by: str | Sequence[str], watched: Collection[str] = ()) -> Grouping:
    return Grouping.of([group_by] if isinstance(group_by, str) else group_by, watched)


@contextmanager
def _histories(
    data: Data, interval: Interval | str, options: Options, rules: Rules | None = None, grouping: Grouping = Grouping()
) -> Iterator[tuple[Histories, EventTable]]:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"Unknown option {unknown.pop()!r}. The options are {', '.join(Options.__annotations__)}.")
    engine = make_engine(interval, options.get("model"))
    estimator = Estimator(
        engine, options.get("lag"), options.get("calendar"), options.get("calendars"), rules, grouping=grouping
    )
    table = read_data(data, estimator.calendars.names, grouping.sources)
    histories = Histories(estimator, partial(whole_ads, table))
    yield histories, table
    if histories.collapsed:
        warnings.warn(
            f"The particle cloud collapsed in {histories.collapsed:,} rows. Use more particles.", stacklevel=4
        )
