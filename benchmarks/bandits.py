"""The feed's Beta distributions: their coverage, and a bandit's regret."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.stats import beta

from benchmarks.harness import Figure, Run
from ctronline import Fleet, simulate
from ctrstream.factory import make_estimator
from ctrstream.local import LocalService
from ctrstream.settings import Settings
from ctrstream.sources.frames import replay
from examples.thompson import Ctronline, DiscountedCounts, regret


def beta_coverage(fleet: Fleet) -> float:
    """How often the limits hold the truth, when read just before each bucket."""
    service, events, held = LocalService(make_estimator(Settings(interval=fleet.interval))), simulate(fleet), []  # type: ignore[arg-type]
    for bucket in events.partition_by("timestamp", maintain_order=True):
        start = bucket["timestamp"].cast(pl.Datetime("ms")).dt.epoch("s")[0]
        places = beta.cdf(bucket["true_ctr"], *np.array(service.betas(bucket["ad_id"].to_list(), start)).T)
        held.append(np.abs(places - 0.5) <= 0.475)
        service.process(next(replay(bucket, [])), start + 86_400)
    return float(np.concatenate(held).mean())


def bandits(run: Run) -> Iterator[Figure]:
    for fleet in (Fleet(400, 120, seed=run.seed), Fleet(200, 14, "hour", seed=run.seed)):
        held = 100 * beta_coverage(fleet)
        yield Figure(f"The truth in the Betas' 95% limits, {fleet.interval}s", held, "%", at_least=92, at_most=98)
    seeds = range(run.seed, run.seed + 5)
    ours = float(np.mean([regret(Ctronline(), seed) for seed in seeds]))
    theirs, hours = min(
        (float(np.mean([regret(DiscountedCounts(hours), seed) for seed in seeds])), hours)
        for hours in (6, 12, 24, 48, 96, 192, 10_000)
    )
    detail = f"{ours:.1%} against {theirs:.1%}, with a half-life of {hours} hours"
    yield Figure(
        "Thompson sampling's regret, against discounted counts", ours / theirs, "x", at_most=0.7, detail=detail
    )
