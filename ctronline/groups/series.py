"""Groups' sums as the events that bring their series up to date."""

from collections.abc import Callable

import numpy as np
import polars as pl

from ctronline.events.records import MAX_COUNT, Records, blank_events
from ctronline.events.timestamps import TimeKind
from ctronline.state.states import States

_EMPTY_DAYS = 7  # After a group's last impressions, so many days of empty buckets show that it has stopped.
_KEYS = ["ad", "bucket"]


def sums_by_place(states: States, sums: Records) -> pl.DataFrame:
    """Those of these states' groups, with each one's place among them as `ad`."""
    places = pl.DataFrame({"group": states.windows["seed"].copy()}).with_row_index("ad").cast(pl.Int64)
    frame = pl.DataFrame({name: sums[name].astype(np.int64) for name in sums.dtype.names or ()})
    return frame.join(places, "group").with_columns(pl.col("impressions", "clicks").clip(0, MAX_COUNT)).drop("group")


def held_counts(states: States) -> pl.DataFrame:
    ads, places = np.nonzero(np.arange(states.counts.shape[1]) < states.windows["size"][:, None])
    counts = {name: states.counts[name][ads, places].astype(np.int64) for name in ("bucket", "impressions", "clicks")}
    return pl.DataFrame({"ad": ads.astype(np.int64), **counts})


def with_empty_buckets(states: States, totals: pl.DataFrame, last: int, per_day: int) -> pl.DataFrame:
    """Adds those up to `last` that the series lack, so that a group which has stopped is seen to have."""
    held, monitors = held_counts(states), states.monitors.stored
    absorbed = pl.DataFrame({"bucket": monitors["bucket"].astype(np.int64)}).with_row_index("ad").cast(pl.Int64)
    running = pl.concat(
        [
            absorbed.filter(monitors["observed"] > 0),
            *(each.filter(pl.col("impressions") > 0).select(_KEYS) for each in (held, totals)),
        ]
    ).sort(_KEYS)
    stop = pl.min_horizontal(
        pl.col("bucket").shift(-1).over("ad"), pl.col("bucket") + _EMPTY_DAYS * per_day + 1, last + 1
    )
    first_open = pl.lit(pl.Series(states.windows["first_open"].astype(np.int64))).gather("ad")
    gaps = running.select("ad", start=pl.max_horizontal(pl.col("bucket") + 1, first_open), stop=stop)
    empty = (
        gaps.filter(pl.col("start") < pl.col("stop"))
        .select("ad", bucket=pl.int_ranges("start", "stop"))
        .explode("bucket")
    )
    empty = empty.join(held, _KEYS, "anti").join(totals, _KEYS, "anti")
    return pl.concat([totals, empty], how="diagonal").fill_null(0)


def as_events(totals: pl.DataFrame, starts: Callable[[Records], Records]) -> Records:
    """Restatements, oldest first. A bucket that is `filling` comes as two, one for each count."""
    if "filling" in totals.columns:
        halves = totals.filter("filling")
        totals = pl.concat(
            [
                totals.with_columns(clicks=pl.when(~pl.col("filling")).then("clicks")),
                halves.with_columns(impressions=None),
            ],
            how="vertical_relaxed",
        )
    totals = totals.sort(_KEYS, maintain_order=True)
    events = blank_events(totals.height)
    events["ad"], events["replace"], events["time_kind"] = totals["ad"], True, TimeKind.INSTANT
    events["time"] = 1000 * starts(totals["bucket"].to_numpy())
    for name in ("impressions", "clicks"):
        events[name], events[f"has_{name}"] = totals[name].fill_null(0), totals[name].is_not_null()
    return events


def digests(totals: pl.DataFrame, groups: int) -> Records:
    """For each group, a number that adds up as its counts do, and that differs where they do."""
    ads, buckets, impressions, clicks = (totals[name].to_numpy() for name in (*_KEYS, "impressions", "clicks"))
    mixed = (impressions * 0x2545F4914F6CDD1D + clicks) * (2 * buckets * buckets * buckets + 1)
    found = np.zeros(groups, np.int64)
    np.add.at(found, ads, mixed)
    return found
