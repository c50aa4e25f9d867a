"""Groups' counts, causes and volume, from whole histories."""

import json
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from benchmarks.groups import planted_causes
from ctronline import Fleet, InputError, estimate, estimate_groups, forecast, forecast_groups, incidents, simulate
from ctronline.api.group_histories import GroupHistories
from ctronline.api.histories import Histories
from ctronline.api.inputs import read_data, whole_ads
from ctronline.estimator import Estimator
from ctronline.events.tables import read_events
from ctronline.groups.naming import Grouping
from ctronline.groups.sums import total_of
from ctronline.models import make_engine
from ctronline.simulation.campaigns import Trouble, with_trouble
from ctronline.window.counts import seeds_of

START = date(2026, 1, 5)
EVENTS = simulate(Fleet(24, 50, seed=2, campaigns=3))


def test_a_group_is_its_sum_sent_as_one_ad():
    groups = estimate_groups(EVENTS, group_by=["campaign", "placement"])
    assert groups["group"].n_unique() == 1 + 3 + 4
    for name, own in (("all", EVENTS), ("placement=feed", EVENTS.filter(placement="feed"))):
        summed = own.group_by("timestamp").agg(pl.sum("impressions", "clicks"))
        assert_frame_equal(groups.filter(group=name).drop("group"), estimate(summed).drop("ad_id"), check_exact=True)
    ahead = forecast_groups(EVENTS, 3, group_by="placement").filter(group="placement=feed")
    assert_frame_equal(ahead.drop("group"), forecast(summed, 3).drop("ad_id"), check_exact=True)


event = st.tuples(
    st.sampled_from("ab"),
    st.sampled_from([0, 0, 0, 1, -1, -2]),
    st.integers(-20, 100),
    st.booleans(),
    st.sampled_from([None, None, "x", "y"]),
)


@settings(max_examples=150)
@given(st.lists(event, min_size=1, max_size=40), st.integers(1, 40))
def test_an_ad_that_changes_label_takes_its_newest_bucket_along(drawn, size):
    estimator, rows, newest = Estimator(make_engine("day"), 3, grouping=Grouping.of(["team"])), [], {}
    counts, label, since, parts = Counter(), {}, defaultdict(dict), []
    for ad, move, count, replace, team in drawn:
        day, count = newest.get(ad, 0) + move, abs(count) if replace else count
        labels = team and json.dumps({"team": team})
        rows.append((ad, START + timedelta(day), count, 0, "replace" if replace else "add", labels))
        counts[ad, day], label[ad] = count + counts[ad, day] * (not replace), team or label.get(ad)
        if day >= newest.get(ad, day):
            newest[ad], since[ad][day] = day, label[ad]
    expected = Counter()
    for (ad, day), count in counts.items():
        team = since[ad].get(max((each for each in since[ad] if each <= day), default=None))
        expected.update({("all", day): max(count, 0), (f"team={team}", day): max(count, 0) * bool(team)})

    stored, schema = (
        {},
        {"ad_id": str, "timestamp": date, "impressions": int, "clicks": int, "mode": str, "labels": str},
    )
    for frame in pl.DataFrame(rows, schema, orient="row").iter_slices(size):
        ad_ids, events, labels = read_events(frame, [])
        states = estimator.codec.decode(ad_ids.to_list(), list(map(stored.get, ad_ids)))
        parts.append(estimator.advance(states, events, labels=labels).regrouped.sums[0])
        stored.update(zip(ad_ids, estimator.codec.encode(states, range(len(ad_ids))), strict=True))
    names = {int(seeds_of([name])[0]): name for name in ("all", "team=x", "team=y")}
    first = (START - date(1970, 1, 1)).days
    found = {(names[group], day - first): count for group, day, _, count, _ in total_of(parts).tolist() if count}
    assert found == +expected


def test_too_many_groups_and_an_unknown_label_are_refused():
    with pytest.raises(InputError, match="No ad has the label 'campain'"):
        estimate_groups(EVENTS, group_by="campain")
    estimator = Estimator(make_engine("day"), grouping=Grouping.of(["campaign", "placement"], most=5))
    table = read_data(EVENTS, [], estimator.grouping.sources)
    with pytest.raises(InputError, match="more than 5 groups, 4 of them by the label 'placement'"):
        Histories(estimator, lambda most: whole_ads(table, most)).add_up(GroupHistories(estimator, with_causes=False))


