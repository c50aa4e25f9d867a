"""Redis restarts, fills up and loses writes: alone, in a cluster, and behind Sentinel."""

import time
from datetime import date, timedelta
from itertools import compress

import pytest
from redis import Redis as Client

from ctrstream.features import FeatureClient
from devtools.servers import Redis, Sentinel, Valkey
from tests.deployment import client_of, join_cluster, wait_for
from tests.workloads import LAG, assert_undisturbed, message


@pytest.fixture(params=["single", "cluster", "valkey"])
def shards(request, servers, tmp_path):
    """The last is the one that things happen to."""
    if request.param == "cluster":
        return join_cluster(servers, tmp_path)
    return [servers({"single": Redis, "valkey": Valkey}[request.param](tmp_path / "redis"))]


@pytest.mark.client("confluent")
def test_restarted_with_its_log_then_full(deploy, shards, messages, trickle, fault_client):
    deployment, shard = deploy(redis=shards[0].url, lag=LAG, kafka_client=fault_client, timeout=2), shards[-1]
    shard.options += ["--appendonly", "yes"]
    shard.kill()
    shard.start()
    wait_for(lambda: len(shards) == 1 or client_of(shard).cluster("info")["cluster_state"] == "ok", "the node")
    workers = [deployment.worker().wait_until_reading(), deployment.worker().wait_until_reading()]

    def total(name):
        return sum(worker.metric(name) for worker in workers)

    with trickle(deployment, messages, seconds=15):
        wait_for(lambda: total("events_total") > 50, "some events")
        shard.kill()
        wait_for(lambda: total("failures_total") > 0, "a worker to notice")
        shard.start()
        events = total("events_total")
        wait_for(lambda: total("events_total") > events + 20, "work to go on")
        client_of(shard).config_set("maxmemory", 1)
        wait_for(lambda: any("maxmemory" in worker.log.read_text() for worker in workers), "a refused write")
        client_of(shard).config_set("maxmemory", 0)
    assert_undisturbed(deployment, messages)


@pytest.mark.parametrize("busy", [True, False], ids=["under-load", "while-idle"])
@pytest.mark.client("confluent")
def test_restored_from_an_older_snapshot_then_emptied(deploy, shards, messages, trickle, busy, fault_client):
    deployment, shard = deploy(redis=shards[0].url, lag=LAG, kafka_client=fault_client, timeout=2), shards[-1]
    deployment.worker(batch_size=7), deployment.worker(batch_size=200)
    deployment.send(messages[:300])
    deployment.wait_until_read()
    client_of(shard).save()
    deployment.send(messages[300:700])
    deployment.wait_until_read()
    with trickle(deployment, messages[700:] if busy else messages[:0], seconds=5):
        shard.kill()
        shard.start()
        time.sleep(3 * busy)
    assert_undisturbed(deployment, messages if busy else messages[:700])
    client_of(shard).flushall()
    expected = assert_undisturbed(deployment, messages if busy else messages[:700]).store
    with FeatureClient(shards[0].url, deployment.settings.prefix) as features, deployment.view() as view:
        outlooks = expected.feed("outlook", ad_ids := expected.ad_ids())  # None where no bucket is complete yet.
        rows = deployment.rows().values()  # An ad with few clicks is served from what the fleet had at the time.
        is_busy = [sum(row["clicks"] for row in rows if row["ad_id"] == ad_id) >= 100 for ad_id in ad_ids]
        assert sum(is_busy) > len(ad_ids) / 2
        assert list(compress(view.feed("outlook", ad_ids), is_busy)) == list(compress(outlooks, is_busy))
        assert list(map(bool, features.get_many(ad_ids))) == list(map(bool, outlooks))


def test_an_incident_that_redis_forgot_is_still_withdrawn(deploy, servers, tmp_path, client):
    """The worker dies just as it has announced. Read in one batch with its correction, the drop is not found again."""
    server, days = servers(Redis(tmp_path / "redis")), [date(2026, 1, 1) + timedelta(day) for day in range(20)]
    deployment = deploy(redis=server.url, kafka_client=client)
    worker = deployment.worker(("-m", "tests.faults.crashing_worker", "while-announcing", "1"))
    deployment.send([message("a", day, impressions=50_000, clicks=1000) for day in days[:-1]])
    deployment.wait_until_read()
    client_of(server).save()
    deployment.send([message("a", days[-1], impressions=50_000, clicks=0)])
    assert worker.process.wait(60) == -9
    server.kill()
    deployment.send([message("a", days[-1], clicks=1000, mode="replace")])
    server.start()
    deployment.worker()
    deployment.wait_until_read()
    assert [each["status"] for each in deployment.read("alerts")] == ["open", "withdrawn"]


