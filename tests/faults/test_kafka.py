"""Kafka restarts, loses history, and is written to in every way."""

import json
import time
from contextlib import closing, suppress

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from ctrstream import brokers
from ctrstream.errors import UnavailableError
from ctrstream.settings import load_settings
from devtools.servers import Kafka, kafka_cluster
from tests.deployment import CLIENTS, configure, finish, last_rows, wait_for
from tests.workloads import (
    LAG,
    Undisturbed,
    assert_groups_add_up,
    assert_undisturbed,
    message,
    standing,
    stored_counts,
    untidy_messages,
)


@pytest.mark.client("kafka-python")
def test_the_broker_is_killed_and_stays_away(deploy, messages, tmp_path, chaos, fault_client):
    with Kafka(tmp_path / "kafka") as server:
        deployment = deploy(kafka=server.address, lag=LAG, kafka_client=fault_client, batch_size=3, timeout=1.5)
        deployment.send(messages[:900])
        workers = [deployment.worker(), deployment.worker()]
        wait_for(lambda: sum(worker.metric("events_total") for worker in workers) > 100, "some events")
        server.kill()
        away_until = time.monotonic() + (60 if chaos else 13)  # A loop that is stuck for 10 s counts as dead.
        wait_for(lambda: all(worker.get("/readyz")[0] == 503 for worker in workers), "the workers to be unready")
        while time.monotonic() < away_until:
            assert [worker.get("/healthz")[0] for worker in workers] == [200, 200]  # A restart would not help.
            time.sleep(0.5)
        server.start()
        deployment.send(messages[900:], partitioner="murmur2")
        deployment.wait_until_read()
        assert_undisturbed(deployment, messages)
        wait_for(lambda: all(worker.get("/readyz")[0] == 200 for worker in workers), "both workers to be ready")


@pytest.mark.client("confluent")
def test_an_ad_on_many_partitions(deploy, admin, chance, fault_client):
    """No keys, then two partitioners, then more partitions. Each round stays within the lag of the one before."""
    deployment = deploy(lag=20, settle_every=1, group_by="", kafka_client=fault_client, batch_size=15)
    messages = untidy_messages(chance.randrange(10**6), ads=10, only_adding=True)
    workers, share = [deployment.worker(), deployment.worker()], len(messages) // 5 + 1
    wait_for(
        lambda: all(worker.get("/metrics")[1].count("consumer_lag{") in (1, 2) for worker in workers), "two owners"
    )
    for number, partitioner in enumerate(["random", "consistent", "murmur2", "fnv1a", "random"]):
        if number == 3:
            finish(admin.create_partitions([NewPartitions(deployment.settings.topic("events"), 5)]))
        part = messages[number * share : (number + 1) * share]
        part = [(None if partitioner == "random" else key, value) for key, value in part]
        deployment.send(part, **{"partitioner": partitioner, "sticky.partitioning.linger.ms": 0})
        deployment.wait_until_read()

    def filtered(rows):
        """Which event arrives first decides what a row had seen when it was smoothed."""
        return {key: {k: v for k, v in row.items() if not k.startswith("smoothed")} for key, row in rows.items()}

    expected, codec = Undisturbed(deployment, messages), deployment.estimator.codec
    assert filtered(last_rows(deployment.read("estimates"))) == filtered(expected.rows)
    assert standing(deployment.incidents()) == standing(expected.incidents)
    with deployment.view() as view:
        assert stored_counts(view, codec) == stored_counts(expected.store, codec)
    assert_groups_add_up(deployment, expected)


def test_aborted_transactions_and_every_codec(deploy, messages, client):
    deployment, share = deploy(lag=LAG, kafka_client=client), len(messages) // 5 + 1
    deployment.worker()
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd", "none"]):
        options = {"compression.type": codec, "partitioner": "murmur2", "transactional.id": deployment.settings.prefix}
        producer, part = deployment.producer(**options), messages[number * share : (number + 1) * share]
        producer.init_transactions(60)
        for end, sent in ((producer.commit_transaction, part), (producer.abort_transaction, part[::2])):
            producer.begin_transaction()
            for key, value in sent:
                producer.produce(deployment.settings.topic("events"), value, key)
            producer.flush(30)
            end(30)
    assert_undisturbed(deployment, messages)


@pytest.mark.client("confluent")
def test_a_topic_that_was_created_again_does_not_pass_for_repeats(deploy, admin, messages, fault_client):
    deployment = deploy(lag=LAG, kafka_client=fault_client)
    topic, worker = deployment.settings.topic("events"), deployment.worker()
    deployment.send(messages[:200])
    deployment.wait_until_read()
    finish(admin.delete_topics([topic]))
    wait_for(lambda: topic not in admin.list_topics(timeout=10).topics, "the topic to go")
    deployment.broker.create_topics([topic])
    deployment.send(messages[200:], partitioner="murmur2")
    assert "ctronline state resume" in worker.wait_for_refusal()
    assert "created again" in deployment.worker().wait_for_refusal()
    deployment.command("state", "resume")
    deployment.worker()
    assert_undisturbed(deployment, messages)


