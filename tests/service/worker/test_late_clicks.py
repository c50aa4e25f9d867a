"""Streams whose clicks trail their impressions."""

import json
from datetime import timedelta
from random import Random

import numpy as np
import polars as pl
import pytest

from benchmarks.bandits import beta_coverage
from benchmarks.late_clicks import steady_fleet, stream_through
from benchmarks.workers import keyed
from ctronline import Fleet
from ctronline.simulation.arrivals import Delivery, as_stream
from ctrstream.factory import make_estimator
from ctrstream.features import FeatureClient
from ctrstream.local import LocalService
from ctrstream.settings import Settings
from ctrstream.sinks.nowhere import NoSink
from ctrstream.sources.frames import replay
from tests.deployment import wait_for
from tests.service.worker.test_topics import two_topics

HOURS, DAYS = steady_fleet("hour", 12, 9, 5), steady_fleet("day", 12, 33, 5)


def of_groups(service):
    return {
        each.incident_id: each for each in (*service.groups.ended_incidents()[::-1], *service.groups.open_incidents())
    }


@pytest.mark.parametrize(
    ("interval", "delivery", "median_hours"),
    [
        ("hour", Delivery(), 0),
        ("hour", Delivery(2, "fixed"), 2),
        ("hour", Delivery(6, "fixed", ticks=4), 6),
        ("hour", Delivery(1), 0.69),
        ("hour", Delivery(2, "long-tailed"), 0.97),
        ("day", Delivery(6, "fixed", ticks=48), 6),
    ],
)
def test_late_clicks_raise_nothing_and_leave_the_feed_right(interval, delivery, median_hours):
    found = stream_through(*((HOURS, "hour", 168) if interval == "hour" else (DAYS, "day", 28)), delivery)
    assert not found.of_ads
    assert not of_groups(found.service)
    assert abs(found.ratios.mean() - 1) < 0.03
    assert np.abs(found.ratios - 1).max() < 0.2
    assert found.service.delay.status().median_seconds / 3600 == pytest.approx(median_hours, abs=0.15)


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize(("interval", "ticks"), [("hour", 30), ("day", 96)])
def test_a_fleet_without_a_past_is_served_while_its_delay_is_being_learned(interval, ticks, zeros):
    events = steady_fleet(interval, 20, 1, 7).filter(pl.col("timestamp").rank("dense") <= 6)
    found = stream_through(events, interval, 0, Delivery(1, ticks=ticks), zeros)
    from_the_third_hour = found.ratios[2 * (ticks if interval == "hour" else ticks // 24) :]
    assert not found.of_ads
    assert np.abs(np.median(from_the_third_hour, axis=1) - 1).max() < 0.2


def test_a_small_groups_smoothed_rows_wait_for_its_late_clicks(monkeypatch):
    def smoothed(delivery):
        rows = []
        with monkeypatch.context() as patch:
            patch.setattr(NoSink, "emit", lambda _, batch, update: rows.append(update.rows))
            stream_through(small, "hour", 24, delivery)
        groups = pl.concat(each for each in rows if "group" in each.columns).drop_nulls("smoothed_ctr")
        return dict(groups.sort("revision").select("bucket", "smoothed_ctr").iter_rows())

    small = steady_fleet("hour", 6, 7, 5)
    small = small.with_columns(impressions=50, clicks=pl.int_range(pl.len()).hash(1).mod(3).cast(int))
    punctual, trailing = smoothed(Delivery(ticks=2)), smoothed(Delivery(6, "fixed", ticks=2))
    assert len(trailing) > 60
    assert trailing.items() <= punctual.items()


def test_a_stall_is_one_incident_of_the_fleet_which_the_clicks_end():
    found = stream_through(HOURS, "hour", 168, Delivery(0.02, stall=(30.3, 3)))
    assert not found.of_ads
    assert np.abs(found.ratios - 1).max() < 0.2
    before, first_minutes = found.ratios[30 * 12 + 3], found.ratios[30 * 12 + 4]
    assert first_minutes.tolist() == before.tolist()
    assert [(each.group, each.signal, each.status) for each in of_groups(found.service).values()] == [
        ("all", "drop", "recovered")
    ]


def test_clicks_that_never_come_are_counted_as_lost_once_others_have_resumed():
    found = stream_through(HOURS, "hour", 168, Delivery(0.02, stall=(20.3, 3), is_lost=True))
    (incident,) = of_groups(found.service).values()
    assert (incident.group, incident.status) == ("all", "recovered")
    due = HOURS.filter(pl.col("timestamp").rank("dense").is_between(189, 192))["clicks"].sum() * 3 / 4
    assert incident.clicks_lost == pytest.approx(due, rel=0.25)


@pytest.mark.parametrize(("interval", "events", "history", "ticks"), [("hour", HOURS, 206, 30), ("day", DAYS, 31, 288)])
def test_one_ads_stopped_clicks_are_noticed_within_15_minutes(interval, events, history, ticks):
    events = events.with_columns(pl.col("impressions", "clicks") * (10 if interval == "hour" else 20))
    service, number = LocalService(make_estimator(Settings(interval=interval))), pl.col("timestamp").rank("dense")
    stream = as_stream(events.filter(number > history), interval, Delivery(0.01, ticks=ticks))
    broken = stream["timestamp"].min() + timedelta(hours=6.3 if interval == "hour" else 30)
    stream = stream.filter((pl.col("ad_id") != "ad-01") | pl.col("clicks").is_null() | (pl.col("arrival") < broken))
    stream = stream.filter(pl.col("arrival") <= broken + timedelta(minutes=15))
    past = events.filter(number <= history).with_columns(total_of=pl.lit(interval), arrival=0)
    for batch in (*replay(past, []), *replay(stream, [])):
        service.process(batch, broken.timestamp())
    assert [(each.ad_id, each.signal) for each in service.ads.open_incidents()] == [("ad-01", "drop")]


def test_a_new_ad_is_served_from_its_growing_bucket_and_an_unknown_one_from_its_group():
    service = LocalService(make_estimator(Settings(group_by=("campaign",))))
    fleet = DAYS.with_columns(campaign=pl.when(pl.col("ad_id") < "ad-04").then(pl.lit("low")).otherwise(pl.lit("high")))
    fleet = fleet.with_columns(
        clicks=pl.col("impressions") // pl.when(campaign="low").then(500).otherwise(25), placement=pl.lit("any")
    )
    now = int(fleet["timestamp"].cast(pl.Datetime("ms")).dt.epoch("s").max()) + 86_400
    service.process(next(replay(fleet.with_columns(arrival=0), [])), now)
    new = {
        "ad_id": "new",
        "timestamp": now + 60 * np.arange(1, 21).repeat(2),
        "impressions": [1000, None] * 20,
        "clicks": [None, 2] * 20,
    }
    service.process(next(replay(pl.DataFrame(new).with_columns(arrival=0), [])), now + 1200)
    betas = np.array(service.betas(["new", "cheap", "any"], now + 1200, {"cheap": "campaign=low"}))
    expected = [0.002, 0.002, fleet["clicks"].sum() / fleet["impressions"].sum()]
    assert betas[:, 0] / betas.sum(axis=1) == pytest.approx(expected, rel=0.2)
    assert betas[0, 0] > 10 * betas[1, 0]


def test_the_betas_limits_hold_the_truth():
    assert 0.92 <= beta_coverage(Fleet(150, 70, seed=2)) <= 0.98


def test_workers_learn_the_delay_keep_it_through_a_crash_and_see_a_stall(deploy):
    deployment = deploy(interval="hour", click_delay="learn", kafka_client="confluent")
    events = steady_fleet("hour", 30, 9, 6).filter(pl.col("timestamp").rank("dense") <= 192)
    is_past, truth = pl.col("timestamp").rank("dense") <= 168, dict(events.select("ad_id", "true_ctr").iter_rows())
    stream = as_stream(events.filter(~is_past), "hour", Delivery(2, "fixed", stall=(16, 3), ticks=6))
    start = stream["arrival"].min()

    def send(first, last):
        part = stream.filter(
            pl.col("arrival").is_between(start + timedelta(hours=first), start + timedelta(hours=last), "left")
        )
        deployment.send(keyed(part.drop("arrival")))
        deployment.wait_until_read()
        with FeatureClient(deployment.settings.redis, deployment.settings.prefix) as client:
            now = start + timedelta(hours=last)
            served, betas = client.get_many(list(truth), now), np.array(client.betas(list(truth), now))
            assert client.sample(list(truth), now, random=Random(1)) == pytest.approx(list(truth.values()), rel=0.5)
        assert [each.ctr for each in served] == pytest.approx(list(truth.values()), rel=0.2)
        assert betas[:, 0] / betas.sum(axis=1) == pytest.approx([each.ctr for each in served], rel=1e-3)

    deployment.send(keyed(events.filter(is_past).with_columns(total_of=pl.lit("hour"))))
    worker = deployment.worker()
    send(0, 1)
    send(1, 10)
    worker.kill()
    worker = deployment.worker()
    send(10, 15)
    wait_for(lambda: worker.metric("click_delay_seconds", until="half") == 7200, "the learned delay")
    send(15, 19)
    (stall,) = wait_for(lambda: deployment.group_incidents(), "the fleet's incident").values()
    assert (stall["group"], stall["signal"], stall["status"]) == ("all", "drop", "open")
    wait_for(lambda: worker.metric("click_stall_seconds") > 7200, "the stall's gauge")
    send(19, 23)
    wait_for(lambda: [each["status"] for each in deployment.group_incidents().values()] == ["recovered"], "its end")
    assert not deployment.read("alerts")


@pytest.mark.parametrize("ticks", [1, 6])
def test_clicks_that_are_said_to_be_0_and_come_later(ticks):
    found = stream_through(HOURS, "hour", 168, Delivery(2, "fixed", ticks=ticks), zeros=True)
    assert not found.of_ads
    assert np.abs(found.ratios - 1).max() < 0.2


def test_a_backlog_of_late_clicks_on_a_topic_of_their_own_raises_nothing(deploy):
    deployment, views, clicks = two_topics(deploy, click_delay="learn", kafka_client="confluent")
    stream = as_stream(steady_fleet("hour", 30, 5, 6), "hour", Delivery(2, "fixed", ticks=6))
    stream = stream.filter(pl.col("arrival") <= pl.col("timestamp").max())
    producer = deployment.producer(partitioner="murmur2")
    for row in stream.with_columns(pl.col("timestamp", "arrival").dt.epoch("ms")).iter_rows(named=True):
        event = row | {"creative": {"id": row["ad_id"]}, "ts": row["timestamp"]}
        topic = clicks if row["clicks"] else views
        producer.produce(topic, json.dumps(event), row["ad_id"], timestamp=row["arrival"])
    assert producer.flush(60) == 0
    worker = deployment.worker()
    wait_for(lambda: worker.metric("click_delay_seconds", until="half") == 7200, "the learned delay")
    deployment.wait_until_read()
    wait_for(lambda: sum(row["clicks"] for row in deployment.group_rows().values()) == stream["clicks"].sum(), "`all`")
    assert not [*deployment.read("alerts"), *deployment.group_incidents(), *deployment.read("rejected")]
