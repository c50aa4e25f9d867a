from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import logit

import ctronline
from ctronline import BootstrapModel, Calendar, Estimate, Fleet, InputError, Tracker, estimate, forecast, simulate

EVENTS = simulate(Fleet(6, 50, seed=1)).drop("true_ctr", "dropped")
ONE = EVENTS.filter(ad_id="ad-2").with_columns(ad_id=pl.lit("ad"))
MODELS = [None, BootstrapModel(4000)]
pytestmark = pytest.mark.filterwarnings("ignore:The particle cloud collapsed")


def test_polars_pandas_arrays_and_any_order_give_the_same_rows():
    expected, columns = (
        estimate(EVENTS).sort("ad_id", "bucket"),
        {name: EVENTS[name].to_numpy() for name in EVENTS.columns},
    )
    nullable = pd.DataFrame(columns).astype({"clicks": "Int64", "ad_id": "category"})
    for data in (
        columns,
        pd.DataFrame(columns),
        nullable,
        EVENTS.to_dict(as_series=False),
        EVENTS.reverse().cast(pl.String),
    ):
        assert_frame_equal(estimate(data).sort("ad_id", "bucket"), expected, check_exact=True)
    assert expected.columns == ["ad_id", *Estimate._fields]
    assert estimate(EVENTS.head(0)).schema == expected.schema


def test_a_pandas_time_keeps_its_zone():
    times = pd.date_range("2026-01-01 23:00", periods=2, freq="h", tz="America/New_York")
    rows = estimate(pd.DataFrame({"timestamp": times, "impressions": 5, "clicks": 1}), calendar=Calendar("Asia/Tokyo"))
    assert rows.select("bucket", "impressions").rows() == [(date(2026, 1, 2), 10)]


@pytest.mark.parametrize("model", MODELS)
def test_a_tracker_that_is_stored_after_each_event_equals_the_batch(model):
    state, rows = b"", {}
    for _, day, impressions, clicks in ONE.iter_rows():
        tracker = Tracker(model=model, state=state)
        rows |= {row.bucket: row for row in tracker.update(day, impressions, clicks)}
        state = tracker.to_bytes()
    rows |= {row.bucket: row for row in tracker.window()}
    assert list(rows.values()) == estimate(ONE, model=model).drop("ad_id").rows()
    assert_frame_equal(tracker.forecast(5), forecast(ONE, 5, model=model), check_exact=True)
    assert tracker.to_bytes() == state


def test_one_sided_events_leave_a_bucket_incomplete_until_the_next_begins():
    tracker = Tracker()
    assert [(row.complete, row.revision) for row in tracker.update("2026-01-01", impressions=100)] == [(False, 4)]
    assert [(row.clicks, row.complete) for row in tracker.update("2026-01-01", clicks=300)] == [(300, False)]
    assert [(row.complete, row.revision) for row in tracker.update("2026-01-02", 100, 2)] == [(True, 9), (True, 13)]
    assert not tracker.update("2026-01-02", 0, 1)[0].complete
    assert tracker.update("2026-01-02", 90, 3, replace=True)[0][1:4] == (90, 3, True)


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (("2025-01-01", 1, 1), "settled"),
        (("2026-01-01", 1.5, 1), "whole numbers"),
        (("2026-01-01", float("nan"), 1), "whole numbers"),
        (("2026-01-01", 10**30, 1), "whole numbers"),
        (("2026-01-01", 10**12, 1), "bucket totals"),
        (("2026-01-01",), "needs impressions"),
        (("tomorrow", 1, 1), "ISO 8601"),
    ],
)
def test_a_bad_event_raises_and_changes_nothing(event, cause):
    tracker = Tracker()
    tracker.update("2026-01-01", 100, 3)
    before = tracker.to_bytes()
    with pytest.raises(InputError, match=cause):
        tracker.update(*event)
    assert tracker.to_bytes() == before


def test_bad_data_names_its_row_or_column():
    with pytest.raises(InputError, match=r"Row 3 .* whole numbers"):
        estimate(EVENTS.with_columns(EVENTS["clicks"].cast(pl.String).scatter(3, "many")))
    with pytest.raises(InputError, match="Missing column clicks"):
        estimate(EVENTS.drop("clicks"))
    with pytest.raises(InputError, match="for the interval 'day'"):
        estimate(EVENTS, "hour", model=BootstrapModel())
    with pytest.raises(TypeError, match="'lags'"):
        estimate(EVENTS, lags=3)


