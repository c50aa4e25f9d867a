"""Labels for a fleet's ads, and things that happen to a whole campaign."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl

_PLACEMENTS = ("search", "feed", "video", "banner")


class Trouble(NamedTuple):
    """Something planted in one campaign."""

    campaign: str
    kind: Literal["rate", "mix", "volume"]  # Its CTRs fall; one cheap ad takes its traffic; or it stops.
    start: int  # Buckets from the fleet's first.
    length: int
    ad_id: str | None = None  # For `rate`, only this ad's. For `mix`, the one that grows.
    size: float = 0.6  # The share of clicks lost, or of the campaign's impressions that the ad then has.


def with_labels(events: pl.DataFrame, campaigns: int) -> pl.DataFrame:
    """Adds `campaign` and `placement`, by turns."""
    number = pl.col("ad_id").str.slice(3).cast(pl.Int64) - 1
    return events.with_columns(
        campaign=pl.format("campaign-{}", (number % campaigns + 1).cast(pl.String).str.zfill(len(str(campaigns)))),
        placement=pl.lit(pl.Series(_PLACEMENTS)).gather(number // campaigns % len(_PLACEMENTS)),
    )


def with_trouble(events: pl.DataFrame, trouble: Trouble, seed: int) -> pl.DataFrame:
    random, bucket = np.random.default_rng([seed, 2]), pl.col("timestamp").rank("dense") - 1 - trouble.start
    during = events.select(
        (pl.col("campaign") == trouble.campaign) & bucket.is_between(0, trouble.length - 1)
    ).to_series()
    if trouble.kind == "volume":
        return events.filter(~during)
    hit = (during & (events["ad_id"] == trouble.ad_id) if trouble.ad_id else during).to_numpy()
    impressions, clicks, truth = (
        events[name].to_numpy(writable=True) for name in ("impressions", "clicks", "true_ctr")
    )
    if trouble.kind == "rate":
        clicks[hit], truth[hit] = random.binomial(clicks[hit], 1 - trouble.size), truth[hit] * (1 - trouble.size)
        events = events.with_columns(dropped=pl.col("dropped") | hit)
    elif hit.any():
        others = during.to_numpy() & ~hit
        gain = trouble.size / (1 - trouble.size) * impressions[others].sum() / impressions[hit].sum()
        impressions[hit] = np.maximum(impressions[hit] * gain, 1)
        clicks[hit] = random.binomial(impressions[hit], truth[hit])
    return events.with_columns(impressions=impressions, clicks=clicks, true_ctr=truth)
