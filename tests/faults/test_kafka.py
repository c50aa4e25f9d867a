"""Kafka restarts, loses history, and is written to in every way."""

import json
import time

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from devtools.servers import Kafka
from tests.deployment import wait_for
from tests.workloads import LAG, Undisturbed, assert_undisturbed, message, standing, stored_counts, untidy_messages


@pytest.fixture
def admin(kafka):
    return AdminClient({"bootstrap.servers": kafka.address})


def finish(futures):
    for future in futures.values():
        future.result(30)


@pytest.mark.client("kafka-python")
def test_the_broker_is_killed_and_stays_away(deploy, messages, tmp_path, chaos, fault_client):
    with Kafka(tmp_path / "kafka") as server:
        deployment = deploy(kafka=server.address, lag=LAG, kafka_client=fault_client, batch_size=3, timeout=1.5)
        deployment.send(messages[:900])
        workers = [deployment.worker(), deployment.worker()]
        wait_for(lambda: sum(worker.metric("events_total") for worker in workers) > 100, "some events")
        server.kill()
        away_until = time.monotonic() + (60 if chaos else 0)
        wait_for(lambda: all(worker.get("/healthz")[0] == 503 for worker in workers), "the health checks to fail")
        assert workers[0].get("/readyz")[0] == 503
        time.sleep(max(away_until - time.monotonic(), 0))
        server.start()
        deployment.send(messages[900:], partitioner="murmur2")
        deployment.wait_until_read()
        assert_undisturbed(deployment, messages)
        wait_for(lambda: all(worker.get("/readyz")[0] == 200 for worker in workers), "both workers to be ready")


@pytest.mark.client("confluent")
def test_an_ad_on_many_partitions(deploy, admin, chance, fault_client):
    """No keys, then two partitioners, then more partitions. Each round stays within the lag of the one before."""
    deployment = deploy(lag=20, kafka_client=fault_client, batch_size=15)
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

    expected, codec, rows = Undisturbed(deployment, messages), deployment.estimator.codec, {}
    for row in sorted(deployment.read("estimates"), key=lambda row: row["revision"]):
        rows[row["ad_id"], row["bucket"]] = row
    assert filtered(rows) == filtered(expected.rows)
    assert standing(deployment.incidents()) == standing(expected.incidents)
    with deployment.view() as view:
        assert stored_counts(view, codec) == stored_counts(expected.store, codec)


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
