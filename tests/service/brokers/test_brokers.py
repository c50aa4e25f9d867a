"""The contract that every Kafka client keeps."""

import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka.admin import AdminClient, NewPartitions
from kafka.errors import KafkaTimeoutError

from ctronline.errors import InputError
from ctrstream import brokers
from ctrstream.brokers.topics import prepare_topics
from ctrstream.errors import UnavailableError
from ctrstream.settings import load_settings
from devtools.servers import Kafka, Redis, free_port
from tests.deployment import wait_for
from tests.workloads import LAG, assert_undisturbed, untidy_messages


def test_a_client_produces_describes_and_reads_from_where_it_is_told(deploy, client):
    deployment = deploy(kafka_client=client)
    broker, topic = brokers.connect(deployment.settings), deployment.settings.topic("events")
    broker.create_topics([topic])
    broker.create_topics([topic])
    producer, keys = broker.producer(), [b"key%d" % number for number in range(30)]
    producer.send(topic, keys, keys)
    producer.flush()
    deployment.send(list(zip(keys, keys, strict=True)), partitioner="murmur2")
    stored = list(broker.read_all(topic))
    assert len(stored) == 60
    assert len({(each.value, each.partition) for each in stored}) == 30  # As Java's producer would place them.
    assert broker.describe(topic) == deployment.broker.describe(topic)
    ends = {partition: bounds.end for partition, bounds in broker.bounds(range(3)).items()}
    assert sum(ends.values()) == 60

    consumer, polled = broker.consumer(), []
    wait_for(lambda: consumer.poll(10, 0.2) is None and consumer.joined, "the group")
    assert consumer.partitions() == [0, 1, 2]

    def has_six():
        if (messages := consumer.poll(4, 0.2)) is None:
            consumer.seek({partition: end - 2 for partition, end in ends.items()})
            polled.clear()
        polled.extend(messages or ())
        return len(polled) >= 6

    wait_for(has_six, "six records")
    assert sorted(polled) == sorted(each for each in stored if each.offset >= ends[each.partition] - 2)
    wait_for(lambda: consumer.progress() == {partition: (end, end) for partition, end in ends.items()}, "progress")
    consumer.commit(ends, wait=True)
    assert {partition: bounds.committed for partition, bounds in broker.bounds(range(3)).items()} == ends
    consumer.seek({partition: end + 5 for partition, end in ends.items()})
    wait_for(lambda: consumer.poll(10, 0.2) is None, "word that the position is invalid")
    for each in (consumer, producer, broker):
        each.close()


def test_the_end_of_an_idle_partition_is_known_when_it_comes_straight_back(deploy, client):
    """Groups wait until every partition has been read to its end."""

    def knows_all_ends():
        if consumer.poll(10, 0.2) is None and consumer.joined:
            consumer.seek(dict.fromkeys(consumer.partitions(), 0))
        return len(consumer.progress()) == 3

    def poll_until_both_have_shares(member):
        def is_shared():
            if member.poll(10, 0.2) is None and member.joined and 0 < len(member.partitions()) < 3:
                sharing.add(member)
            return len(sharing) == 2

        wait_for(is_shared, "the shares")

    deployment, sharing = deploy(kafka_client=client), set()
    assert deployment.broker.describe(deployment.settings.topic("events")).partitions == 3
    with closing(brokers.connect(deployment.settings)) as broker, closing(broker.consumer()) as consumer:
        wait_for(knows_all_ends, "the ends")
        consumer.pause(range(3), True)  # So no fetch tells the broker that some have gone.
        with closing(broker.consumer()) as other, ThreadPoolExecutor() as threads:
            list(threads.map(poll_until_both_have_shares, (consumer, other)))
        wait_for(lambda: consumer.poll(10, 0.2) is None and len(consumer.partitions()) == 3, "all partitions")
        wait_for(knows_all_ends, "the ends again", 30)


