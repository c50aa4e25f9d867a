"""`make models`: choose the default particles again, from simulated fleets alone."""

import sys
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ctronline.calendar import Interval
from ctronline.engines.mixture import design
from ctronline.engines.mixture.model import MixtureModel, default_model_path
from ctronline.estimator import Estimator
from ctronline.events.tables import read_events
from ctronline.fitting.particles import ParticleSpace, choose_particles
from ctronline.models import make_engine
from ctronline.simulation.fleets import Fleet, simulate

_CASES: dict[str, Any] = {"schedules": 0.1, "promotions": 0.05, "fraud": 0.05, "outages": 0.05}
FLEETS = {
    Interval.DAY: (
        Fleet(ads=4000, days=150, restless=0.75, impressions=(30, 5e6), seed=1, **_CASES),
        Fleet(ads=2000, days=30, impressions=(1e4, 5e6), restless=0, drops=0, seed=2),  # Short campaigns.
    ),
    Interval.HOUR: (
        Fleet(
            ads=2000,
            days=14,
            interval=Interval.HOUR,
            impressions=(30, 5e6),
            seed=1,
            sharp_hours=0.4,
            sources=0.3,
            **_CASES,
        ),
        # A calm ad's first days, in which a step that is learned slowly passes for a drop each night.
        Fleet(ads=400, days=5, interval=Interval.HOUR, impressions=(1e4, 5e6), restless=0, sharp_hours=1, seed=2),
    ),
}


def choose(interval: Interval) -> MixtureModel:
    """A new ad's level stays vague and its calendar flat, since nothing is known of users' fleets."""
    random = np.random.default_rng(0)
    history = pl.concat(
        simulate(fleet)[:, :4].with_columns(pl.col("ad_id") + f"/{fleet.seed}") for fleet in FLEETS[interval]
    )
    effects = design.regressors(interval).shape[1] - design.CALENDAR
    start = MixtureModel(
        interval, -4.0, 1.5, (0.0,) * effects, tuple(ParticleSpace(interval).draw(random) for _ in range(16))
    )
    estimator, (ad_ids, events, _) = Estimator(make_engine(interval, start)), read_events(history, [])
    plan, _ = estimator.plan(estimator.codec.new(ad_ids.to_list()), events)
    particles = choose_particles(
        start, plan.only(np.arange(len(plan.walks))), rounds=20, pool_size=256, seed=0, progress=lambda _: None
    )
    return msgspec.structs.replace(start, particles=particles)


if __name__ == "__main__":
    for each in map(Interval, sys.argv[1:] or FLEETS):
        model = choose(each)
        default_model_path(model.interval).write_bytes(msgspec.json.format(msgspec.json.encode(model)) + b"\n")
        print(f"Wrote {default_model_path(model.interval)}")
