"""Sharp hours, schedules, promotions, fraud and noisy beginnings, across volumes and seeds."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import ctronline
from ctronline import Fleet, simulate
from ctronline.estimator import Estimator
from ctronline.events.tables import read_events
from ctronline.models import make_engine

START = datetime(2026, 1, 5)
CALM = {"restless": 0, "trends": False, "drops": 0}


def fleet(shares, interval="day", impressions=10_000, noise=0.05, ads=40, seed=0, running=True):
    """Each ad has `shares` of a CTR of 2%, and runs in the buckets that `running` marks."""
    random, shape = np.random.default_rng(seed), (ads, len(shares))
    counts = random.poisson(impressions, shape) * running
    rates = np.minimum(0.02 * np.array(shares) * np.exp(random.normal(-(noise**2) / 2, noise, shape)), 1)
    times = np.datetime64(START, "ms") + np.arange(len(shares)) * np.timedelta64(1, {"day": "D", "hour": "h"}[interval])
    columns = {
        "timestamp": np.tile(times, ads),
        "impressions": counts.ravel(),
        "clicks": random.binomial(counts, rates).ravel(),
    }
    return pl.DataFrame({"ad_id": np.repeat(np.arange(ads), len(shares)), **columns}).filter(pl.col("impressions") > 0)


def found(events, interval="day", signal=None):
    """With `onset`, `opened` and `bucket` as numbers of buckets from the start."""
    incidents, length = ctronline.incidents(events, interval), 86400 if interval == "day" else 3600
    times = (
        pl.col("onset", "opened", "bucket")
        .str.pad_end(11, "T")
        .add("00:00:00")
        .str.head(19)
        .str.to_datetime("%Y-%m-%dT%H:%M:%S")
    )
    incidents = incidents.with_columns((times - START).dt.total_seconds() // length)
    return incidents.filter(signal=signal) if signal else incidents


def in_buckets(days, interval):
    return np.repeat(days, 24 if interval == "hour" else 1)


@pytest.mark.parametrize("impressions", [20_000, 50_000, 5_000_000])
@pytest.mark.parametrize("first_hour", [0, 9])
@pytest.mark.parametrize(
    "profile",
    [[0.5] * 6 + [1] * 18, [1] * 13 + [1.8] + [1] * 10, [1] * 8 + [2.5] * 10 + [1] * 6],
    ids=["night", "peak", "office"],
)
def test_sharp_hours_are_learned_and_are_no_incidents(profile, impressions, first_hour):
    events = fleet(profile * 15, "hour", impressions, ads=12, seed=first_hour, running=np.arange(360) >= first_hour)
    last_day = ctronline.estimate(events, "hour", components=True).group_by("ad_id").tail(24)
    effects = np.exp(last_day["hour_effect"].to_numpy().reshape(-1, 24))
    assert effects == pytest.approx(np.tile(profile / np.exp(np.log(profile).mean()), (12, 1)), rel=0.1)
    assert found(events, "hour").filter(pl.col("bucket") >= 72 + first_hour).is_empty()


@pytest.mark.parametrize("impressions", [5000, 10**6])
@pytest.mark.parametrize("onset", [56, 59, 60])
@pytest.mark.parametrize("days", [2, 4, 5])
def test_one_drop_on_a_daily_schedule_is_one_incident(days, onset, impressions):
    events = fleet(
        [1] * onset + [0.5] * (150 - onset), impressions=impressions, running=np.arange(150) % 7 < days, seed=onset
    )
    drops = found(events)
    assert drops.height == drops["ad_id"].n_unique() >= 38
    assert drops["status"].unique().to_list() == ["new_normal"]


@pytest.mark.parametrize("impressions", [3000, 10**5])
def test_a_drop_in_office_hours_stays_open_over_the_weekend(impressions):
    hours = np.arange(31 * 24)
    running = (hours // 24 % 7 < 5) & (hours % 24 >= 8) & (hours % 24 < 18)
    events = fleet(in_buckets([1] * 23 + [0.5] * 8, "hour"), "hour", impressions, running=running, ads=20)
    assert found(events, "hour")["status"].to_list() == ["open"] * 20
    estimator, (ad_ids, records, _) = Estimator(make_engine("hour")), read_events(events, [])
    states, said = estimator.codec.new(ad_ids.to_list()), []
    for day in range(31):
        today = records[records["time"] // 86_400_000 == records["time"].min() // 86_400_000 + day]
        said += [each.status.name for _, each in estimator.advance(states, today).announcements]
    assert said == ["OPEN"] * 20


@pytest.mark.parametrize("interval", ["day", "hour"])
def test_an_ad_that_comes_back_from_an_unusual_pause_still_low_keeps_its_incident(interval):
    running = in_buckets([True] * 34 + [False] * 9 + [True] * 3, interval)
    events = fleet(in_buckets([1] * 30 + [0.5] * 16, interval), interval, running=running, ads=10)
    assert found(events, interval).select("ad_id", "status").sort("ad_id").rows() == [
        (str(ad), "open") for ad in range(10)
    ]


@pytest.mark.parametrize(
    ("interval", "impressions"), [("day", 2000), ("day", 10**4), ("day", 10**6), ("hour", 500), ("hour", 50_000)]
)
@pytest.mark.parametrize("factor", [2, 3])
@pytest.mark.parametrize("days", [3, 5, 7])
def test_the_end_of_a_promotion_is_no_drop(days, factor, interval, impressions):
    ads, before = (100, 60) if interval == "day" else (25, 14)
    events = fleet(
        in_buckets([1] * before + [factor] * days + [1] * 20, interval), interval, impressions, ads=ads, seed=days
    )
    assert found(events, interval, "drop")["ad_id"].n_unique() < 0.05 * ads


@pytest.mark.parametrize("impressions", [10**4, 10**6])
@pytest.mark.parametrize("factor", [3, 6, 19, 50])
def test_one_spike_barely_delays_a_drop_five_days_later(factor, impressions):
    def delays(spike):
        drops = found(fleet([1] * 60 + [spike] + [1] * 4 + [0.6] * 14, impressions=impressions, ads=100), signal="drop")
        return np.append(drops["opened"].to_numpy() - 65, [99] * (100 - drops.height))

    assert np.quantile(delays(factor), 0.9) <= np.quantile(delays(1), 0.9) + 1 <= 3


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_first_week_of_hours_keeps_no_incident_open(seed):
    events = fleet([1] * 168, "hour", 1300, noise=0.6, ads=100, seed=seed)
    drops = found(events, "hour", "drop")
    assert (drops["bucket"] - drops["onset"] > 48).sum() <= 1
    assert (drops["clicks_lost"] < 0.5 * 168 * 26).all()


@pytest.mark.parametrize("factor", [2, 3, 20])
@pytest.mark.parametrize("noise", [0.03, 0.1])
@pytest.mark.parametrize(
    ("interval", "buckets", "impressions"),
    [("day", 2, 10**4), ("day", 2, 10**6), ("hour", 3, 10**4), ("hour", 3, 10**6)],
)
def test_a_lasting_rise_is_a_spike_within_two_days_or_three_hours(interval, buckets, impressions, noise, factor):
    events = fleet([1] * 220 + [factor] * 10 + [1] * 30, interval, impressions, noise)
    spikes = found(events, interval, "spike")
    assert spikes["status"].to_list() == ["recovered"] * 40
    assert found(events, interval, "drop").height < 0.05 * 40
    assert (spikes["opened"] < 220 + buckets).mean() >= 0.95
    assert spikes["drop"].median() == pytest.approx(1 - factor, rel=0.15)


@pytest.mark.parametrize(("interval", "ads", "days"), [("day", 600, 150), ("hour", 150, 40)])
def test_schedules_sharp_hours_and_single_faults_give_under_one_false_incident_in_1000_ad_days(interval, ads, days):
    events = simulate(
        Fleet(ads, days, interval, impressions=(10, 1e7), sharp_hours=0.5, schedules=0.3, fraud=0.5, seed=8, **CALM)
    )
    firsts = events.group_by("ad_id").agg(first=pl.col("timestamp").min().dt.date())
    incidents = ctronline.incidents(events, interval).join(firsts, "ad_id")
    later = incidents.filter(pl.col("opened").str.head(10).str.to_date() > pl.col("first") + timedelta(3))
    assert later.height < events.select("ad_id", pl.col("timestamp").dt.date()).n_unique() / 1000


@pytest.mark.parametrize(("interval", "days"), [("day", 200), ("hour", 30)])
def test_an_incidents_figures_agree(interval, days):
    cases = {"drops": 0.6, "promotions": 0.3, "fraud": 0.3, "outages": 0.3, "schedules": 0.3}
    incidents = ctronline.incidents(simulate(Fleet(400, days, interval, impressions=(10, 1e6), **cases)), interval)
    assert set(incidents["signal"]) == {"drop", "spike"}
    for each in incidents.iter_rows(named=True):
        assert each["ctr_now"] == pytest.approx(each["ctr_before"] * (1 - each["drop"]), rel=1e-3, abs=1e-7)
        assert each["drop_low"] <= each["drop"] <= each["drop_high"] <= 1
        if each["signal"] == "drop":
            assert each["drop"] > 0.13
            assert min(each["drop_low"], each["clicks_lost"]) > 0
        else:
            assert max(each["drop_high"], each["clicks_lost"]) < 0


def test_a_drop_and_a_spike_with_one_onset_have_their_own_ids():
    drop, spike = (found(fleet([1] * 40 + [share] * 3, ads=1)).row(0, named=True) for share in (0.3, 3))
    assert drop["onset"] == spike["onset"]
    assert drop["incident_id"] != spike["incident_id"]