def test_no_broker_is_an_error_that_names_the_address(client):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(UnavailableError, match=address):
        brokers.connect(load_settings({"kafka": address, "kafka_client": client, "timeout": 1}))


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Kafka with SASL over TLS, and Redis with a password over TLS."""
    if not shutil.which("openssl"):
        pytest.skip("Install openssl. On Debian: apt install openssl")
    folder, kafka_port, redis_port = tmp_path_factory.mktemp("tls"), free_port(), free_port()
    key, certificate, both = folder / "key.pem", folder / "certificate.pem", folder / "both.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_ads="kafka-secret";'
    properties = {
        "listeners": f"SASL_SSL://127.0.0.1:{kafka_port}",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
    }
    options = f"--tls-port {redis_port} --tls-auth-clients no --requirepass redis-secret".split()
    options += ["--tls-cert-file", str(certificate), "--tls-key-file", str(key)]
    with Kafka(folder / "kafka", properties=properties), Redis(folder / "redis", options=options):
        yield {
            "kafka": f"127.0.0.1:{kafka_port}",
            "kafka_security": "sasl_ssl",
            "kafka_ca_file": str(certificate),
            "kafka_username": "ads",
            "kafka_password": "kafka-secret",
            "redis": f"rediss://:redis-secret@127.0.0.1:{redis_port}?ssl_ca_certs={certificate}",
        }


def test_tls_and_logins_work_and_secrets_stay_out_of_logs(deploy, secured, client):
    deployment, messages = deploy(lag=LAG, kafka_client=client, log_level="debug", **secured), untidy_messages(3, ads=5)
    deployment.send(messages)
    deployment.worker()
    assert_undisturbed(deployment, messages)
    assert "Kafka at" in deployment.worker(kafka_password="wrong-secret", timeout=2).wait_for_refusal()
    assert (
        "refused the login" in deployment.worker(redis=secured["redis"].replace("redis-", "wrong-")).wait_for_refusal()
    )
    assert not any("-secret" in worker.log.read_text() for worker in deployment.workers)
    with pytest.raises((InputError, UnavailableError)):
        brokers.connect(load_settings(deployment.given | {"kafka_ca_file": "", "timeout": 1}))


def test_kafka_python_rejoins_after_losing_a_join_that_new_partitions_began(deploy):
    deployment = deploy()
    topic, admin = deployment.settings.topic("events"), AdminClient({"bootstrap.servers": deployment.settings.kafka})
    assert deployment.broker.describe(topic).partitions == 3
    with closing(brokers.connect(deployment.settings)) as broker, closing(broker.consumer()) as consumer:
        wait_for(lambda: consumer.poll(1, 0.2) is None and len(consumer.partitions()) == 3, "the group")
        admin.create_partitions([NewPartitions(topic, 4)])[topic].result(30)
        consumer.seek(dict.fromkeys(range(3), 0))
        wait_for(lambda: not consumer._client.poll(0) and not consumer.joined, "the rebalance")
        time.sleep(1)  # The join ends with no poll waiting for it.
        wait_for(lambda: consumer.poll(1, 0.2) is None and len(consumer.partitions()) == 4, "the group again", 40)


def test_a_broker_without_topic_ids_is_refused_with_the_least_version(deploy, monkeypatch):
    """Before 2.8, the answer has no such field."""
    settings = deploy().settings
    with closing(brokers.connect(settings)) as broker:
        prepare_topics(broker, settings)
        describe = broker._admin.describe_topics
        monkeypatch.setattr(
            broker._admin,
            "describe_topics",
            lambda names: [{k: v for k, v in each.items() if k != "topic_id"} for each in describe(names)],
        )
        with pytest.raises(InputError, match=r"Kafka 2\.8 or later"):
            prepare_topics(broker, settings)


def test_a_kafka_python_producer_closes_although_its_last_flush_fails(deploy, monkeypatch):
    def fail(timeout):
        raise KafkaTimeoutError

    with closing(brokers.connect(deploy(kafka_client="kafka-python").settings)) as broker:
        producer = broker.producer()
        monkeypatch.setattr(producer._client, "flush", fail)
        producer.close()
        wait_for(lambda: not producer._client._sender.is_alive(), "its thread to end", 10)
