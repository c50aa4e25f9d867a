"""How much of each day's searching went to ads, as events that the filter can track."""

import numpy as np
import polars as pl

from ctronline.calendar import Calendar, Interval
from ctronline.events.records import Records
from ctronline.events.timestamps import TimeKind

SEARCH_SHARE, CLICK_SHARE = "intent:searches", "intent:clicks"  # In place of an ad's id.


def local_days(events: Records, calendar: Calendar) -> pl.Series:
    days, zoned = np.empty(len(events), np.int32), events["time_kind"] == TimeKind.INSTANT
    days[zoned] = calendar.buckets(Interval.DAY, events["time"][zoned])
    days[~zoned] = calendar.buckets(Interval.DAY, events["time"][~zoned], local=True)
    return pl.Series("day", days).cast(pl.Date)


def daily_shares(log: pl.DataFrame) -> pl.DataFrame:
    """From the columns `day`, `impressions`, `clicks` and, if it is there, `all_clicks`. Oldest first."""
    wholes = {SEARCH_SHARE: "impressions"} | ({CLICK_SHARE: "all_clicks"} if "all_clicks" in log.columns else {})
    days = log.group_by("day").agg(pl.col(*wholes.values(), "clicks").sum())
    return pl.concat(
        days.select(ad_id=pl.lit(name), timestamp="day", impressions=whole, clicks="clicks")
        for name, whole in wholes.items()
    ).sort("timestamp", maintain_order=True)
