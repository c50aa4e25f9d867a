"""A fleet's totals as a live stream, in which clicks trail their impressions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from ctronline.calendar import Interval
from ctronline.events.records import Records

_HOUR_MS = 3_600_000
_LONG_TAIL = 1.2  # The deviation of the delay's logarithm.


@dataclass(frozen=True)
class Delivery:
    """How events reach the topic. Times are in hours, and a stall's start counts from the first bucket."""

    delay: float = 0.0  # On average.
    shape: Literal["fixed", "exponential", "long-tailed"] = "exponential"
    stall: tuple[float, float] | None = None  # The start and length of a spell in which no click is delivered.
    is_lost: bool = False  # Its clicks never come, instead of all at its end.
    ticks: int = 12  # So many times in a bucket, each ad's new impressions are sent, and its new clicks.
    seed: int = 0


def as_stream(events: pl.DataFrame, interval: Interval | str, delivery: Delivery) -> pl.DataFrame:
    """One-sided events of a simulated fleet in the order that they arrive. `arrival` says when."""
    random, ticks = np.random.default_rng([delivery.seed, 3]), delivery.ticks
    tick_ms = 24 * _HOUR_MS // Interval(interval).per_day // ticks
    starts = events["timestamp"].cast(pl.Datetime("ms")).dt.epoch("ms").to_numpy()
    rows, times = np.repeat(np.arange(events.height), ticks), (starts[:, None] + tick_ms * np.arange(ticks)).ravel()
    impressions, clicks = (
        random.multinomial(events[name].to_numpy(), [1 / ticks] * ticks).ravel() for name in ("impressions", "clicks")
    )
    shown = pl.DataFrame({"row": rows, "time": times, "arrival": times, "impressions": impressions}).filter(
        impressions > 0
    )

    # The share of a tick's clicks that comes so many ticks later. Beyond a few, ticks are taken in ever larger steps.
    lags, shares = np.unique(_delays(delivery, random) * _HOUR_MS // tick_ms, return_counts=True)
    lags, merged = np.unique(
        np.where(lags > 12, np.round(1.08 ** np.round(np.log(lags + 1e-9) / np.log(1.08))), lags)
        if len(lags) > 1
        else lags,
        return_inverse=True,
    )
    clicked = np.flatnonzero(clicks)
    late = random.multinomial(clicks[clicked], np.bincount(merged, shares) / shares.sum())
    source, lag = np.nonzero(late)
    arrivals = times[clicked][source] + tick_ms * lags[lag].astype(np.int64)
    columns = {
        "row": rows[clicked][source],
        "time": times[clicked][source],
        "arrival": arrivals,
        "clicks": late[source, lag],
    }
    stream = pl.concat([shown, _stalled(pl.DataFrame(columns), delivery, int(starts.min()))], how="diagonal").sort(
        "arrival", maintain_order=True
    )
    kept = [name for name in ("ad_id", "campaign", "placement") if name in events.columns]
    moments = {
        new: stream[old].cast(pl.Datetime("ms", "UTC")) for new, old in (("timestamp", "time"), ("arrival", "arrival"))
    }
    return events.select(kept)[stream["row"]].with_columns(
        **moments, impressions=stream["impressions"], clicks=stream["clicks"]
    )


def _delays(delivery: Delivery, random: np.random.Generator) -> Records:
    if delivery.shape == "long-tailed":
        return delivery.delay * random.lognormal(-(_LONG_TAIL**2) / 2, _LONG_TAIL, 100_000)
    return (
        random.exponential(delivery.delay, 100_000) if delivery.shape == "exponential" else np.array([delivery.delay])
    )


def _stalled(clicks: pl.DataFrame, delivery: Delivery, first: int) -> pl.DataFrame:
    if not delivery.stall:
        return clicks
    start, end = (first + round(hours * _HOUR_MS) for hours in (delivery.stall[0], sum(delivery.stall)))
    is_held = pl.col("arrival").is_between(start, end, "left")
    return (
        clicks.filter(~is_held)
        if delivery.is_lost
        else clicks.with_columns(arrival=pl.when(is_held).then(end).otherwise("arrival"))
    )
