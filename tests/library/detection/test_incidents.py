from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from ctronline import BootstrapModel, Calendar, Fleet, Rules, incidents, simulate
from ctronline.estimator import Estimator
from ctronline.events.tables import read_events
from ctronline.models import make_engine

START = datetime(2026, 1, 5)
BERLIN = Calendar("Europe/Berlin", "DE")


def series(kept, interval="day", impressions=100_000, noise=0.05, seed=0):
    """`kept` is each bucket's share of a CTR of 2%, or NaN for one without traffic."""
    random, kept = np.random.default_rng(seed), np.array(kept, float)
    times = [START + timedelta(**{f"{interval}s": place}) for place in range(len(kept))]
    clicks = random.binomial(impressions, 0.02 * np.nan_to_num(kept) * np.exp(random.normal(0, noise, len(kept))))
    return pl.DataFrame({"ad_id": "a", "timestamp": times, "impressions": impressions, "clicks": clicks}).filter(
        ~np.isnan(kept)
    )


def day(number):
    return str(START.date() + timedelta(number))


def announcements(*batches):
    estimator = Estimator(make_engine("day"))
    states, said = estimator.codec.new(["a"]), []
    for batch in batches:
        said.append([each for _, each in estimator.advance(states, read_events(batch, []).events).announcements])
    return said


def statuses(*batches):
    return [[each.status.name.lower() for each in said] for said in announcements(*batches)]


@pytest.mark.filterwarnings("ignore:The particle cloud collapsed")
@pytest.mark.parametrize("model", [None, BootstrapModel()])
def test_a_drop_is_one_incident_with_its_onset_size_and_cost(model):
    (found,) = incidents(series([1] * 40 + [0.5] * 6), model=model).to_dicts()
    assert (found["status"], found["kind"], found["onset"]) == ("open", "sudden", day(40))
    assert found["opened"] <= day(42)
    assert (found["ctr_before"], found["ctr_now"]) == pytest.approx((0.02, 0.01), rel=0.2 if model else 0.08)
    assert found["drop_low"] < 0.5 < found["drop_high"] < found["drop_low"] + 0.3
    assert found["clicks_lost"] == pytest.approx(6000, rel=0.2)


@pytest.mark.parametrize(
    ("after", "status"),
    [
        ([0.5] * 6 + [1] * 30, "recovered"),
        ([0.5] * 90, "new_normal"),
        ([0] * 200, "open"),
        ([0.5] * 4 + [np.nan] * 9 + [1] * 9, "silent"),
        ([0] * 30 + [1] * 30, "recovered"),
    ],
)
@pytest.mark.parametrize("interval", ["day", "hour"])
def test_it_opens_once_and_ends_once(after, status, interval):
    events = series(np.repeat([1] * 30 + after, 1 if interval == "day" else 24), interval)
    assert incidents(events, interval)["status"].to_list() == [status]
    if interval == "day":
        said = [each for batch in statuses(*events.iter_slices(1)) for each in batch]
        assert said == statuses(events)[0] == list(dict.fromkeys(["open", status]))


@pytest.mark.parametrize("interval", ["day", "hour"])
@pytest.mark.parametrize(("history", "impressions", "noise"), [(3, 10**5, 0.05), (50, 2500, 0.05), (50, 10**7, 0.4)])
def test_a_busy_ad_without_clicks_opens_at_once(interval, history, impressions, noise):
    (found,) = incidents(series([1] * history + [0], interval, impressions, noise), interval).to_dicts()
    assert found["onset"] == found["opened"]
    assert found["drop"] > 0.99


@pytest.mark.parametrize("interval", ["day", "hour"])
def test_a_slow_decline_is_caught(interval):
    kept = np.repeat(np.concatenate([np.ones(30), 0.988 ** np.arange(50)]), 1 if interval == "day" else 24)
    (found,) = incidents(series(kept, interval), interval).to_dicts()
    assert found["kind"] == "gradual"
    assert day(28) < found["onset"] < day(45) < found["opened"] < day(72)


@pytest.mark.parametrize("odd", [[0.4], [5], [3, 3], [np.nan] * 20], ids=["dip", "spike", "long spike", "pause"])
def test_what_is_no_drop(odd):
    assert incidents(series([1] * 40 + odd + [1] * 20))["signal"].to_list() == ["spike"] * (odd == [3, 3])


def test_settings_say_what_is_worth_an_alert():
    events = series([1] * 40 + [0.5] * 4)
    found = [
        incidents(events, rules=rules).height for rules in (Rules(), Rules(min_drop=0.6), Rules(min_lost_clicks=10_000))
    ]
    assert found == [1, 0, 0]


def test_an_incomplete_bucket_waits_and_corrected_data_withdraws():
    history, last = series([1] * 30), {"ad_id": "a", "timestamp": day(30)}
    impressions, next_day = pl.DataFrame([last | {"impressions": 100_000, "clicks": None}]), series([1] * 32)[-1]
    late_clicks = pl.DataFrame([last | {"impressions": None, "clicks": 2000}])
    assert statuses(history, impressions, late_clicks, next_day) == [[], [], [], []]
    _, _, (opened,), (withdrawn,) = announcements(history, impressions, next_day, late_clicks)
    assert (withdrawn.status.name, withdrawn.onset) == ("WITHDRAWN", opened.onset)
    assert withdrawn.revision > opened.revision


def test_a_bucket_that_grows_in_small_parts_does_not_flap():
    whole, random = series([1] * 30 + [0.55] * 4 + [1] * 4), np.random.default_rng(1)
    parts = whole[np.repeat(np.arange(whole.height), 20)].with_columns(impressions=5000)
    parts = parts.with_columns(clicks=random.poisson(parts["clicks"] / 20))
    assert [each for batch in statuses(parts[:560], *parts[560:].iter_slices(1)) for each in batch] == [
        "open",
        "recovered",
    ]


def test_an_ad_that_stops_while_the_file_goes_on_is_silent():
    events = pl.concat([series([1] * 30 + [0] * 2), series([1] * 40).with_columns(ad_id=pl.lit("b"))])
    assert incidents(events)["status"].to_list() == ["silent"]


@pytest.mark.parametrize(("interval", "ads", "days"), [("day", 600, 150), ("hour", 200, 50)])
def test_fleets_without_drops_have_under_one_incident_in_1000_ad_days(interval, ads, days):
    quiet = {"impressions": (10, 1e7), "drops": 0, "restless": 0, "trends": False, "seed": 21}
    events = simulate(Fleet(ads, days, interval, date(2026, 3, 2), BERLIN, **quiet))
    ad_days = events.select("ad_id", pl.col("timestamp").dt.date()).n_unique()
    assert incidents(events, interval, calendar=BERLIN).height < ad_days / 1000


@pytest.mark.parametrize("impressions", [10**4, 10**6, 10**9])
def test_an_ad_that_never_had_a_click_has_lost_none(impressions):
    assert incidents(series([0] * 60, impressions=impressions)).is_empty()
