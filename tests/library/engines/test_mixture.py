"""The vectorised float32 kernel against plain float64 NumPy, and at the edges of its range."""

import copy
from collections import deque
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

from ctronline import Calendar, Fleet, Interval, estimate, simulate
from ctronline.engines.estimate import RATES
from ctronline.engines.mixture.model import default_model
from ctronline.engines.mixture.tables import lay_out
from ctronline.engines.mixture.walk import make_scratch
from tests.library.engines import reference

Z = 1.959964
BERLIN = Calendar("Europe/Berlin", "DE")


def one_ad(interval, volume, seed):
    """With a drop, holidays, a change of the clocks, and gaps."""
    days = 120 if interval is Interval.DAY else 7
    fleet = Fleet(1, days, interval, date(2026, 3, 28), BERLIN, (volume, volume), drops=1, pauses=False, seed=seed)
    events = simulate(fleet).with_row_index()
    return events.filter(~pl.col("index").is_between(30, 49), pl.col("index") % 17 != 3)


def buckets_and_slots(rows, interval):
    buckets = rows["bucket"].dt.epoch("s").to_numpy() // (86400 // interval.per_day)
    return buckets, BERLIN.slots(interval, buckets), BERLIN.slots(interval, buckets + 1)


def twin_of(plain, bucket, slot, row):
    """After a bucket that was as expected."""
    twin = copy.deepcopy(plain)
    twin.step(bucket, slot, row["impressions"], round(row["impressions"] * row["expected_ctr"]), remember=True)
    return twin


def assert_band(row, name, moments, limits, twins=None):
    """Each value is the filter's own, or the twin's with its leeway."""
    found = np.array([row[name], row[f"{limits}_low"], row[f"{limits}_high"]])
    own, bound = (
        expit(mean + Z * np.sqrt(variance) * np.array([0, -1, 1])) for mean, variance in (moments, twins or moments)
    )
    bound = bound * 1.05 ** np.sign(row["expected_ctr"] - row["clicks"] / row["impressions"])
    is_bound = (np.abs(np.log(found / bound)) < 0.002 + 0.02 * np.sqrt(moments[1])) & bool(twins)
    assert logit(np.where(is_bound, own, found)) == pytest.approx(logit(own), abs=0.02 * np.sqrt(moments[1]) + 1e-4)


def assert_smoothed(row, moments):
    if (row["smoothed_ctr"], row["smoothed_high"]) != (row["ctr"], row["ctr_high"]):  # Or no later bucket is known.
        assert_band(row, "smoothed_ctr", moments, "smoothed")


@pytest.mark.parametrize("interval", Interval)
@pytest.mark.parametrize(("volume", "seed"), [(2, 1), (300, 2), (1e5, 3), (1e9, 4)])
def test_filtered_and_smoothed_values_match_the_reference(interval, volume, seed):
    rows, lag = estimate(one_ad(interval, volume, seed), interval, lag=5, calendar=BERLIN), 5
    plain, waiting, watch = reference.Filter(default_model(interval)), deque(), reference.Watch(interval.per_day)
    for row, bucket, slot, _ in zip(rows.to_dicts(), *buckets_and_slots(rows, interval), strict=True):
        while waiting and waiting[0][0] + lag < bucket:
            assert_smoothed(waiting.popleft()[1], plain.forget_oldest())
        before, twin = plain.bucket, twin_of(plain, bucket, slot, row)
        expected = plain.step(bucket, slot, row["impressions"], row["clicks"], remember=True)
        waiting.append((bucket, row))
        assert_band(row, "ctr", plain.moments(-1), "ctr", twin.moments(-1))
        assert logit(row["trend_ctr"]) == pytest.approx(plain.moments(0)[0], abs=0.005)
        if before:
            probability = watch.step(bucket - before, row["impressions"], row["clicks"], expected, plain.s)
            assert row["drop_probability"] == pytest.approx(probability, rel=0.05, abs=1e-4)
    for _, row in waiting:
        assert_smoothed(row, plain.forget_oldest())


@pytest.mark.parametrize(("volume", "seed"), [(2, 1), (40, 5), (300, 2), (3000, 6), (1e5, 3), (1e9, 4)])
def test_forecasts_match_quadrature_over_the_references_mixture(volume, seed):
    rows = estimate(one_ad(Interval.DAY, volume, seed), calendar=BERLIN)
    plain, outside = reference.Filter(default_model(Interval.DAY)), []
    for row, bucket, slot, next_slot in zip(rows.to_dicts(), *buckets_and_slots(rows, Interval.DAY), strict=True):
        n = row["impressions"]
        twin = twin_of(plain, bucket, slot, row)
        observed = reference.summarise(plain.step(bucket, slot, n, row["clicks"]), plain.s, n)
        following = reference.summarise(plain.forecast(*plain.predicted(bucket + 1), next_slot), plain.s)
        tolerance = (
            0.1 if row["ctr_high"] > 3 * row["ctr_low"] or not outside else 0.01
        )  # Looser while it knows little.
        assert (row["expected_ctr"], row["next_ctr"]) == pytest.approx((observed.mean, following.mean), rel=tolerance)
        above = 1 - following.share_below(row["next_high"])
        if above > 0.035 and row["clicks"] < n * row["expected_ctr"]:  # It may be the twin's limit.
            bound = reference.summarise(twin.forecast(*twin.predicted(bucket + 1), next_slot), plain.s)
            if abs(bound.share_below(row["next_high"] / 1.05) - 0.975) < 0.015:
                above = 0.05 - following.share_below(row["next_low"])
        outside.append(following.share_below(row["next_low"]) + above)
        # Counts are whole, so each limit must be the one at which its tail passes 2.5%, or nearly.
        assert observed.share_below(row["expected_low"] - 1 / n) < 0.045
        assert observed.share_below(row["expected_low"]) > 0.008
        assert observed.share_below(row["expected_high"]) > 0.955
        assert observed.share_below(row["expected_high"] - 1 / n) < 0.992
    assert outside == pytest.approx([0.05] * len(outside), abs=0.015)


