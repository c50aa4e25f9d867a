"""Next-bucket losses on each CSV file of a folder, as shares of those of PyBATS tuned in hindsight.

A file has `ad_id`, `timestamp`, `impressions` and `clicks`, with one row for each ad and day or hour.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

import ctronline
from benchmarks.harness import run_peer
from ctronline.numerics.scores import deviance, interval_score

_WARM_UP, _FEWEST_CLICKS, _DRAWS = 14, 30, 1000


def read_series(path: Path) -> tuple[pl.DataFrame, str]:
    """The file's events, each with the `gap` of empty buckets before it, and its interval."""
    events = (
        pl.read_csv(path, schema_overrides={"ad_id": pl.String, "timestamp": pl.String})
        .with_columns(pl.col("timestamp").str.to_datetime(), clicks=pl.min_horizontal("clicks", "impressions"))
        .filter(pl.col("impressions") > 0, pl.col("clicks").sum().over("ad_id") >= _FEWEST_CLICKS)
        .sort("ad_id", "timestamp")
    )
    interval, hours = ("hour", 1) if events["timestamp"].dt.hour().n_unique() > 1 else ("day", 24)
    gap = pl.col("timestamp").diff().over("ad_id").dt.total_hours() // hours - 1
    return events.select("ad_id", "timestamp", "impressions", "clicks", gap=gap.fill_null(0)), interval


def losses(events: pl.DataFrame, mean: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> NDArray[np.float64]:
    """Deviance and interval score, each a geometric mean over series, and the band's coverage. Limits are in clicks."""
    impressions, clicks = events["impressions"].to_numpy(), events["clicks"].to_numpy()
    scored = events.with_columns(
        deviance=deviance(impressions, clicks, mean),
        interval=interval_score(clicks, low, high),
        covered=(low <= clicks) & (clicks <= high),
        busy=impressions * mean >= 10,
    ).filter(pl.int_range(pl.len()).over("ad_id") >= _WARM_UP)
    by_series = scored.group_by("ad_id").agg(pl.col("deviance", "interval").mean()).drop("ad_id").to_numpy()
    return np.append(np.exp(np.log(by_series + 1e-9).mean(axis=0)), scored.filter("busy")["covered"].to_numpy().mean())


def our_losses(events: pl.DataFrame, interval: str) -> NDArray[np.float64]:
    rows = ctronline.estimate(events, interval).filter(pl.col("impressions") > 0).sort("ad_id", maintain_order=True)
    low, high = np.round(rows["expected_low", "expected_high"].to_numpy().T * events["impressions"].to_numpy())
    return losses(events, rows["expected_ctr"].to_numpy(), low, high)


def best_pybats_losses(events: pl.DataFrame, interval: str) -> NDArray[np.float64]:
    """Each loss has its own best setting. A setting whose arithmetic breaks down on the file is passed over."""
    with tempfile.TemporaryDirectory() as folder:
        events.write_csv(path := Path(folder, "events.csv"))
        run_peer("pybats_forecasts", path=path, interval=interval, out=(out := Path(folder, "shapes.npy")))
        shapes = np.load(out)
    random, each = np.random.default_rng(0), []
    for first, second in np.maximum(shapes[np.isfinite(shapes).all(axis=(1, 2))], 1e-9):
        draws = random.binomial(events["impressions"].to_numpy(), random.beta(first, second, (_DRAWS, events.height)))
        low, high = np.quantile(draws, [0.025, 0.975], axis=0, method="inverted_cdf")
        each.append(losses(events, first / (first + second), low, high))
    return np.asarray(np.min(each, axis=0)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    if not (paths := sorted(parser.parse_args().folder.glob("*.csv"))):
        parser.error("the folder has no CSV file")
    ratios = []
    print(f"{'File':30} {'Series':>7} {'Deviance':>9} {'Interval':>9} {'Band holds':>11}")
    for path in paths:
        events, interval = read_series(path)
        ours = our_losses(events, interval)
        ratios.append(ours[:2] / best_pybats_losses(events, interval))
        series = events["ad_id"].n_unique()
        print(f"{path.stem:30} {series:7} {ratios[-1][0]:9.3f} {ratios[-1][1]:9.3f} {ours[2]:11.1%}", flush=True)
    print("{:38} {:9.3f} {:9.3f}".format("Geometric mean", *np.exp(np.log(ratios).mean(axis=0))))


if __name__ == "__main__":
    main()
