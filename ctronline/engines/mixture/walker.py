"""The memory that a walk works in."""

from typing import NamedTuple

from numba.extending import register_jitable

from ctronline.engines.estimate import RATES
from ctronline.engines.mixture.bands import write_bands, write_forecasts
from ctronline.engines.mixture.cloud import Cloud, view_cloud
from ctronline.engines.mixture.queues import QUEUE_ROWS, Queue, enqueue, is_waiting, view_queue
from ctronline.engines.mixture.step import Forecast, Gaussian
from ctronline.engines.mixture.tables import SHOCK_RATE, SHOCK_VARIANCE, Tables
from ctronline.numerics.compiling import inline
from ctronline.numerics.lanes import Floats, Lanes, Rows, Scalars, as_rows, as_scalars

_COLUMNS = len(RATES)


class Walker(NamedTuple):
    tables: Tables
    prior: Cloud
    cloud: Cloud
    ahead: Cloud  # A copy, moved to a bucket without impressions.
    link: Rows  # With room for a whole signal.
    response: Rows  # After the state's rows, the variance that the hour's residual had.
    bands: Queue
    forecasts: Queue
    rates: Floats


@register_jitable  # type: ignore[untyped-decorator]
def walker_rows(tables: Tables) -> int:
    return int(2 * (QUEUE_ROWS + len(tables.prior) + tables.regressors.shape[1] + 2))


@inline
def make_walker(tables: Tables, zeros: Rows, rates: Floats) -> Walker:
    states, size, rows = tables.regressors.shape[1], len(tables.prior), zeros + 2 * QUEUE_ROWS
    prior, link = view_cloud(as_rows(tables.prior), states), rows + 2 * size
    cloud, ahead = view_cloud(rows, states), view_cloud(rows + size, states)
    bands, forecasts = view_queue(zeros, as_scalars(rates)), view_queue(zeros + QUEUE_ROWS, as_scalars(rates))
    return Walker(tables, prior, cloud, ahead, link, link + (states + 2), bands, forecasts, rates)


@inline
def regressors_of(walker: Walker, slot: int) -> Scalars:
    return as_scalars(walker.tables.regressors[slot])


@inline
def queue_band(walker: Walker, row: int, column: int, weight: Lanes, logit: Gaussian) -> None:
    if enqueue(walker.bands, row * _COLUMNS + column, weight, logit, 0):
        write_bands(walker.bands)


@inline
def queue_forecast(walker: Walker, row: int, column: int, weight: Lanes, logit: Forecast, impressions: int) -> None:
    if enqueue(walker.forecasts, row * _COLUMNS + column, weight, Gaussian(logit.mean, logit.variance), impressions):
        _write_forecasts(walker)


@inline
def empty_queues(walker: Walker) -> None:
    if is_waiting(walker.bands):
        write_bands(walker.bands)
    if is_waiting(walker.forecasts):
        _write_forecasts(walker)


@inline
def _write_forecasts(walker: Walker) -> None:
    settings = walker.tables.settings
    write_forecasts(walker.forecasts, as_scalars(settings[SHOCK_RATE]), as_scalars(settings[SHOCK_VARIANCE]))
