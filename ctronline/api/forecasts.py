"""Forecasts any number of buckets ahead, and each ad's weekly profile."""

import numpy as np
import polars as pl

from ctronline.api.frames import rows_frame
from ctronline.calendar import REST_DAY, WEEKDAYS
from ctronline.engines.base import allocate
from ctronline.engines.estimate import NEXT, RATES
from ctronline.errors import InputError
from ctronline.estimator import Advance, Estimator
from ctronline.events.records import Records, blank_events
from ctronline.state.states import States
from ctronline.window.arrival import AS_STORED
from ctronline.window.plan import STEP, Plan

MAX_HORIZON = 10_000
_COLUMNS = RATES[:NEXT]


def forecast_states(estimator: Estimator, ad_ids: pl.Series, states: States, horizon: int) -> pl.DataFrame:
    """The `horizon` buckets after each ad's newest. A forecast is a row for a bucket that has no impressions yet."""
    if not 1 <= horizon <= MAX_HORIZON:
        raise InputError(f"The horizon must be between 1 and {MAX_HORIZON:,} buckets.")
    past, _ = estimator.plan(states, blank_events(0), finish=True, arrival=AS_STORED)
    future: Records = np.zeros((len(past.walks), horizon), STEP)
    future["ad"], future["report"], future["future"] = past.walks["ad"][:, None], True, True
    future["bucket"] = past.steps["bucket"][past.walks["stop"] - 1, None] + 1 + np.arange(horizon)
    future = future.ravel()
    estimator.fill_slots(states, future)

    past.steps["report"] = past.steps["latest"] = past.steps["feeds"] = False
    plan = Plan(past.walks.copy(), np.insert(past.steps, np.repeat(past.walks["stop"], horizon), future))
    added = np.arange(len(plan.walks)) * horizon
    plan.walks["stop"] += added + horizon
    for name in ("start", "absorbed"):
        plan.walks[name] += added
    plan.walks["unsmoothed"] = plan.walks["smoothed"] = plan.walks["start"]
    plan.walks["kept"] = -1
    out = allocate(estimator.engine, plan)
    estimator.engine.walker(states.clouds, 0, out)(plan)
    rows = Advance(future, out.rates, states.windows["calendar"][future["ad"]], out.states, out.outlooks, 0)
    ahead = pl.Series("horizon", np.tile(np.arange(1, horizon + 1), len(plan.walks)))
    return rows_frame(estimator, ad_ids, rows).select("ad_id", "bucket", ahead, *_COLUMNS)


def weekly_profiles(estimator: Estimator, ad_ids: pl.Series, rows: Advance) -> pl.DataFrame:
    """Each ad's latest effects on the logit, for every weekday and local hour. `rows` must have its states."""
    per_day, last = estimator.interval.per_day, np.flatnonzero(np.diff(rows.steps["ad"], append=-1))
    places, slots = np.repeat(last, 7 * per_day), np.tile(np.arange(7 * per_day), len(last))
    parts = estimator.engine.components(rows.states[places], slots)
    weekdays = (slots // per_day - REST_DAY + estimator.calendars.rest_days[rows.calendars[places]]) % 7
    return pl.DataFrame(
        {
            "ad_id": ad_ids.gather(rows.steps["ad"][places]),
            "weekday": pl.Series(WEEKDAYS, dtype=pl.Enum(WEEKDAYS)).gather(weekdays),
            "hour": slots % per_day,
            "weekday_effect": parts.weekday,
            "hour_effect": parts.hour,
        }
    )