@pytest.mark.parametrize("model", MODELS)
def test_components_add_up_and_find_the_weekend_and_the_holiday(model):
    days = pl.date_range(date(2026, 9, 1), date(2026, 12, 28), eager=True)
    resting = ((days.dt.weekday() == 7) | (days == date(2026, 12, 25))).to_numpy()
    clicks = np.random.default_rng(0).binomial(20_000, 0.02 * np.exp(0.25 * resting))
    events = {"timestamp": days, "impressions": [20_000] * len(days), "clicks": clicks}
    rows = estimate(events, components=True, calendar=Calendar(dates=["2026-12-25"]), model=model)
    effects = rows.select(pl.sum_horizontal(pl.col("^.*_effect$"))).to_series()
    assert logit(rows["ctr"]).to_numpy() == pytest.approx((logit(rows["trend_ctr"]) + effects).to_numpy(), abs=1e-4)
    assert (rows["ctr"] + rows["residual"]).to_numpy() == pytest.approx(clicks / 20_000)
    assert rows["holiday_effect"][-4] == pytest.approx(0.25, abs=0.08)
    assert (rows["holiday_effect"] != 0).sum() == 1
    assert rows["weekday_effect"][-2] - rows["weekday_effect"][-1] == pytest.approx(0.25, abs=0.08)


@pytest.mark.parametrize("model", MODELS)
def test_the_first_forecast_is_the_last_rows_next(model):
    last, ahead = estimate(ONE, model=model)[-1], forecast(ONE, 400, model=model)
    assert ahead[0].select("^expected_.*$").row(0) == pytest.approx(
        last.select("^next_.*$").row(0), rel=0.01 if model else 0
    )
    assert (
        ahead["horizon"].to_list()
        == (ahead["bucket"] - last["bucket"][0]).dt.total_days().to_list()
        == list(range(1, 401))
    )
    assert (ahead["ctr_high"] / ahead["ctr_low"]).gather([0, 7, 70]).is_sorted()


def test_forecast_bands_hold_the_truth_weeks_ahead():
    fleet = simulate(Fleet(600, 118, drops=0, pauses=False, seed=2))
    ahead = forecast(fleet.filter(pl.col("timestamp") < date(2026, 4, 5)), 28)
    joined = ahead.join(fleet, left_on=["ad_id", "bucket"], right_on=["ad_id", "timestamp"])
    held = joined.group_by("horizon").agg(pl.col("true_ctr").is_between("ctr_low", "ctr_high").mean())
    assert held["true_ctr"].is_between(0.88, 0.99).all()


def test_a_backtest_scores_as_a_plain_loop_would():
    from scipy.stats import binom

    rows, (overall, *volumes) = estimate(ONE), ctronline.backtest(ONE).to_dicts()
    n, y = rows["impressions"].to_numpy(), rows["clicks"].to_numpy()
    trailing = np.array(
        [(y[max(t - 28, 0) : t].sum() + 0.5) / (n[max(t - 28, 0) : t].sum() + 1) for t in range(len(n))]
    )
    for name, rate in (("deviance", rows["expected_ctr"].to_numpy().astype(float)), ("trailing_deviance", trailing)):
        assert overall[name] == pytest.approx(
            2 * (binom.logpmf(y, n, y / n) - binom.logpmf(y, n, rate))[7:].mean(), rel=2e-3
        )
    low, high = np.round(rows["expected_low"].to_numpy() * n), np.round(rows["expected_high"].to_numpy() * n)
    assert overall["coverage"] == pytest.approx(((low <= y) & (y <= high))[7:].mean())
    assert overall["interval_score"] == pytest.approx(
        (high - low + 40 * np.abs(y - np.clip(y, low, high)))[7:].mean(), rel=1e-3
    )
    assert sum(each["buckets"] for each in volumes) == overall["buckets"] == len(n) - 7


def test_the_same_fleet_gives_the_same_data():
    assert simulate(Fleet(3, 9, "hour")).equals(simulate(Fleet(3, 9, "hour")))
    assert not simulate(Fleet(3, 9, "hour")).equals(simulate(Fleet(3, 9, "hour", seed=1)))
