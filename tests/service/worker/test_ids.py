"""Event ids, however many an ad has."""

import json
import random

import polars as pl
import pytest
from redis import Redis as Client

from ctronline.estimator import Want
from ctronline.events.records import Outcome
from ctronline.events.tables import read_events
from ctrstream.factory import make_estimator
from ctrstream.pipeline import Batch, Pipeline
from ctrstream.settings import Settings
from ctrstream.sinks.nowhere import NoSink
from ctrstream.stores.opening import open_redis
from ctrstream.stores.redis import RedisStore
from tests.deployment import wait_for


def raw(ad_id, hour, numbers):
    return [
        {"ad_id": ad_id, "timestamp": f"2026-01-05T{hour:02}:10", "type": "impression", "event_id": f"{hour}-{n}"}
        for n in numbers
    ]


def in_arrays(events):
    return [(b"a", json.dumps(events[start : start + 5000]).encode()) for start in range(0, len(events), 5000)]


def test_a_resent_hour_counts_once_even_after_an_export(deploy, tmp_path):
    deployment, hour = deploy(interval="hour"), in_arrays(raw("a", 3, range(60_000)))
    worker = deployment.worker()
    deployment.send([*hour, *in_arrays(raw("a", 4, range(20_000))), *hour])
    assert deployment.counts("a") == [(60_000, 0), (20_000, 0)]
    assert worker.metric("ids_forgotten_early_total") == 0
    assert worker.metric("state_bytes") < 1000
    worker.stop()
    deployment.command("state", "export", tmp_path / "state.gz")
    deployment.command("state", "reset", "--all", "--yes")
    assert not Client.from_url(deployment.settings.redis).keys(f"{deployment.settings.prefix}:*")
    deployment.command("state", "import", tmp_path / "state.gz")
    deployment.worker()
    deployment.send(hour)
    assert deployment.counts("a") == [(60_000, 0), (20_000, 0)]


def test_ids_that_are_forgotten_early_are_counted_and_push_out_no_others(deploy):
    deployment = deploy(interval="hour", remembered_ids=1000)
    worker, events = deployment.worker(), raw("a", 1, range(300)) + raw("a", 2, range(900)) + raw("a", 3, range(200))
    deployment.send(in_arrays(events))
    wait_for(lambda: worker.metric("ids_forgotten_early_total") == 300, "the first hour's ids to go")
    deployment.send(in_arrays(events))
    assert deployment.counts("a") == [(600, 0), (900, 0), (200, 0)]


@pytest.mark.parametrize("seed", range(3))
def test_pages_in_redis_remember_what_a_set_would(redis, seed):
    chance, settings = random.Random(seed), Settings(redis=redis.url, prefix=f"pages{seed}", interval="hour", lag=3)
    estimator, seen, touched = make_estimator(settings), set(), []
    with open_redis(settings) as (connection, keys):
        store = RedisStore(connection, keys, estimator.codec)
        for hour in range(3, 20):
            for size in (chance.choice([1, 40, 3000]), 5):
                events = raw("a", hour, [0]) + raw("b", hour, [0])
                for ad_id in "ab":
                    events += raw(ad_id, hour - chance.randrange(4), chance.choices(range(5000), k=size))
                ad_ids, records, _ = read_events(pl.DataFrame(events), [])
                Pipeline(estimator, store, NoSink(), Want(outlook=2)).process(Batch(ad_ids=ad_ids, events=records))
                for event, outcome in zip(events, records["outcome"], strict=True):
                    key = event["ad_id"], event["event_id"]
                    assert outcome == (Outcome.DUPLICATE if key in seen else Outcome.ACCEPTED)
                    seen.add(key)
            touched.append(store.traffic.read)
    assert len(seen) > 10_000
    assert (
        max(touched) < 12 * 1000 + 2 * 4 * estimator.engine.cloud_size + 5000
    )  # A page for each event, and two states.


def test_lost_pages_make_only_that_ad_unusable(deploy):
    deployment = deploy(interval="hour")
    deployment.worker()
    deployment.send(in_arrays(raw("a", 1, range(500)) + raw("b", 1, range(500))))
    deployment.wait_until_read()
    assert Client.from_url(deployment.settings.redis).delete(f"{deployment.settings.prefix}:ids:a")
    deployment.send(in_arrays(raw("a", 1, [7]) + raw("b", 1, [7, 500])))
    assert (deployment.counts("a"), deployment.counts("b")) == ([(500, 0)], [(501, 0)])
    assert [each["reason"] for each in deployment.read("rejected")] == ["bad_state"]
