"""The commands as whole processes, and the Python API."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial

import polars as pl

import ctronline
from benchmarks.data import START, fleet_file, fleets, pybats_seconds
from benchmarks.harness import Figure, Run, quickest, run_command, speed_up

_SIZES = {"day": ((1, 100), (10_000, 100)), "hour": ((1, 4), (1000, 42))}  # Ads and days: about 100 rows, and 1M.


def start_up(run: Run) -> Iterator[Figure]:
    small = ("run", fleet_file(run, 1, 100)[0], "--out", run.folder / "rows.csv")
    yield Figure("ctronline --help", min(run_command("--help").seconds for _ in range(3)), "s", at_most=0.3)
    yield Figure("run, 100 rows, compiled", min(run_command(*small).seconds for _ in range(3)), "s", at_most=1.5)
    first = run_command(*small, environment={"NUMBA_CACHE_DIR": str(run.folder / "cold")})
    yield Figure("run, 100 rows, compiling first", first.seconds, "s", at_most=30)


def file_to_file(run: Run) -> Iterator[Figure]:
    for interval, ads, days, target in (("day", 10_000, 200, 30), ("hour", 2000, 42, None)):
        path, rows = fleet_file(run, ads, days, interval)
        seconds = min(
            run_command("run", path, "--interval", interval, "--out", run.folder / "rows.csv").seconds for _ in range(2)
        )
        theirs = pybats_seconds(run, interval)["loop"]
        yield speed_up(f"run, 2M {interval}s, CSV to CSV, against a PyBATS loop", seconds / rows, theirs, target)


def other_commands(run: Run) -> Iterator[Figure]:
    commands = {
        "fit": ("--out", run.folder / "model.json"),
        "fit --grid": ("--out", run.folder / "model.json"),
        "backtest": (),
        "forecast": ("--horizon", 14, "--out", run.folder / "ahead.csv"),
        "report": ("--out", run.folder / "report.html"),
    }
    for name, arguments in commands.items():
        for interval in ("day",) if "grid" in name else _SIZES:
            (small, small_rows), command = (
                fleet_file(run, *_SIZES[interval][0], interval),
                (*name.split(), "--interval", interval),
            )
            quick = min(run_command(*command, small, *arguments).seconds for _ in range(2))
            large, rows = fleet_file(run, *_SIZES[interval][1], interval)
            usage = run_command(*command, large, *arguments)
            yield Figure(
                f"{name}, {rows:,} {interval}s",
                usage.seconds,
                "s",
                detail=f"{usage.megabytes:.0f} MB; {quick:.2f} s for {small_rows}",
            )


def python_api(run: Run) -> Iterator[Figure]:
    for interval, sizes in _SIZES.items():
        for events in (pl.concat(fleets(run, *size, interval)) for size in sizes):
            seconds = quickest(partial(ctronline.estimate, events, interval))
            yield Figure(f"estimate, {events.height:,} {interval}s", seconds * 1000, "ms")
        tracker, length = ctronline.Tracker(interval), 24 if interval == "day" else 1
        times = (f"{START + timedelta(hour // 24)}T{hour % 24:02}:00" for hour in range(0, 10**6, length))
        seconds = quickest(lambda: [tracker.update(next(times), 10_000, 200) for _ in range(500)])  # noqa: B023
        yield speed_up(
            f"Tracker.update, {interval}s, against PyBATS", seconds / 500, pybats_seconds(run, interval)["update"], 5
        )


def file_scale(run: Run) -> Iterator[Figure]:
    for ads, days in ((10_000, 50), (100_000, 50), (10_000, 500), (1_000_000, 50)):
        path, rows = fleet_file(run, ads, days)
        usage = run_command("run", path, "--out", run.folder / "rows.parquet")
        detail = f"{usage.cpu_seconds / rows * 1e6:.2f} us of CPU a row"
        yield Figure(
            f"run, {ads:,} ads x {days} days, CSV to Parquet", usage.megabytes, "MB", at_most=4000, detail=detail
        )