@pytest.mark.client("confluent")
def test_retention_overtakes_the_worker(deploy, admin, fault_client):
    deployment = deploy(partitions=1, kafka_client=fault_client)
    days = [message("a", f"2026-01-{day:02}", impressions=100, clicks=day) for day in range(1, 10)]
    deployment.send(days[:3])
    worker = deployment.worker()
    deployment.wait_until_read()
    worker.stop()
    deployment.send(days[3:])
    finish(admin.delete_records([TopicPartition(deployment.settings.topic("events"), 0, 6)]))
    refusal = deployment.worker().wait_for_refusal()
    assert "offsets 3 to 5" in refusal
    assert "ctronline state resume" in refusal
    assert "from offset 3 to offset 6" in deployment.command("state", "resume")
    deployment.worker()
    deployment.wait_until_read()
    assert [each["clicks"] for each in json.loads(deployment.command("state", "inspect", "a"))["window"]] == [
        1,
        2,
        3,
        7,
        8,
        9,
    ]
    deployment.command("state", "reset", "--all", "--yes")
    assert "Redis has lost its state" in deployment.workers[-1].wait_for_refusal()


@pytest.mark.client("kafka-python")
def test_one_of_three_brokers_dies_under_load(deploy, messages, trickle, tmp_path, fault_client):
    with kafka_cluster(tmp_path / "kafka", 3, {"min.insync.replicas": 2}) as nodes:
        addresses = ",".join(node.address for node in nodes)
        deployment = deploy(kafka=addresses, lag=LAG, kafka_client=fault_client, batch_size=20, timeout=8)
        workers = [deployment.worker().wait_until_reading(), deployment.worker().wait_until_reading()]
        admin, group = AdminClient({"bootstrap.servers": addresses}), deployment.settings.consumer_group
        port = admin.describe_consumer_groups([group])[group].result(30).coordinator.port
        coordinator, survivor, _ = sorted(nodes, key=lambda node: not node.address.endswith(f":{port}"))
        with closing(brokers.connect(deployment.settings)) as knows_the_leaders:
            with trickle(deployment, messages, seconds=6):
                wait_for(lambda: sum(worker.metric("events_total") for worker in workers) > 100, "some events")
                knows_the_leaders.bounds(range(3))
                coordinator.kill()  # It also leads a partition of every topic.
            assert_undisturbed(deployment, messages)
            with suppress(UnavailableError):
                knows_the_leaders.bounds(range(3))
            assert knows_the_leaders.bounds(range(3)).keys() == {0, 1, 2}

        admin = AdminClient({"bootstrap.servers": survivor.address})
        for client in CLIENTS:
            with closing(
                brokers.connect(load_settings(deployment.given | {"kafka": survivor.address, "kafka_client": client}))
            ) as broker:
                broker.create_topics([client])
            assert {
                len(each.replicas) for each in admin.list_topics(client, 10).topics[client].partitions.values()
            } == {3}


@pytest.mark.parametrize("while_running", [False, True])
def test_topics_with_small_limits_on_messages(deploy, admin, client, while_running):
    deployment = deploy(kafka_client=client, partitions=1)
    deployment.send([message("first", "2026-01-01", impressions=1000, clicks=1)])
    if while_running:
        deployment.worker()
        deployment.wait_until_read()
    configure(admin, deployment.settings.topic("estimates"), "max.message.bytes", 262_144)
    configure(admin, deployment.settings.topic("rejected"), "max.message.bytes", 20_000)
    events = [message(f"ad{number}", "2026-01-01", impressions=1000, clicks=9) for number in range(3000)]
    deployment.send([*events, (None, b"x" * 300_000)])
    if not while_running:
        deployment.worker()
    deployment.wait_until_read()
    assert len(deployment.rows()) == 3001
    assert len(deployment.read("estimates")) <= (3 if while_running else 1) * 3001
    assert {(each["reason"], each["truncated"]) for each in deployment.read("rejected")} == {("malformed", True)}


def test_a_deleted_estimates_topic_is_created_again(deploy, admin, client):
    deployment = deploy(kafka_client=client, timeout=2)
    worker, topic = deployment.worker(), deployment.settings.topic("estimates")
    deployment.send([message("a", "2026-01-01", impressions=100, clicks=1)])
    deployment.wait_until_read()
    finish(admin.delete_topics([topic]))
    wait_for(
        lambda: topic not in admin.list_topics(timeout=10).topics or "deleted" in worker.log.read_text(),
        "the topic to go",
    )
    deployment.send([message("a", "2026-01-02", impressions=100, clicks=2)])
    deployment.wait_until_read()
    assert list(deployment.rows()) == [("a", "2026-01-02")]
    assert worker.get("/readyz")[0] == 200


def test_a_compacted_events_topic_is_refused(deploy, admin, client):
    deployment = deploy(kafka_client=client)
    assert deployment.broker
    configure(admin, deployment.settings.topic("events"), "cleanup.policy", "compact")
    assert "is compacted" in deployment.worker().wait_for_refusal()