@pytest.mark.client("kafka-python")
def test_sentinel_fails_over_to_a_replica_that_is_behind(deploy, servers, tmp_path, messages, fault_client):
    master = servers(Redis(tmp_path / "master", options=["--repl-diskless-sync-delay", "0"]))
    replica = servers(Redis(tmp_path / "replica", options=["--replicaof", "127.0.0.1", str(master.port)]))
    wait_for(lambda: client_of(replica).info()["master_link_status"] == "up", "replication")
    users = "user default off\nuser finder on >s3cret allchannels +@all\n"
    sentinel = servers(Sentinel(tmp_path / "sentinel", "Ads", master, users))
    finder = Client(port=sentinel.port, protocol=2, username="finder", password="s3cret")
    wait_for(lambda: finder.sentinel_slaves("Ads"), "the sentinel to find the replica")
    deployment = deploy(
        redis="redis://Ads",
        redis_sentinels=f"finder:s3cret@{sentinel.address}",
        lag=LAG,
        kafka_client=fault_client,
        timeout=2,
    )
    deployment.worker(), deployment.worker()
    deployment.send(messages[:400])
    deployment.wait_until_read()
    client_of(replica).config_set("masterauth", "wrong")  # It cannot connect again.
    client_of(master).client_kill_filter(_type="replica")
    deployment.send(messages[400:800])
    deployment.wait_until_read()
    assert client_of(replica).info()["master_repl_offset"] < client_of(master).info()["master_repl_offset"]
    master.kill()
    deployment.send(messages[800:])
    assert_undisturbed(deployment, messages)
    assert client_of(replica).info()["role"] == "master"


def test_an_eviction_policy_stops_the_worker(deploy, servers, tmp_path):
    server = servers(Redis(tmp_path / "redis", options=["--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru"]))
    deployment = deploy(redis=server.url)
    worker = deployment.worker().wait_until_reading()
    client_of(server).config_set("maxmemory-policy", "allkeys-lru")
    assert "CONFIG SET maxmemory-policy noeviction" in worker.wait_for_refusal()
    assert "allkeys-lru" in deployment.worker().wait_for_refusal()


def test_a_damaged_ad_stops_no_other_and_its_events_can_be_replayed(deploy, redis):
    deployment, ads = (
        deploy(lag=1, settle_every=1, redis_groups=1),
        ("flipped", "cut", "no-cloud", "no-window", "a-list", "sound"),
    )
    deployment.worker()
    deployment.send([message(ad, f"2026-01-0{day}", impressions=100, clicks=2) for day in range(1, 5) for ad in ads])
    deployment.wait_until_read()
    raw, prefix = Client(port=redis.port), deployment.settings.prefix
    raw.setrange(f"{prefix}:cloud:flipped", 2000, b"\xff\xfe")
    raw.set(f"{prefix}:window:cut", raw.get(f"{prefix}:window:cut")[:-9])
    raw.delete(f"{prefix}:cloud:no-cloud", f"{prefix}:window:no-window", f"{prefix}:window:a-list")
    raw.rpush(f"{prefix}:window:a-list", "x")
    deployment.send([message(ad, "2026-01-05", impressions=100, clicks=7) for ad in ads])
    deployment.wait_until_read()
    assert [ad for ad, bucket in deployment.rows() if bucket == "2026-01-05"] == ["sound"]
    assert [each["reason"] for each in deployment.read("rejected")] == ["bad_state"] * 5
    assert "ctronline state reset" in deployment.workers[0].log.read_text()

    deployment.command("state", "reset", *ads[:-1])
    assert deployment.command("replay").startswith("5 sent")
    assert deployment.command("replay").startswith("0 sent, 5 replayed before")
    deployment.wait_until_read()
    assert {
        ad: row["clicks"] for (ad, bucket), row in deployment.rows().items() if bucket == "2026-01-05"
    } == dict.fromkeys(ads, 7)
