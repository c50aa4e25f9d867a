"""Heads and gathering change what a worker costs, and nothing that it says."""

import random
import time
from dataclasses import replace

import pytest
from msgspec import json, to_builtins

from ctronline.estimator import Want
from ctronline.state.heads import Heads
from ctrstream.factory import make_decoders, make_estimator
from ctrstream.pipeline import Pipeline
from ctrstream.settings import load_settings
from ctrstream.sinks.nowhere import NoSink
from ctrstream.sources.kafka import TopicSource
from ctrstream.stores.memory import MemoryStore
from ctrstream.stores.opening import open_redis
from ctrstream.stores.redis import RedisStore
from ctrstream.stores.view import RedisView
from tests.deployment import wait_for
from tests.workloads import LAG, as_polled, assert_undisturbed, message, untidy_messages


@pytest.mark.parametrize(("seed", "room"), [(1, 100), (2, 100), (3, 8)])
def test_two_stores_that_outdate_each_others_heads_say_what_one_without_heads_does(redis, seed, room):
    settings, chance = load_settings({"lag": LAG, "redis": redis.url, "prefix": f"heads{seed}"}), random.Random(seed)
    estimator, polled, found = make_estimator(settings), as_polled(untidy_messages(seed, days=90)), 0
    source, plain = TopicSource(None, make_decoders(settings), settings, estimator), MemoryStore(estimator.codec)
    with open_redis(settings) as (connection, keys):
        stores = [
            RedisStore(
                connection, keys, estimator.codec, Heads(estimator.engine, room * Heads.bytes_of_one(estimator.engine))
            )
            for _ in range(2)
        ]
        for start in range(0, len(polled), 13):
            store, batch = stores[chance.random() < 0.15], source.decode(polled[start : start + 13])
            ours, expected = (
                Pipeline(estimator, each, NoSink(), Want(outlook=5)).process(replace(batch, events=batch.events.copy()))
                for each in (store, plain)
            )
            assert (ours.messages, ours.feed(None)) == (expected.messages, expected.feed(None))
            assert to_builtins(ours.announcements) == to_builtins(expected.announcements)
            found += store.traffic.heads_found
        for ad_id in plain.ad_ids():
            assert RedisView(connection, keys).state(ad_id) == plain.state(ad_id)
    assert 0.1 < found / len(polled) < (0.9 if room > 24 else 0.35)
    assert len(stores[0].heads) == min(room, 25)  # One stands for events without an id.


def test_raw_events_wait_for_each_other_and_a_whole_bucket_for_nothing(deploy, client):
    deployment, sent = deploy(gather_seconds=60, kafka_client=client, partitions=1), []
    worker = deployment.worker().wait_until_reading()

    def send(*messages):
        deployment.send(messages)
        sent.extend(messages)

    send(message("a", "2026-01-01T10:00:01", type="impression"))
    wait_for(lambda: worker.metric("events_total") == 1, "the first event, which has none to wait for")
    for number in range(5):
        send(
            message("a", "2026-01-01T10:00:02", type="impression", labels={"n": number}), (None, b"rubbish %d" % number)
        )
        send(message(f"b{number}", "2026-01-01T10:00:03", impressions=1, clicks=0, labels={"team": number}))
        time.sleep(0.3)
    assert (worker.metric("events_total"), deployment.unread()) == (1, 15)
    send(message("c", "2026-01-01", impressions=100, clicks=1))
    wait_for(lambda: worker.metric("events_total") == len(sent), "the whole bucket", seconds=20)
    assert_undisturbed(deployment, sent)
    assert [row["impressions"] for row in deployment.read("estimates") if row["ad_id"] == "a"] == [1, 6]
    with deployment.view() as view:
        states = deployment.estimator.codec.decode(["a", "b3"], [view.state("a"), view.state("b3")])
    assert json.encode([states.extras[ad].labels for ad in range(2)]) == b'[{"n":"4"},{"team":"3"}]'
