"""The fleet table: a few figures for each ad, from its whole history."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ctronline.surface import IncidentReport, incidents_frame

_WEEK = 7 * 24 * 60  # Minutes.
_TELLING_CLICKS = 10  # With fewer, a trend only shows the prior giving way.
_SPARK_POINTS, _SPARK_HEIGHT = 24, 30


def summarise(history: pl.DataFrame, incidents: Sequence[IncidentReport]) -> pl.DataFrame:
    """One row for each ad of `series.history_of`."""
    minute, trend, judged = pl.col("minute"), pl.col("trend_ctr"), pl.col("impressions") > 0
    week_ago = trend.filter(judged & (minute.last() - minute).is_between(_WEEK, 2 * _WEEK)).last()
    figures = history.group_by("ad", maintain_order=True).agg(
        pl.col("ad_id").first(),
        pl.col("impressions", "clicks").sum(),
        ctr=pl.when(judged.any()).then(pl.col("ctr").last()),  # Or it would be the prior's.
        change=pl.when(pl.sum("clicks") >= _TELLING_CLICKS).then(trend.last() / week_ago - 1),
        first=minute.first(),
        last=minute.last(),
        rows=pl.len(),
        judged=judged.sum(),
        unexpected=pl.col("unexpected").sum(),
    )
    # A withdrawn incident was a false alarm, and cost nothing.
    stood = incidents_frame(incidents).filter(pl.col("status") != "withdrawn")
    drops = stood.group_by(ad_id=pl.coalesce("group", "ad_id")).agg(
        pl.col("clicks_lost").clip(0).sum(), incidents=pl.len(), open=(pl.col("status") == "open").any()
    )
    return (
        figures.with_columns(pl.col("ctr", "change").cast(pl.Float64).round_sig_figs(6), _sparks(history, figures))
        .join(drops, "ad_id", "left", maintain_order="left")
        .with_columns(pl.col("clicks_lost", "incidents").fill_null(0), pl.col("open").fill_null(False))
    )


def _sparks(history: pl.DataFrame, figures: pl.DataFrame) -> pl.Series:
    """The trend at evenly spaced rows, from zero to its highest, as letters from A up."""
    rows = figures["rows"].to_numpy().astype(np.int64)[:, None]
    places = np.cumsum(rows)[:, None] - rows + np.rint((rows - 1) * np.linspace(0, 1, _SPARK_POINTS)).astype(np.int64)
    trends = history["trend_ctr"].to_numpy()[places] + 1e-30
    letters = (ord("A") + np.rint(_SPARK_HEIGHT * (trends / trends.max(axis=1, keepdims=True)))).astype(np.uint8)
    return pl.Series("spark", letters.view(f"S{_SPARK_POINTS}").ravel().astype(str))
