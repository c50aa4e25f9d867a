"""What release 0.1.0 stored, carried on from. Never regenerate tests/released: it stands for what users have.

Each fleet file has the events that a worker read, the alerts that it sent, and every key that it left in Redis.
"""

import base64
import gzip
import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from redis import Redis

from ctronline import intent
from tests.workloads import Undisturbed, message

RELEASED = Path(__file__).with_name("released")


def keyed(events):
    return [(json.loads(event)["ad_id"].encode(), event.encode()) for event in events]


@pytest.mark.parametrize("form", ["redis", "export"])
@pytest.mark.parametrize("interval", ["day", "hour"])
def test_a_worker_loses_no_count_label_id_or_incident(deploy, redis, interval, form):
    fleet = json.loads(gzip.decompress((RELEASED / f"{interval}-fleet-1.json.gz").read_bytes()))
    model = RELEASED / f"{interval}-fleet-model-1.json"
    deployment = deploy(interval=interval, lag=6, partitions=1, redis_groups=2, model=str(model))
    raw, prefix = Redis(port=redis.port), deployment.settings.prefix
    if form == "export":
        deployment.command("state", "import", RELEASED / f"{interval}-export-1.jsonl.gz")
    else:
        for key, (command, *arguments) in fleet["redis"].items():
            raw.execute_command(command, prefix + key, *map(base64.b64decode, arguments))
    deployment.send(keyed(fleet["events"]))  # This topic stands for the one that they were read from.
    topic_id = deployment.broker.describe(deployment.settings.topic("events")).topic_id
    for key in raw.keys(f"{prefix}:*:position:0"):
        raw.set(key, f"{int(raw.get(key).split()[0])} {topic_id}")

    last = datetime.fromisoformat(json.loads(fleet["events"][-1])["timestamp"])
    times = [(last + timedelta(**{f"{interval}s": ahead})).isoformat() for ahead in range(1, 10)]
    repeats = keyed([event for event in fleet["events"][-420:] if "event_id" in event])
    later = [
        message(ad_id, time, impressions=impressions, clicks=impressions // 50)
        for time in times
        for ad_id, impressions in {"broken": 50_000, "mended": 50_000, "numbered": 50_000, "with ids": 50_000}.items()
    ]
    worker = deployment.worker()
    deployment.send([*repeats[:300], *later[:4], *repeats[300:]])
    deployment.wait_until_read()
    (opened,) = (each for each in fleet["alerts"] if each["ad_id"] == "broken")
    with deployment.view() as view:
        assert [(each.incident_id, each.labels) for each in view.open_incidents()] == [
            (opened["incident_id"], {"campaign": "spring"})
        ]
        assert [each.ad_id for each in view.ended_incidents()] == ["mended"] * (
            form == "redis"
        )  # Format 1 exports none.
    deployment.send(later[4:])
    deployment.wait_until_read()

    assert worker.metric("events_total", outcome="duplicate") == len(repeats)
    assert [(each["incident_id"], each["status"]) for each in deployment.read("alerts")] == [
        (opened["incident_id"], "recovered")
    ]
    expected, rows = Undisturbed(deployment, keyed(fleet["events"]) + later).rows, deployment.rows()
    assert len(rows) >= len(later)
    for key, row in rows.items():
        assert [row[name] for name in ("impressions", "clicks", "revision")] == [
            expected[key][name] for name in ("impressions", "clicks", "revision")
        ]
        assert row["ctr"] == pytest.approx(expected[key]["ctr"], rel=0.1)


def test_an_intent_model_scores_as_it_did():
    model = intent.model_from_bytes((RELEASED / "intent-model-1.bin").read_bytes())
    expected = json.loads((RELEASED / "intent-scores-1.json").read_text())
    assert {query: model.score(query).probability for query in expected} == pytest.approx(expected)
