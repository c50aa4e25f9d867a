"""The engines on one core, beside PyBATS and `particles`, and on lesser CPUs."""

import math
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from scipy.special import logit

from benchmarks.data import fleets, pybats_seconds
from benchmarks.harness import Figure, Run, quickest, run_peer, speed_up
from ctronline import BootstrapModel, Sigmas
from ctronline.api.frames import rows_frame
from ctronline.estimator import Estimator, Want
from ctronline.events.tables import read_events
from ctronline.models import Model, make_engine
from tests.library.engines.reference_model import draw

_AVX2 = "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+avx,+avx2,+fma,+bmi,+bmi2"
_CPUS = {"AVX2 only": ("haswell", _AVX2), "a generic CPU": ("generic", "")}


def backfill(events: pl.DataFrame, interval: str, model: Model | None = None) -> tuple[float, pl.DataFrame]:
    """Seconds a bucket from events to all output fields and incidents, and the rows."""
    estimator, (ad_ids, records, _) = Estimator(make_engine(interval, model), threads=1), read_events(events, [])
    names, results = ad_ids.to_list(), []
    seconds = quickest(
        lambda: results.append(estimator.advance(estimator.codec.new(names), records, Want(finish=True))), 4
    )
    return seconds / len(records), rows_frame(estimator, ad_ids, results[-1])


def _sample(run: Run, interval: str) -> pl.DataFrame:
    return pl.concat(fleets(run, 1000, 200, interval) if interval == "day" else fleets(run, 200, 30, interval))


def against_pybats(run: Run) -> Iterator[Figure]:
    for interval, target in (("day", 30), ("hour", 15)):
        ours, theirs = backfill(_sample(run, interval), interval)[0], pybats_seconds(run, interval)["update"]
        yield speed_up(f"Backfill of {interval}s, all fields, against PyBATS' update", ours, theirs, target)


def against_particles(run: Run) -> Iterator[Figure]:
    """On series from the reference model. `particles` and the bootstrap engine are given the true sigmas."""
    model = BootstrapModel(
        10_000, Sigmas(0.1, math.exp(-7), math.exp(-8)), level=-6, level_deviation=0.3, slope_deviation=0.002
    )
    events = draw(model, 200, 180, 1_000_000, run.seed)
    few = events.head(8 * 180)
    series = [ad.select("impressions", "clicks").to_dict(as_series=False) for ad in few.partition_by("ad_id")]
    results = run_peer("particles_filter", series=series, model=msgspec.to_builtins(model), holidays=[])
    theirs, truth = sum(each["seconds"] for each in results) / few.height, few["truth"].to_numpy()
    seconds, rows = backfill(events, "day")
    yield speed_up("Backfill of days, against particles at 10,000", seconds, theirs, 600)
    our_error = np.std(logit(rows["ctr"].head(few.height).to_numpy()) - truth)
    their_error = np.std(np.concatenate([each["means"] for each in results]) - truth)
    yield Figure(
        "  its error in logit CTR, against theirs",
        our_error / their_error,
        "x",
        at_most=1,
        detail=f"{our_error:.3f} against {their_error:.3f}",
    )
    yield speed_up("The bootstrap engine, against particles, both at 10,000", backfill(few, "day", model)[0], theirs, 5)


def on_other_cpus(run: Run) -> Iterator[Figure]:
    events, path = _sample(run, "day"), run.folder / "events.parquet"
    events.write_parquet(path)
    native, rows = backfill(events, "day")
    for name, (cpu, features) in _CPUS.items():
        environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
        seconds = float(subprocess.check_output([sys.executable, "-m", __name__, path], env=environment))
        yield Figure(
            f"Backfill of days compiled for {name}", seconds * 1e6, "us", detail=f"native {native * 1e6:.3g} us"
        )
        other, columns = (
            pl.read_parquet(path.with_name("rows.parquet")),
            ["ctr", "ctr_high", "next_ctr", "smoothed_ctr"],
        )
        difference = np.abs(other[columns].to_numpy() / rows[columns].to_numpy() - 1)
        yield Figure(
            "  largest relative difference from native",
            difference.max(),
            "",
            at_most=0.01,
            detail=f"median {np.median(difference):.1g}",
        )


if __name__ == "__main__":
    elapsed, estimates = backfill(pl.read_parquet(sys.argv[1]), "day")
    estimates.write_parquet(Path(sys.argv[1]).with_name("rows.parquet"))
    print(elapsed)
