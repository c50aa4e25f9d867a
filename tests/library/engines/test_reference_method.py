"""The bootstrap engine and the grid search, against independent filters."""

import json
import math
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from scipy.special import logit
from scipy.stats import binom

from ctronline import Calendar, Interval, Sigmas, estimate, fit_grid
from ctronline.engines.mixture.model import MixtureModel, Particle
from ctronline.estimator import Estimator
from ctronline.events.tables import read_events
from ctronline.fitting import grid
from ctronline.models import make_engine
from tests.library.engines.reference_model import CHECKED_MODEL as MODEL
from tests.library.engines.reference_model import HOLIDAYS, START, draw, kalman

CALENDAR = Calendar(dates=[START + timedelta(day) for day in HOLIDAYS])


def plan_of(series, model):
    estimator = Estimator(make_engine("day", model), 1000, CALENDAR)
    ad_ids, events, _ = read_events(series, [])
    return estimator.engine, estimator.plan(estimator.codec.new(ad_ids.to_list()), events)[0]


def test_likelihood_and_filtered_means_match_the_particles_package():
    """The file is what `python -m benchmarks.particles_peer` wrote, with a million particles."""
    theirs = json.loads(Path(__file__).with_name("particles_package.json").read_text())
    days = [START + timedelta(day) for day in range(len(theirs["clicks"]))]
    series = pl.DataFrame(
        {"ad_id": "a", "timestamp": days, "impressions": theirs["impressions"], "clicks": theirs["clicks"]}
    )
    model = replace(MODEL, particles=300_000)
    engine, plan = plan_of(series, model)
    n, y = series["impressions"].to_numpy(), series["clicks"].to_numpy()
    ours = engine.log_likelihoods(plan) + binom.logpmf(y, n, (y + 0.5) / (n + 1))
    assert ours.sum() == pytest.approx(theirs["log_likelihood"], abs=0.1)
    assert logit(estimate(series, model=model, calendar=CALENDAR)["ctr"]).to_list() == pytest.approx(
        theirs["means"], abs=0.02
    )


def test_bands_match_a_kalman_filter_where_counts_are_large():
    series = draw(MODEL, 1, 30, 100_000, seed=1, holidays=HOLIDAYS)
    rows, (means, deviations, _) = (
        estimate(series, model=replace(MODEL, particles=400_000), calendar=CALENDAR),
        kalman(MODEL, series, HOLIDAYS),
    )
    assert logit(rows["ctr"]).to_numpy() == pytest.approx(means, abs=0.015)
    assert logit(rows["ctr_high"]).to_numpy() == pytest.approx(means + 1.96 * deviations, abs=0.025)


def test_the_mixture_set_to_the_reference_model_matches_a_million_particles():
    model = replace(MODEL, particles=1_000_000, sigmas=Sigmas(0.1, math.exp(-5), 0))
    off = dict.fromkeys(Particle.__struct_fields__, 0.0) | {"weight": 1.0, "shock_rate": 1e-9}
    settings = {"noise": 0.1, "slope_noise": math.exp(-5), "damping": 1.0, "weekend_prior": 0.1, "weekday_prior": 0.1}
    mixture = MixtureModel(
        Interval.DAY, model.level, model.level_deviation, (0,) * 6, (Particle(**off | settings),) * 16
    )
    series = draw(model, 1, 35, 2000, seed=2, holidays=HOLIDAYS)
    points, gaussians = (estimate(series, model=each, lag=7, calendar=CALENDAR) for each in (model, mixture))
    for name in (
        "ctr",
        "ctr_low",
        "ctr_high",
        "trend_ctr",
        "smoothed_ctr",
        "smoothed_low",
        "smoothed_high",
        "expected_ctr",
        "next_ctr",
        "next_high",
    ):
        assert points[name].to_numpy() == pytest.approx(gaussians[name].to_numpy(), rel=0.02), name


def test_a_collapse_is_reported():
    with pytest.warns(UserWarning, match="collapsed in"):
        estimate(draw(MODEL, 1, 30, 10**7, seed=3), model=replace(MODEL, particles=100))


def test_each_ad_has_its_own_sigmas_and_random_numbers():
    one = draw(MODEL, 1, 20, 1000, seed=4)
    twins = pl.concat([one, one.with_columns(ad_id=pl.lit("twin"))])
    model = replace(MODEL, particles=5000)
    usual, noisy = (estimate(twins, model=each) for each in (model, replace(model, ads={"twin": Sigmas(v=1.0)})))
    assert usual[:20].equals(noisy[:20])
    assert usual["ctr"][19] != usual["ctr"][39] == pytest.approx(usual["ctr"][19], rel=0.05)
    assert noisy["next_high"][39] > 2 * usual["next_high"][39]


@pytest.mark.parametrize("horizon", [1, 5])
def test_the_grids_criterion_matches_a_kalman_filters(horizon):
    series, points = (
        draw(MODEL, 1, 80, 10**6, seed=5, holidays=HOLIDAYS),
        np.array([[0.15, -5, -5], [0.1, -7, -4], [0.3, -3, -9]]),
    )
    ours = grid.criterion(plan_of(series, MODEL)[1].steps, 6, points, horizon, MODEL)
    theirs = [
        kalman(replace(MODEL, sigmas=Sigmas(v, *np.exp(logs))), series, HOLIDAYS, horizon)[2] for v, *logs in points
    ]
    assert ours - ours[0] == pytest.approx(np.array(theirs) - theirs[0], abs=0.1)


def test_the_grid_recovers_sigmas_within_a_step():
    truth = replace(MODEL, sigmas=Sigmas(0.1, math.exp(-6), math.exp(-3.9)))
    found = fit_grid(draw(truth, 60, 180, 10**6, seed=6))
    near = found.select(
        (pl.col("sigma_v") - 0.1).abs() < 0.051,
        (pl.col("log_sigma_delta") + 6).abs() <= 1,
        (pl.col("log_sigma_epsilon") + 4).abs() <= 1,
    )
    assert near.select(pl.all_horizontal(pl.all()).mean()).item() > 0.8
    assert grid.model_of(found).sigmas == Sigmas(0.1, math.exp(-6), math.exp(-4))
