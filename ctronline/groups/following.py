"""Bringing live groups up to date with their sums."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from ctronline.events.records import Records
from ctronline.groups.series import digests, held_counts, sums_by_place, with_empty_buckets
from ctronline.state.states import States
from ctronline.window.counts import NO_BUCKET

_KEYS, _COUNTS = ["ad", "bucket"], ["impressions", "clicks"]
_ENOUGH_ADS = 0.9  # Of those that reported the bucket before.


class Reading(NamedTuple):
    """All groups' sums in some buckets."""

    sums: Records
    buckets: Collection[int]
    last: int  # The newest of them. The one before is among them too.
    is_over: bool  # It has ended, and nothing has come for it for a while.
    whole_since: int | None = None  # Set if these are all the sums there are: no later ones have been dropped.


def restatements(states: States, reading: Reading, lag: int, per_day: int) -> pl.DataFrame:
    """The buckets in which the states differ from the sums. `emptied` marks those whose counts have gone."""
    totals, held = sums_by_place(states, reading.sums), held_counts(states)
    # A backfill leaves in the sums only what the ads' windows hold.
    from_files = np.minimum(states.windows["backfilled"].astype(np.int64) + 1, reading.last - lag)
    first_open = pl.lit(pl.Series(np.maximum(states.windows["first_open"], from_files))).gather("ad")
    compared = totals.join(
        held.filter(pl.col("bucket").is_in(list(reading.buckets))), _KEYS, "full", suffix="_held", coalesce=True
    )
    compared = compared.filter(pl.col("bucket") >= first_open).fill_null(0)
    differs = pl.any_horizontal(pl.col(name) != pl.col(f"{name}_held") for name in _COUNTS)
    is_last, is_ready = pl.col("bucket") == reading.last, _ready(states, totals, reading)
    was_filling = pl.lit(pl.Series(states.windows["filling"].copy())).gather("ad") & (pl.col("impressions_held") > 0)
    filling = is_last & ~is_ready & (was_filling | (pl.col("impressions_held") == 0))
    changed = compared.filter(differs | (is_last & was_filling & ~filling)).with_columns(filling=filling)
    before = changed.select(*_KEYS, **{name: f"{name}_held" for name in _COUNTS})
    for group, gained in enumerate((digests(changed, len(states)) - digests(before, len(states))).tolist()):
        states.extras[group].digest = (states.extras[group].digest + gained + 2**63) % 2**64 - 2**63
    emptied = pl.sum_horizontal(_COUNTS) == 0
    events = with_empty_buckets(
        states, changed.select(*_KEYS, *_COUNTS, "filling", emptied=emptied), reading.last, per_day
    )
    return events.fill_null(False)


def _ready(states: States, totals: pl.DataFrame, reading: Reading) -> pl.Expr:
    """Whether a group's newest bucket is complete. If not, it will be when the next begins."""
    ads = np.zeros((2, len(states)))
    for back in range(2):
        rows = totals.filter(bucket=reading.last - back)
        ads[back, rows["ad"].to_numpy()] = rows["ads"]
    return pl.lit(pl.Series(reading.is_over & (ads[0] >= _ENOUGH_ADS * ads[1]))).gather("ad")


def missed_settled_counts(states: States, reading: Reading) -> list[int]:
    """The groups that have settled buckets which differ from the sums, and whose whole history is in these."""
    if reading.whole_since is None:
        return []
    first_open = pl.lit(pl.Series(states.windows["first_open"].astype(np.int64))).gather("ad")
    settled = digests(sums_by_place(states, reading.sums).filter(pl.col("bucket") < first_open), len(states))
    given = np.array([states.extras[group].digest for group in range(len(states))], np.int64)
    given -= digests(held_counts(states).filter(pl.col("bucket") >= first_open), len(states))
    monitors = states.monitors.stored
    first = np.where(monitors["observed"] > 0, monitors["levels"]["first"], states.counts["bucket"][:, 0])
    differing = (settled != given) & (first > reading.whole_since) & (states.windows["first_open"] > NO_BUCKET)
    return [group for group in np.flatnonzero(differing).tolist() if not states.extras[group].history]
