"""Inputs for the benchmarks."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import polars as pl

from benchmarks.harness import Run, run_peer
from ctronline import Fleet, simulate
from ctrstream.files.writing import table_writer, write_table

COLUMNS = ("ad_id", "timestamp", "impressions", "clicks")
START = date(2020, 1, 6)


def fleets(run: Run, ads: int, days: int, interval: str = "day") -> Iterator[pl.DataFrame]:
    """A fleet without pauses, in parts of whole ads. Beyond the first part, ads repeat it under other ids."""
    per_part = min(ads, max(1_000_000 // (days * (1 if interval == "day" else 24)), 1))
    part = simulate(Fleet(per_part, days, interval, START, pauses=False, seed=run.seed)).select(COLUMNS)
    for number, first in enumerate(range(0, ads, per_part)):
        chosen = part.filter(pl.col("ad_id").str.slice(3).cast(int) <= ads - first)
        yield chosen.with_columns(pl.col("ad_id") + f"-{number}")


def fleet_file(run: Run, ads: int, days: int, interval: str = "day", suffix: str = "csv") -> tuple[Path, int]:
    """The file and its number of rows."""
    path, rows = run.folder / f"events.{suffix}", 0
    with table_writer(path) as write:
        for part in fleets(run, ads, days, interval):
            write(part)
            rows += part.height
    return path, rows


def pybats_seconds(run: Run, interval: str) -> dict[str, float]:
    """For a row of a sample: its "update" alone, and a whole "loop" from file to file."""
    days = 200 if interval == "day" else 14
    write_table(sample := run.folder / "sample.csv", pl.concat(fleets(run, 100, days, interval)))
    seconds: dict[str, float] = run_peer("pybats_loop", path=sample, interval=interval, out=run.folder / "pybats.csv")
    return seconds
