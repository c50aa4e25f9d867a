"""Rejected events, sent again."""

import base64
import json

import pytest
from redis import Redis

from tests.deployment import wait_for
from tests.service.operations.test_operations import DAYS, between, saved
from tests.workloads import message

JAPAN = {"jp": {"timezone": "Asia/Tokyo"}}


def test_events_that_named_a_missing_calendar_are_replayed_once_it_exists(deploy):
    deployment = deploy(calendars=JAPAN)
    worker = deployment.worker(calendars={})
    deployment.send([message("a", "2026-01-01T20:00:00Z", impressions=10, clicks=1, calendar="jp"), (None, b"{")])
    deployment.wait_until_read()
    worker.stop()
    producer, topic = deployment.broker.producer(), deployment.settings.topic("rejected")
    producer.send(
        topic, [None] * 2, [json.dumps(each).encode() for each in deployment.read("rejected")]
    )  # As after a crash.
    producer.flush()
    deployment.worker()
    assert deployment.command("replay") == "1 sent, 0 replayed before, 1 still unusable.\n"
    deployment.wait_until_read()
    assert {key: row["impressions"] for key, row in deployment.rows().items()} == {("a", "2026-01-02"): 10}
    deployment.command("state", "reset", "--all", "--yes")
    wait_for(lambda: deployment.workers[-1].metric("events_total", outcome="duplicate") == 1, "both to be read again")
    assert deployment.counts("a") == [(10, 1)]


def test_a_published_event_is_replayed_after_later_ones_were_counted(deploy, redis, tmp_path):
    deployment, key = deploy(), "{}:window:ad-01"
    Redis(port=redis.port).set(key.format(deployment.settings.prefix), "damaged")
    deployment.worker()
    deployment.command("publish", saved(tmp_path / "a.csv", between(0, 3).filter(ad_id="ad-01")))
    deployment.wait_until_read()
    deployment.command("state", "reset", "ad-01")
    last = max(deployment.read("rejected"), key=lambda each: each["offset"])
    deployment.send(
        [(b"ad-01", base64.b64decode(last["original"]).replace(str(DAYS[2]).encode(), str(DAYS[3]).encode()))]
    )
    assert deployment.command("replay").startswith("3 sent")
    deployment.wait_until_read()
    assert len(deployment.rows()) == 4


@pytest.mark.parametrize(
    ("mode", "rejected", "then", "total"),
    [
        ("add", "AA", "", (1000, 20)),
        ("add", "A", "A", (1000, 20)),
        ("auto", "ABA", "", (1000, 20)),
        ("auto", "A", "B", (1000, 19)),
    ],
)
def test_files_published_while_rejected(deploy, tmp_path, mode, rejected, then, total):
    deployment = deploy(calendars=JAPAN, kafka_client="confluent")

    def publish(names):
        for name in names:
            rows = "".join(f"a,2026-01-0{day},1000,{20 if name == 'A' else 19},jp\n" for day in range(1, 4))
            (file := tmp_path / f"{name}.csv").write_text(f"ad_id,timestamp,impressions,clicks,calendar\n{rows}")
            deployment.command("publish", file, "--mode", mode)
        deployment.wait_until_read()

    worker = deployment.worker(calendars={})
    publish(rejected)
    worker.stop()
    deployment.worker()
    publish(then)
    assert deployment.command("replay").startswith(f"{3 * len(rejected)} sent")
    assert deployment.counts("a") == [total] * 3
    deployment.command("state", "reset", "--all", "--yes")
    assert deployment.counts("a") == [total] * 3


def test_an_event_whose_rejection_was_never_saved_counts_once(deploy):
    deployment = deploy(calendars=JAPAN, partitions=1, redis_groups=1)
    worker = deployment.worker(calendars={})
    deployment.send([message("a", "2026-01-01", impressions=5, clicks=1)])
    deployment.wait_until_read()
    worker.stop()
    deployment.send([message("b", "2026-01-01", impressions=10, clicks=1, calendar="jp")])
    crashing = deployment.worker(("-m", "tests.faults.crashing_worker", "after-emit", "1"), calendars={})
    assert crashing.process.wait(60) == -9
    deployment.worker(settings_version=1)
    assert deployment.command("replay").startswith("1 sent")
    assert deployment.counts("b") == [(10, 1)]