@pytest.mark.parametrize("interval", Interval)
@pytest.mark.parametrize("impressions", [1, 10**9])
@pytest.mark.parametrize("clicked", ["none", "some", "all"])
def test_finite_and_calibrated_over_100_000_steps(interval, impressions, clicked):
    steps, random = 100_000, np.random.default_rng(0)
    wander = np.convolve(random.normal(0, 0.01, steps + 3000), 0.998 ** np.arange(3000), "valid")[:steps]
    truth = {"none": 0 * wander, "some": expit(-2 + wander), "all": 1 + 0 * wander}[clicked]
    clicks = random.binomial(impressions, expit(logit(truth) + random.normal(0, 0.05, steps)))
    times = np.datetime64("1900-01-01T00") + np.arange(steps) * (24 // interval.per_day)
    rows = estimate({"timestamp": times, "impressions": np.full(steps, impressions), "clicks": clicks}, interval)

    rates = rows.select(RATES).to_numpy()
    assert ((rates >= 0) & (rates <= 1)).all()
    for middle, band in (("ctr", "ctr"), ("smoothed_ctr", "smoothed")):
        assert ((rows[f"{band}_low"] <= rows[middle]) & (rows[middle] <= rows[f"{band}_high"])).all()
    late, observed = rows.tail(20_000), (clicks / impressions).astype(np.float32)[-20_000:]
    assert (
        (late["expected_low"].to_numpy() <= observed) & (observed <= late["expected_high"].to_numpy())
    ).mean() > 0.93
    if clicked == "some":
        assert late["expected_ctr"].mean() == pytest.approx(observed.mean(), rel=0.05)
        for band in ("ctr", "smoothed"):
            held = (late[f"{band}_low"].to_numpy() <= truth[-20_000:]) & (
                truth[-20_000:] <= late[f"{band}_high"].to_numpy()
            )
            assert held.mean() > 0.9
    else:
        assert np.abs(late.select("ctr_low", "ctr_high").to_numpy() - truth[0]).max() < max(0.01 / impressions, 1e-6)


@pytest.mark.parametrize("years", [1, 150])
def test_a_gap_of_any_length_widens_the_band_and_then_the_data_decide(years):
    days = np.datetime64("2000-01-01") + np.concatenate([np.arange(60), 365 * years + np.arange(5)])
    rows = estimate({"timestamp": days, "impressions": [10**5] * 65, "clicks": [2000] * 60 + [500] * 5})
    assert (
        rows["expected_high"][60] / rows["expected_low"][60]
        > 1.5 * rows["expected_high"][59] / rows["expected_low"][59]
    )
    assert rows["ctr"][64] == pytest.approx(0.005, rel=0.05)


def test_the_first_event_gets_an_answer_as_sure_as_its_counts_allow():
    few, many = (estimate({"timestamp": ["2026-01-01"], "impressions": [n], "clicks": [n // 10]}) for n in (20, 10**6))
    assert few["ctr_low"][0] < 0.03 < 0.1 < few["ctr_high"][0]
    assert 0.07 < many["ctr_low"][0] < 0.1 < many["ctr_high"][0] < 0.14


def test_a_bucket_that_is_still_filling_barely_moves_the_estimate():
    """Even for an ad whose CTR has been seen to rise when its volume falls."""
    random = np.random.default_rng(1)
    impressions = random.poisson(1e5 * np.exp(random.normal(0, 0.3, 100)))
    clicks = random.binomial(impressions, 0.02 * (impressions / 1e5) ** -0.3 * np.exp(random.normal(0, 0.05, 100)))
    days = np.datetime64("2026-01-01") + np.arange(101)
    for share in (0.01, 0.1, 0.5):
        last = estimate(
            {"timestamp": days, "impressions": [*impressions, 1e5 * share], "clicks": [*clicks, 2000 * share]}
        )[-1]
        assert last["ctr_low"][0] < 0.02 * (impressions[-1] / 1e5) ** -0.18 < last["ctr_high"][0] * 1.1
        assert last["drop_probability"][0] < 0.1


def test_a_state_of_an_unknown_size_is_refused():
    tables = lay_out(default_model(Interval.DAY))
    with pytest.raises(ValueError, match="No kernel is compiled for a state of 12"):
        make_scratch(tables._replace(regressors=np.zeros((7, 12), np.float32)), None)
