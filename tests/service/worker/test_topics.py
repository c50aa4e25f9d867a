"""Impressions and clicks on topics of their own."""

import json
import uuid

import numpy as np
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from ctronline.errors import InputError
from ctrstream.settings import load_settings
from tests.deployment import finish, wait_for
from tests.workloads import Undisturbed

START, HOURS, ADS = 1_767_571_200_000, 168, 8


def two_topics(deploy, **settings):
    prefix = f"t{uuid.uuid4().hex[:10]}"
    topics = {
        f"{prefix}.views": {"implied_type": "impression"},
        f"{prefix}.clicks": {"ad_id_field": "creative.id", "timestamp_field": "ts", "type_field": "what"},
    }
    words = {"ad_click": "click", "hover": "ignore"}
    deployment = deploy(
        prefix=prefix, interval="hour", events_topic=",".join(topics), topics=topics, type_words=words, **settings
    )
    admin = AdminClient({"bootstrap.servers": deployment.settings.kafka})
    finish(admin.create_topics([NewTopic(f"{prefix}.clicks", 2, 1)]))  # So an ad's two kinds reach different workers.
    return deployment, *topics


def view(ad, at):
    return b"ad%d" % ad, b'{"ad_id":"ad%d","timestamp":%d}' % (ad, at)


def click(ad, at, what="AD_CLICK"):
    return b"ad%d" % ad, json.dumps({"creative": {"id": f"ad{ad}"}, "ts": int(at), "what": what}).encode()


def total(ad, hour, impressions, clicks):
    event = {"ad_id": f"ad{ad}", "timestamp": START + hour * 3_600_000, "impressions": impressions, "clicks": clicks}
    return b"ad%d" % ad, json.dumps(event).encode()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_weeks_backlog_on_both_loses_nothing_through_a_crash(deploy, client, workers):
    deployment, views, clicks = two_topics(deploy, kafka_client=client, lag=24, batch_size=2000)
    random, expected = np.random.default_rng(workers), np.zeros((2, ADS, HOURS), int)
    for kind, (topic, write, size) in enumerate(((views, view, 60_000), (clicks, click, 3000))):
        ads, times = random.integers(ADS, size=size), np.sort(random.integers(HOURS * 3_600_000, size=size))
        np.add.at(expected[kind], (ads, times // 3_600_000), 1)
        deployment.send(list(map(write, ads, START + times)), topic, partitioner="murmur2")
    deployment.send([click(0, START, "hover")], clicks)
    started = [deployment.worker() for _ in range(workers)]
    wait_for(lambda: [each for each in started if each.metric("events_total", outcome="accepted")], "events")[0].kill()
    deployment.worker()
    deployment.wait_until_read()
    assert not deployment.read("rejected")
    rows = dict(sorted(deployment.contested_rows().items()))
    assert [(row["impressions"], row["clicks"]) for row in rows.values()] == list(map(tuple, expected.reshape(2, -1).T))
    totals = [total(ad, hour, *expected[:, ad, hour].tolist()) for hour in range(HOURS) for ad in range(ADS)]
    punctual, smoothed = Undisturbed(deployment, totals).rows, [key for key in rows if rows[key]["smoothed_ctr"]]
    assert len(smoothed) > 120 * ADS
    assert all(rows[key] | {"revision": 0} == punctual[key] | {"revision": 0} for key in smoothed)


def test_a_partition_that_is_far_ahead_is_paused_and_goes_on_where_it_was(deploy, client):
    deployment, views, clicks = two_topics(deploy, kafka_client=client, batch_size=500)
    deployment.send([view(0, START + 7_200_000 + number) for number in range(20_000)], views, partitioner="murmur2")
    deployment.send([click(0, START + number) for number in range(20_000)], clicks, partitioner="murmur2")
    small = "import sys, ctrstream.sources.merging as m, ctrstream.cli as c; m._MOST_HELD = 2000; c.main(sys.argv[1:])"
    deployment.worker(("-c", small))
    assert deployment.counts("ad0") == [(0, 20_000), (20_000, 0)]


def test_an_idle_topic_holds_nothing_up_and_topics_keep_their_order(deploy):
    deployment, views, clicks = two_topics(deploy, kafka_client="confluent")
    worker = deployment.worker()
    for number in range(1, 4):
        deployment.send([view(0, START + number)], views)
        assert deployment.counts("ad0") == [(number, 0)]
    worker.stop()
    assert views in deployment.worker(events_topic=f"{clicks},{views}").wait_for_refusal()


def test_settings_of_a_topic_that_is_not_read_are_refused():
    with pytest.raises(InputError, match="'clicsk', which events_topic does not name"):
        load_settings({"events_topic": "views,clicks", "topics": {"clicsk": {}}})
    assert load_settings({"type_words": "a=click, b=ignore"}).type_words == {"a": "click", "b": "ignore"}
