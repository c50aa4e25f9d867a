"""With default settings, on fleets whose truth is known."""

import math
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

from ctronline import BootstrapModel, Calendar, Fleet, Sigmas, estimate, fit, simulate
from ctronline.numerics.scores import deviance
from tests.library.engines.reference_model import draw, kalman

NEW_YORK = Calendar("America/New_York", "US")


def with_truth(events, *arguments, **options):
    rows = estimate(events, *arguments, **options)
    return rows.join(
        events.drop("impressions", "clicks"),
        left_on=["ad_id", "bucket"],
        right_on=["ad_id", "timestamp"],
        maintain_order="left",
    )


def error(rows, name):
    return float(np.sqrt(np.mean((logit(rows[name].to_numpy()) - logit(rows["true_ctr"].to_numpy())) ** 2)))


def held(rows, band):
    return rows.select(pl.col("true_ctr").is_between(f"{band}_low", f"{band}_high").mean()).item()


@pytest.mark.parametrize(
    "fleet", [Fleet(400, 120, drops=0, seed=11), Fleet(80, 21, "hour", drops=0, seed=12)], ids=["days", "hours"]
)
def test_bands_hold_the_truth_and_smoothing_helps(fleet):
    rows = with_truth(simulate(fleet), fleet.interval)
    assert 0.91 < held(rows, "ctr") < 0.98
    assert 0.91 < held(rows, "smoothed") < 0.98
    assert error(rows, "smoothed_ctr") < 0.85 * error(rows, "ctr")


@pytest.mark.parametrize(("log_delta", "days"), [(-5, 60), (-4, 40), (-3, 25)])
def test_short_series_with_a_fast_trend_come_close_to_the_filter_that_knows_the_sigmas(log_delta, days):
    model = BootstrapModel(
        sigmas=Sigmas(0.1, math.exp(log_delta), math.exp(-8)), level=-5, level_deviation=0.3, weekday_deviation=0.08
    )
    events = draw(model, 80, days, 500_000, seed=days)
    events = events.with_columns(true_ctr=expit(events["truth"]), day=pl.int_range(pl.len()).over("ad_id"))
    oracle = np.concatenate([kalman(model, series)[0] for series in events.partition_by("ad_id")])
    rows = with_truth(events.with_columns(oracle=expit(oracle))).filter(pl.col("day") >= 7, pl.col("clicks") > 20)
    assert error(rows, "ctr") < 1.3 * error(rows, "oracle")
    assert error(rows, "smoothed_ctr") < 0.9 * error(rows, "ctr")
    assert 0.9 < held(rows, "ctr") < 0.99


def hourly(start, days, ads=30):
    """A daily cycle that comes three hours later at weekends and on holidays, and nights with almost no traffic."""
    random, local = (
        np.random.default_rng(0),
        pl.datetime_range(
            start, date.fromordinal(start.toordinal() + days), "1h", time_zone=NEW_YORK.timezone, eager=True
        ),
    )
    hour, holiday = local.dt.hour().to_numpy(), np.array([NEW_YORK.is_holiday(day) for day in local.dt.date()])
    resting = (local.dt.weekday() >= 6).to_numpy() | holiday
    truth = expit(-3.5 + 0.35 * np.cos(2 * np.pi * (hour - 12 - 3 * resting) / 24) + 0.15 * resting)
    frames = []
    for ad in range(ads):
        impressions = random.poisson(np.where((hour >= 1) & (hour <= 5), 2, 20_000))
        clicks = random.binomial(impressions, truth * np.exp(random.normal(0, 0.04, len(hour))))
        columns = {
            "impressions": impressions,
            "clicks": clicks,
            "true_ctr": truth,
            "hour": hour,
            "holiday": holiday,
            "resting": resting,
        }
        frames.append(
            pl.DataFrame(
                {"ad_id": f"ad{ad}", "timestamp": local.dt.convert_time_zone("UTC").dt.cast_time_unit("ms"), **columns}
            )
        )
    return pl.concat(frames)


@pytest.mark.parametrize(
    ("start", "change"), [(date(2026, 2, 8), date(2026, 3, 8)), (date(2026, 10, 4), date(2026, 11, 1))]
)
def test_the_daily_cycle_follows_the_local_clock_when_it_changes(start, change):
    events = hourly(start, 31)
    after = (pl.col("bucket").dt.date() >= change) & (pl.col("hour") > 5)
    local, fixed = (
        with_truth(events, "hour", calendar=each).filter(after) for each in (NEW_YORK, Calendar("Etc/GMT+5", "US"))
    )
    assert error(local, "expected_ctr") < 0.025
    assert error(local, "expected_ctr") < 0.7 * error(fixed, "expected_ctr")


def test_weekends_nights_and_holidays_are_predicted():
    events = hourly(date(2026, 8, 10), 29)  # It ends with Labor Day.
    rows, unaware = (
        with_truth(events, "hour", calendar=each).filter(pl.col("bucket").dt.date() > date(2026, 8, 28))
        for each in (NEW_YORK, Calendar(NEW_YORK.timezone))
    )
    daytime = pl.col("hour") > 5
    assert error(rows.filter("resting", daytime), "expected_ctr") < 0.025
    assert error(rows.filter("holiday", daytime), "expected_ctr") < 0.5 * error(
        unaware.filter("holiday", daytime), "expected_ctr"
    )
    assert held(rows.filter(pl.col("hour").is_between(1, 5)), "ctr") > 0.9


@pytest.mark.parametrize("interval", ["day", "hour"])
def test_a_fitted_model_starts_unseen_ads_better(interval):
    def fleet(seed):
        """Ads of one advertiser: alike in level and in their cycle."""
        events = simulate(
            Fleet(120, 60 if interval == "day" else 8, interval, impressions=(1e3, 3e4), drops=0, seed=seed)
        )
        cycle = (pl.col("timestamp").dt.weekday() >= 6) if interval == "day" else pl.col("timestamp").dt.hour() > 11
        rate = events.select(
            0.08 * (pl.col("true_ctr") / pl.col("true_ctr").mean().over("ad_id")).clip(0, 5) * (0.4 * cycle).exp()
        )
        return events.with_columns(clicks=np.random.default_rng(seed).binomial(events["impressions"], rate.to_series()))

    def first_losses(model):
        rows = estimate(fleet(2), interval, model=model).group_by("ad_id").head(7)
        return np.log(
            deviance(*(rows[name].to_numpy() for name in ("impressions", "clicks", "expected_ctr")))
            .reshape(-1, 7)
            .sum(axis=1)
        )

    model = fit(fleet(1), interval)
    assert expit(model.level) == pytest.approx(0.095, rel=0.15)
    assert np.exp((first_losses(model) - first_losses(None)).mean()) < 0.6
