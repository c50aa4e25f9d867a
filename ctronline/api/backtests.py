"""How well each bucket was predicted, beside a trailing average."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.calendar import Interval
from ctronline.errors import InputError
from ctronline.numerics.compiling import kernel
from ctronline.numerics.lanes import Floats
from ctronline.numerics.limits import write_forecast_limits
from ctronline.numerics.scores import deviance, interval_score

WARM_UP = 7  # Each ad's first buckets are not scored.
_VOLUMES = {"under 100": 100, "100 to 10k": 10_000, "10k to 1M": 1_000_000, "1M or more": np.inf}
_SCORES = ("deviance", "interval_score", "coverage")
_FORECASTERS = ("", "trailing_")


def trailing_buckets(interval: Interval) -> int:
    return 28 if interval is Interval.DAY else 168


def score_forecasts(estimates: Iterable[pl.DataFrame], interval: Interval) -> pl.DataFrame:
    """One row for all buckets and one for each range of impressions. Each frame holds whole ads, in time order.

    Losses are geometric means over ads of each ad's mean, so that the busiest do not decide alone.
    """
    by_ad = pl.concat(_score_ads(frame, interval) for frame in estimates)
    if by_ad.is_empty():
        raise InputError(f"A backtest needs an ad with more than {WARM_UP} buckets that have impressions.")
    losses = pl.col("^.*(deviance|interval_score)$")
    table = by_ad.group_by("volume").agg(
        pl.len().alias("ads"),
        pl.col("buckets").sum(),
        (losses / pl.col("buckets") + 1e-3).log().mean().exp(),
        pl.col("^.*coverage$").sum() / pl.col("buckets").sum(),
    )
    columns = [prefix + score for score in _SCORES for prefix in _FORECASTERS]
    return table.sort(pl.col("volume").cast(pl.Enum(["all", *_VOLUMES]))).select("volume", "ads", "buckets", *columns)


def _score_ads(rows: pl.DataFrame, interval: Interval) -> pl.DataFrame:
    past = pl.col("impressions", "clicks").shift(fill_value=0).rolling_sum(trailing_buckets(interval), min_samples=1)
    rows = (
        rows.filter(pl.col("impressions") > 0)
        .with_columns(clicks=pl.min_horizontal("clicks", "impressions"))
        .with_columns(past.over("ad_id").name.prefix("past_"))
        .filter(pl.int_range(pl.len()).over("ad_id") >= WARM_UP)
    )
    impressions, clicks = rows["impressions"].to_numpy(), rows["clicks"].to_numpy()
    trailing = np.empty((rows.height, 3), np.float32)
    trailing[:, 0] = (rows["past_clicks"] + 0.5) / (rows["past_impressions"] + 1)
    _add_binomial_limits(trailing, impressions.copy())
    scores: dict[str, NDArray[Any]] = {}
    for prefix, forecast in zip(
        _FORECASTERS, (rows["expected_ctr", "expected_low", "expected_high"].to_numpy(), trailing), strict=True
    ):
        low, high = np.round(forecast[:, 1:].T * impressions)
        is_covered = (low <= clicks) & (clicks <= high)
        each = deviance(impressions, clicks, forecast[:, 0]), interval_score(clicks, low, high), is_covered
        scores |= {prefix + name: values for name, values in zip(_SCORES, each, strict=True)}
    volumes = pl.Series(list(_VOLUMES)).gather(np.searchsorted(list(_VOLUMES.values()), impressions, side="right"))
    scored = pl.DataFrame({"ad_id": rows["ad_id"], "volume": volumes, **scores}).with_columns(buckets=1)
    return pl.concat([scored, scored.with_columns(volume=pl.lit("all"))]).group_by("ad_id", "volume").sum()


@kernel
def _add_binomial_limits(forecasts: Floats, impressions: NDArray[np.int64]) -> None:
    for row in range(len(forecasts)):
        rate = min(float(forecasts[row, 0]), 1 - 1e-7)
        write_forecast_limits(forecasts[row], 0, np.log(rate / (1 - rate)), 0.0, impressions[row])
