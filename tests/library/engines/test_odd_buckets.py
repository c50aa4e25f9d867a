"""One bucket far from what was expected, from 10 to 10^9 impressions."""

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ctronline
from ctronline.api.estimated import Estimated
from ctronline.estimator import Estimator, Want
from ctronline.events.tables import read_events
from ctronline.models import make_engine

# Of the clicks that were expected.
SHARES = [1, 0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.85, 0.9, 0.95, 1.1, 1.5, 2, 4, 10, 1000]


def history(interval, impressions, clicks):
    times = 1767571200 + np.arange(len(clicks)) * (86400 if interval == "day" else 3600)
    return pl.DataFrame({"timestamp": times, "impressions": impressions, "clicks": clicks})


@pytest.mark.parametrize("interval", ["day", "hour"])
@settings(max_examples=60)
@given(
    st.floats(1, 9),
    st.sampled_from([1, 3, 14, 60, 336]),
    st.sampled_from([0.002, 0.02, 0.3]),
    st.sampled_from([0, 0.05, 0.3]),
    st.sampled_from([0.1, 1, 10]),
)
@example(5.3, 336, 0.02, 0, 1)
@example(5.33, 14, 0.002, 0, 1)
def test_fewer_clicks_never_raise_what_is_served_and_more_never_lower_it(interval, digits, buckets, ctr, noise, volume):
    random, impressions = np.random.default_rng(buckets), np.full(buckets + 1, int(10**digits))
    impressions[-1] = max(10, volume * impressions[-1])
    clicks = random.binomial(impressions, np.minimum(ctr * np.exp(random.normal(0, noise, buckets + 1)), 1))
    due = impressions[-1] * ctronline.estimate(history(interval, impressions, clicks), interval)["expected_ctr"][-1]
    events = pl.concat(
        history(interval, impressions, [*clicks[:-1], round(share * due)]).with_columns(ad_id=pl.lit(str(share)))
        for share in SHARES
    )

    estimator, (ad_ids, records, _) = Estimator(make_engine(interval)), read_events(events, [])
    states = estimator.codec.new(ad_ids.to_list())
    served = Estimated(estimator, ad_ids, states, estimator.advance(states, records, Want(finish=True, outlook=15)))
    rows, forecasts = served.rows.group_by("ad_id", maintain_order=True).last(), served.forecast(7)
    means = np.hstack(
        [
            rows["ctr", "next_ctr"],
            served.advance.outlooks,
            forecasts["ctr", "expected_ctr"].to_numpy().reshape(len(SHARES), -1),
        ]
    )
    limits = np.hstack(
        [
            rows["ctr_high", "next_high", "smoothed_high"],
            forecasts["ctr_high", "expected_high"].to_numpy().reshape(len(SHARES), -1),
        ]
    )
    fewer = np.array(SHARES) < 1
    assert (means[fewer] <= 1.1 * means[0]).all()
    assert (limits[fewer] <= 1.1 * limits[0]).all()
    assert (means[~fewer] >= 0.9 * means[0]).all()


@pytest.mark.parametrize("interval", ["day", "hour"])
@pytest.mark.parametrize("clicks", [0, 30_000])
def test_one_faulty_bucket_leaves_no_trace(interval, clicks):
    rows = ctronline.estimate(history(interval, 10_000, [200] * 60 + [clicks, 200]), interval)
    assert rows["expected_ctr"][-1] == pytest.approx(0.02, rel=0.03)
    assert rows["expected_high"][-1] == pytest.approx(rows["expected_high"][-2], rel=0.05)


@pytest.mark.parametrize("interval", ["day", "hour"])
@pytest.mark.parametrize("impressions", [1000, 200_000, 10**9])
def test_a_tracker_that_stays_dead_is_believed_and_so_is_its_return(interval, impressions):
    usual = impressions // 50
    rows = ctronline.estimate(history(interval, impressions, [usual] * 336 + [0] * 30 + [usual] * 12), interval)
    assert rows["next_ctr"][336:366].max() <= 1.1 * rows["next_ctr"][335]
    assert rows["next_high"][336:366].max() <= 1.1 * rows["next_high"][335]
    assert rows["next_ctr"][339:366].max() < 0.002
    assert rows["next_ctr"][370:].to_numpy() == pytest.approx(0.02, rel=0.35)
