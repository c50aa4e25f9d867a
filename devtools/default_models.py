"""`make models`: choose the default particles again, from simulated fleets alone."""

import sys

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
from ctronline.simulation import Fleet, simulate

FLEETS = {
    Interval.DAY: (
        Fleet(ads=3000, days=150, impressions=(30, 5e6), seed=1),
        Fleet(ads=2500, days=30, impressions=(1e4, 5e6), restless=0, drops=0, seed=2),  # Short campaigns.
    ),
    Interval.HOUR: (Fleet(ads=800, days=28, interval=Interval.HOUR, impressions=(30, 5e6), seed=1),),
}


def choose(interval: Interval) -> MixtureModel:
    """A new ad's level stays vague and its calendar flat, since nothing is known of users' fleets."""
    random = np.random.default_rng(0)
    history = pl.concat(simulate(fleet).with_columns(pl.col("ad_id") + f"/{fleet.seed}") for fleet in FLEETS[interval])
    effects = design.regressors(interval).shape[1] - design.CALENDAR
    start = MixtureModel(
        interval, -4.0, 1.5, (0.0,) * effects, tuple(ParticleSpace(interval).draw(random) for _ in range(16))
    )
    estimator, (ad_ids, events, _) = Estimator(make_engine(interval, start)), read_events(history, [])
    plan = estimator.plan(estimator.codec.new(ad_ids.to_list()), events)
    particles = choose_particles(
        start, plan.only(np.arange(len(plan.walks))), rounds=16, pool_size=256, seed=0, progress=lambda _: None
    )
    return msgspec.structs.replace(start, particles=particles)


if __name__ == "__main__":
    for each in map(Interval, sys.argv[1:] or FLEETS):
        model = choose(each)
        default_model_path(model.interval).write_bytes(msgspec.json.format(msgspec.json.encode(model)) + b"\n")
        print(f"Wrote {default_model_path(model.interval)}")