def hourly(ads, hours, impressions, ctr, seed=0):
    """`impressions` and `ctr` are functions of columns of ads and hours."""
    random, (ad, hour) = np.random.default_rng(seed), np.indices((ads, hours)).reshape(2, -1)
    shown = random.poisson(impressions(ad, hour) + 0.0 * ad)
    times = np.datetime64(datetime(2026, 1, 5), "h") + hour
    columns = {"ad_id": ad, "timestamp": times.astype("M8[ms]"), "impressions": shown}
    return pl.DataFrame(columns | {"clicks": random.binomial(shown, ctr(ad, hour)), "campaign": ad % 2}).filter(
        shown > 0
    )


def test_tiny_ads_that_halve_together_are_their_campaigns_incident():
    events = hourly(
        400,
        250,
        lambda ad, _: np.where(ad % 2, 30, 900),
        lambda ad, hour: np.where((ad % 2 == 1) & (hour >= 240), 0.01, 0.02),
    )
    (found,) = incidents(events, "hour", group_by="campaign").to_dicts()
    assert [found[name] for name in ("ad_id", "group", "signal", "cause")] == [None, "campaign=1", "drop", "rate"]
    assert found["opened"] <= "2026-01-15T03"


def test_moved_budget_is_mix_and_does_not_hide_a_dead_tracker():
    def run(dies):
        def ctr(ad, hour):
            return np.where(ad == 0, 0.004, 0.03) * (hour < dies)

        events = hourly(6, 300, lambda ad, hour: np.where((ad == 0) & (hour >= 200), 60_000, 2000), ctr)
        return incidents(events, "hour", group_by=[]).filter(group="all", signal="drop").row(0, named=True)

    moved = run(dies=999)
    assert (moved["cause"], json.loads(moved["contributors"])[0]["ad_id"]) == ("mix", "0")
    assert moved["rate_share"] < 0.1
    assert run(dies=295)["cause"] == "rate"


def test_a_group_of_one_ad_does_not_repeat_it():
    events = hourly(1, 250, lambda *_: 5000, lambda _, hour: np.where(hour >= 240, 0.005, 0.02))
    assert incidents(events, "hour", group_by="campaign")["ad_id"].to_list() == ["0"]


@pytest.mark.parametrize(("interval", "days", "start", "length"), [("day", 70, 55, 8), ("hour", 12, 230, 24)])
def test_planted_causes_are_named(interval, days, start, length):
    causes, firsts = planted_causes(
        Fleet(960, days, interval, impressions=(300, 3e4), drops=0, seed=3, campaigns=80), start, length
    )
    assert len(causes) > 25
    assert min(np.mean(causes), np.mean(firsts)) >= 0.9


@pytest.mark.parametrize(("interval", "start", "length"), [("day", 30, 2), ("hour", 24 * 30 + 9, 5)])
def test_a_campaign_or_a_watched_ad_that_stops_has_a_volume_incident_but_a_schedule_has_none(interval, start, length):
    events = simulate(Fleet(36, 36, interval, impressions=(1e3, 1e4), pauses=False, seed=4, campaigns=6))
    on_schedule = (pl.col("campaign") == "campaign-2") & (pl.col("timestamp").dt.weekday() > 4)
    events = with_trouble(events.filter(~on_schedule), Trouble("campaign-1", "volume", start, length), 0)
    found = incidents(events, interval, group_by="campaign", watch_ads=["ad-01", "ad-02"]).filter(signal="volume")
    assert set(found.select("ad_id", "group", "status", "drop").rows()) == {
        (None, "campaign=campaign-1", "recovered", 1.0),
        ("ad-01", None, "recovered", 1.0),
    }
    assert all(onset.startswith("2026-02-04") for onset in found["onset"])


def test_a_level_that_only_the_prior_gave_is_nothing_to_fall_from():
    impressions = np.array([2] * 40 + [10_000] * 160)
    clicks = np.random.default_rng(0).binomial(impressions, 0.0003)
    days = np.datetime64("2026-01-01") + np.arange(200)
    assert incidents({"timestamp": days, "impressions": impressions, "clicks": clicks}, group_by=[]).is_empty()
