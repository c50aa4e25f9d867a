"""What the charts draw, in blocks of whole ads. The page unpacks a block only when it shows one of them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from ctronline.surface import Estimated
from ctrstream.ui.report.packing import Column, Table

_BLOCK_ROWS = 16_000


def _rates(follows: str, *names: str) -> tuple[Column, ...]:
    return tuple(Column(name, "rate", follows) for name in names)


_AD, _MINUTE = Column("ad", "whole"), Column("minute", "whole")
_FILTERED = (Column("ctr", "rate"), *_rates("ctr", "ctr_low", "ctr_high"))
_EXPECTED = (Column("expected_low", "rate"), Column("expected_high", "rate", "expected_low"))
_ESTIMATES = (_AD, _MINUTE, *_FILTERED, Column("trend_ctr", "rate"), *_EXPECTED)
_COLUMNS = {
    "history": (
        *_ESTIMATES,
        *(Column(name, "whole") for name in ("impressions", "clicks", "unexpected")),
        Column("smoothed_ctr", "rate"),
        *_rates("smoothed_ctr", "smoothed_low", "smoothed_high"),
        Column("holiday_effect", "effect"),
    ),
    "forecast": _ESTIMATES,
    "profile": (_AD, Column("weekday_effect", "effect"), Column("hour_effect", "effect")),
}

# Since the epoch. A date counts as its midnight in UTC, whatever the ad's time zone.
MINUTE = (pl.col("bucket").dt.epoch("s") // 60).alias("minute")


def history_of(estimated: Estimated) -> pl.DataFrame:
    """The rows, with `ad` as an index of `estimated.ad_ids`, and whether each fell outside its expected band."""
    steps = estimated.advance.steps
    unexpected = np.zeros(len(steps), bool)
    unexpected[steps["impressions"] > 0] = ~estimated.inside_band()
    return _by_id(estimated.rows).with_columns(MINUTE, ad=np.ascontiguousarray(steps["ad"]), unexpected=unexpected)


def series_of(estimated: Estimated, history: pl.DataFrame, horizon: int, most_rows: int) -> dict[str, pl.DataFrame]:
    """Each ad's newest `most_rows` rows, its forecast, and its effects from Monday's first bucket on."""
    ad = pl.col("ad_id").cast(pl.Enum(estimated.ad_ids)).to_physical().cast(pl.Int32).alias("ad")
    forecast = _by_id(estimated.forecast(horizon))
    profile = _by_id(estimated.weekly_profiles())
    return {
        "history": history.filter(pl.int_range(pl.len(), 0, -1).over("ad") <= most_rows),
        "forecast": forecast.with_columns(ad, MINUTE),
        "profile": profile.with_columns(ad).sort("ad", "weekday", "hour"),
    }


def _by_id(frame: pl.DataFrame) -> pl.DataFrame:
    """A group is drawn as an ad is."""
    return frame.rename({"group": "ad_id"}, strict=False)


def split(series: dict[str, pl.DataFrame]) -> Iterator[tuple[range, dict[str, Table]]]:
    """Each block's ads and tables."""
    ads = {name: frame["ad"].to_numpy() for name, frame in series.items()}
    sizes = np.bincount(np.concatenate(list(ads.values())))
    present = np.flatnonzero(sizes)
    _, firsts = np.unique((np.cumsum(sizes) - sizes)[present] // _BLOCK_ROWS, return_index=True)
    for first, stop in pairwise([*present[firsts].tolist(), len(sizes)]):
        rows = {name: slice(*np.searchsorted(ads[name], [first, stop]).tolist()) for name in series}
        yield range(first, stop), {name: Table(series[name][rows[name]], _COLUMNS[name]) for name in series}
