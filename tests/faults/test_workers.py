"""Workers that die, freeze, join and leave."""

import signal
import time
from pathlib import Path

import pytest

from tests.deployment import wait_for
from tests.faults.crashing_worker import POINTS
from tests.workloads import LAG, assert_undisturbed, untidy_messages


def crashing(point, calls):
    return ("-m", "tests.faults.crashing_worker", point, str(calls))


@pytest.mark.client("confluent")
def test_a_kill_at_each_point_between_poll_and_commit(deploy, messages, chance, fault_client):
    deployment = deploy(lag=LAG, kafka_client=fault_client)
    deployment.send(messages[: len(messages) // 2])
    for point in POINTS:
        if point == "before-announcing":
            deployment.send(messages[len(messages) // 2 :])
        worker = deployment.worker(crashing(point, chance.randint(1, 4)), batch_size=chance.randint(5, 25))
        assert worker.process.wait(90) == -signal.SIGKILL, point
    deployment.worker(batch_size=300)
    assert_undisturbed(deployment, messages)


@pytest.mark.timeout(3000)
@pytest.mark.client("kafka-python")
def test_kills_at_random_times(deploy, chance, chaos, trickle, fault_client):
    kills = 100 if chaos else 5  # With both clients, 200.
    deployment = deploy(lag=LAG, kafka_client=fault_client, session_timeout=1.5)
    messages = untidy_messages(chance.randrange(10**6), ads=200 if chaos else 24, days=100 if chaos else 50)
    workers = [deployment.worker(batch_size=chance.randint(5, 200)) for _ in range(2)]
    with trickle(deployment, messages, seconds=2.5 * kills):
        for _ in range(kills):
            victim = workers.pop(0).wait_until_reading()
            time.sleep(chance.uniform(0, 0.7))
            victim.kill()
            workers.append(
                deployment.worker(batch_size=chance.randint(5, 200), heads_megabytes=chance.choice([0.03, 9]))
            )
    assert_undisturbed(deployment, messages)


@pytest.mark.parametrize("point", ["after-load", "after-emit"])
@pytest.mark.client("confluent")
def test_a_frozen_worker_is_evicted_and_its_stale_save_is_refused(deploy, messages, monkeypatch, point, fault_client):
    deployment, half = deploy(lag=LAG, kafka_client=fault_client, batch_size=30), len(messages) // 2
    deployment.send(messages[:half])
    monkeypatch.setenv("CRASH_SIGNAL", "SIGSTOP")
    frozen = deployment.worker(crashing(point, 4))
    status = Path(f"/proc/{frozen.process.pid}/status")
    wait_for(
        lambda: "stopped" in status.read_text() if status.exists() else frozen.entries()[1:], "the worker to freeze"
    )
    deployment.worker()
    deployment.wait_until_read()
    frozen.process.send_signal(signal.SIGCONT)
    wait_for(  # A batch that still has to read clouds finds out then, and otherwise its save does.
        lambda: (
            "changed while it was being read" in frozen.log.read_text()
            or frozen.metric("events_total", outcome="skipped")
        ),
        "the stale batch to be refused",
    )
    deployment.send(messages[half:])
    assert_undisturbed(deployment, messages)
    assert frozen.process.poll() is None


@pytest.mark.client("kafka-python")
def test_workers_join_and_leave_under_load(deploy, messages, chance, chaos, trickle, fault_client):
    deployment, changes = (
        deploy(lag=LAG, kafka_client=fault_client, batch_size=20, heads_megabytes=0.08),
        12 if chaos else 3,
    )
    workers = [deployment.worker().wait_until_reading()]
    with trickle(deployment, messages, seconds=3 * changes):
        for _ in range(changes):
            workers.append(deployment.worker().wait_until_reading())
            if len(workers) > 2:
                workers.pop(chance.randrange(3)).stop()
    assert_undisturbed(deployment, messages)
