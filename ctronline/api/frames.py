"""Rows to data frames."""

import numpy as np
import polars as pl

from ctronline.calendar import Interval
from ctronline.engines.estimate import CTR, RATES, SMOOTHED, Estimate
from ctronline.estimator import Advance, Estimator
from ctronline.events.bucketing import Indices
from ctronline.events.records import Records


def rows_frame(estimator: Estimator, ad_ids: pl.Series, rows: Advance) -> pl.DataFrame:
    """The estimates' columns, with `bucket` as a date, or for hours as its start in UTC."""
    steps, rates = rows.steps, np.ascontiguousarray(rows.rates.T)
    columns = {name: pl.Series(rates[index], nan_to_null=index >= SMOOTHED) for index, name in enumerate(RATES)}
    columns["bucket"] = bucket_labels(estimator, rows.calendars, steps["bucket"])
    return pl.DataFrame(
        {
            "ad_id": ad_ids.gather(steps["ad"]),
            **{name: columns[name] if name in columns else steps[name].copy() for name in Estimate._fields},
            **(_components(estimator, rows) if len(rows.states) else {}),
        }
    )


def _components(estimator: Estimator, rows: Advance) -> dict[str, pl.Series]:
    """Effects add to the logit of `trend_ctr` to give that of `ctr`. The residual takes `ctr` to the observed CTR."""
    steps, ordinary_slots = rows.steps, estimator.calendars.slots(rows.calendars, rows.steps["bucket"], holidays=False)
    ordinary, actual = (estimator.engine.components(rows.states, slots) for slots in (ordinary_slots, steps["slot"]))
    observed = np.divide(
        steps["clicks"], steps["impressions"], out=np.full(len(steps), np.nan), where=steps["impressions"] > 0
    )
    columns = {
        "weekday_effect": ordinary.weekday,
        "hour_effect": ordinary.hour,
        "holiday_effect": (actual.weekday - ordinary.weekday) + (actual.hour - ordinary.hour),
        "short_lived_effect": actual.short_lived,
        "residual": observed - rows.rates[:, CTR],
    }
    return {name: pl.Series(values.astype(np.float32), nan_to_null=True) for name, values in columns.items()}


def bucket_labels(estimator: Estimator, calendars: Indices, buckets: Records) -> pl.Series:
    if estimator.interval is Interval.DAY:
        return pl.Series(np.ascontiguousarray(buckets, np.int32)).cast(pl.Date)
    return pl.Series(estimator.calendars.starts(calendars, buckets) * 1000).cast(pl.Datetime("ms", "UTC"))
