"""Workers on real Kafka and Redis, when nothing but a restart goes wrong."""

import base64
import json
import time
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import jsonschema
import pytest
from redis import Redis

from ctronline import Calendar, Fleet, simulate
from ctronline.events.records import Outcome
from ctrstream.brokers.base import Messages
from ctrstream.factory import make_decoders, make_estimator
from ctrstream.files.writing import write_table
from ctrstream.settings import Settings
from ctrstream.sources.kafka import TopicSource
from tests.deployment import wait_for
from tests.workloads import LAG, assert_undisturbed, message, standing, untidy_messages

SCHEMAS = Path(__file__).parents[3] / "stream" / "schemas"
SMOOTHED = ("smoothed_ctr", "smoothed_low", "smoothed_high")


@pytest.mark.parametrize(
    ("fleet", "settings"),
    [
        (Fleet(40, 70), {}),
        (
            Fleet(6, 9, "hour", date(2026, 3, 25), Calendar("Europe/Berlin")),
            {"timezone": "Europe/Berlin", "country": "DE"},
        ),
        (Fleet(8, 45), {"engine": "bootstrap", "particles": 500}),
    ],
    ids=["days", "hours", "bootstrap"],
)
def test_two_workers_with_one_killed_midway_give_the_rows_of_run(deploy, tmp_path, fleet, settings):
    deployment, events = deploy(interval=fleet.interval, batch_size=20, **settings), simulate(fleet)
    write_table(tmp_path / "events.csv", events)
    deployment.command("run", tmp_path / "events.csv", "--out", tmp_path / "rows.jsonl")
    deployment.command("publish", tmp_path / "events.csv")
    victim, _ = deployment.worker(), deployment.worker()
    wait_for(lambda: victim.metric("events_total") > 0, "the first events")
    victim.kill()
    assert deployment.unread() > 0
    deployment.worker()
    deployment.wait_until_read()

    rows, expected = deployment.rows(), list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines()))
    assert len(rows) == len(expected) == events.height
    assert any(row["revision"] % 4 == 3 for row in rows.values())
    waiting = Counter()
    for row in expected:
        found, unsettled = (
            rows[row["ad_id"], row["bucket"]],
            {"revision": row["revision"] // 4 * 4 + 1} | dict.fromkeys(SMOOTHED),
        )
        if row["revision"] % 4 == 2 or found["smoothed_ctr"] is None:
            waiting[row["ad_id"]] += row["revision"] % 4 == 3
            row |= unsettled
        assert found == row
    assert 0 < max(waiting.values()) < deployment.estimator.pace.settle_every


def test_untidy_events_come_out_as_the_schemas_say(deploy, client):
    deployment, messages = deploy(lag=LAG, kafka_client=client, batch_size=50), untidy_messages(1)
    worker = deployment.worker().wait_until_reading()
    deployment.send(messages)
    expected = assert_undisturbed(deployment, messages)
    assert {reason for reason, _ in expected.rejected} == {"malformed", "too_late"}
    assert len(standing(expected.incidents)) >= 5
    for kind in ("estimates", "alerts", "rejected"):
        validator = jsonschema.Draft202012Validator(json.loads((SCHEMAS / f"{kind}.json").read_text()))
        for each in deployment.read(kind)[:300]:
            validator.validate(each)

    assert worker.metric("events_total", outcome="too_late") == sum(
        reason == "too_late" for reason, _ in expected.rejected
    )
    assert worker.metric("events_total", outcome="duplicate") > 0
    assert worker.metric("rows_emitted_total") == len(deployment.read("estimates"))
    assert 0.6 < worker.metric("inside_band_ratio") < 1
    assert worker.metric("newest_event_timestamp_seconds") == datetime(2026, 2, 23, tzinfo=UTC).timestamp()
    assert 2000 < worker.metric("state_bytes") < 4000
    assert worker.metric("stage_seconds_count", stage="advance") > 0
    assert worker.metric("head_lookups_total", result="found") > 10 * worker.metric(
        "head_lookups_total", result="missed"
    )
    assert "ad_id=" not in worker.get("/metrics")[1]
    assert [worker.get(path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
    wait_for(lambda: all(each.committed == each.end for each in deployment.broker.bounds(range(3)).values()), "commits")


def test_sigterm_finishes_the_batch_so_that_nothing_is_repeated(deploy, client):
    deployment, messages = deploy(lag=LAG, kafka_client=client, batch_size=5), untidy_messages(2)
    deployment.send(messages)
    worker = deployment.worker()
    wait_for(lambda: worker.metric("events_total") > 50, "some events")
    worker.stop()
    assert worker.entries()[-1]["message"] == "Stopped"
    assert deployment.unread() > 0
    successor = deployment.worker(batch_size=500)
    assert_undisturbed(deployment, messages)
    versions = [(row["ad_id"], row["bucket"], row["revision"]) for row in deployment.read("estimates")]
    assert len(versions) == len(set(versions))
    assert successor.metric("events_total", outcome="skipped") == 0


def test_a_rejected_event_keeps_its_reason_place_and_bytes(deploy):
    deployment, far = deploy(partitions=1), date.today() + timedelta(5)
    huge = b'{"ad_id": "' + b"x" * 900_000 + b'", "timestamp": "2026-01-01", "clicks": 1}'
    good, bad = (
        message("a", "2026-01-01", impressions=5, clicks=1)[1],
        b'{"ad_id": "a", "timestamp": "soon", "clicks": 1}',
    )
    deployment.send(
        [
            (None, b"\xff\x00"),
            message("a", far, clicks=1),
            (None, b"[%s, %s]" % (good, bad)),
            (None, huge),
            (b"a", None),
        ]
    )
    deployment.worker()
    deployment.wait_until_read()
    found = sorted(deployment.read("rejected"), key=lambda each: each["offset"])
    assert [(each["reason"], each["offset"], each["index"], each["truncated"]) for each in found] == [
        ("malformed", 0, None, False),
        ("future", 1, None, False),
        ("bad_timestamp", 2, 1, False),
        ("bad_id", 3, None, True),
        ("malformed", 4, None, False),
    ]
    assert [base64.b64decode(found[place]["original"]) for place in (0, 2)] == [b"\xff\x00", bad]
    assert list(deployment.rows()) == [("a", "2026-01-01")]


def test_odd_ids_stay_exact_in_rows_and_keys(deploy, redis):
    ids = ["007", "7", "12345678901234567890", "広告", "{a}:b", "a}:position:0", "x\ny", " pad ", "*", "=1+1"]
    deployment = deploy()
    deployment.send([message(ad_id, "2026-01-01", impressions=100, clicks=place) for place, ad_id in enumerate(ids)])
    deployment.worker()
    deployment.wait_until_read()
    assert {ad_id: row["clicks"] for (ad_id, _), row in deployment.rows().items()} == {a: n for n, a in enumerate(ids)}
    for place, ad_id in enumerate(ids):
        assert json.loads(Redis.from_url(redis.url).get(f"{deployment.settings.prefix}:row:{ad_id}"))["clicks"] == place


def test_a_silent_ad_is_smoothed_and_its_incident_ends_and_much_later_it_expires(deploy):
    deployment, days = deploy(silence=2), [date(2026, 1, 1) + timedelta(day) for day in range(21)]
    worker = deployment.worker().wait_until_reading()
    deployment.send([message("a", day, impressions=50_000, clicks=0 if day == days[-1] else 1000) for day in days])
    wait_for(
        lambda: [each["status"] for each in deployment.read("alerts")] == ["open", "silent"], "the incident to end"
    )
    assert all(row["smoothed_ctr"] and row["revision"] % 4 == 2 for row in deployment.rows().values())
    with deployment.view() as view:
        assert view.census() == (1, 0, 0)
        before = view.state("a")
        time.sleep(3)
        assert view.state("a") == before
        worker.stop()
        deployment.worker(retention_days=1 / 86400)
        wait_for(lambda: view.census().ads == 0, "the ad to expire")
        assert (view.state("a"), view.feed("row", ["a"])) == (None, [None])


def test_watched_ads_and_open_incidents_have_gauges(deploy):
    deployment = deploy(watch_ads='a "b",unknown')
    worker = deployment.worker()
    days = [date(2026, 1, 1) + timedelta(day) for day in range(15)]
    deployment.send(
        [message(ad, day, impressions=9000, clicks=300 * (day < days[-1])) for day in days for ad in ('a "b"', "c")]
    )
    wait_for(lambda: worker.metric("open_incidents") == 2, "both incidents")
    assert worker.metric("watched_ad", ad_id='a "b"', field="impressions") == 9000
    assert worker.metric("watched_ad", field="incident_open") == 1
    assert worker.metric("ads", activity="active") == 2


def test_a_message_of_more_ads_than_fit_in_memory_is_taken_in_parts(deploy):
    deployment = deploy(lag=2000, partitions=1)
    events = [
        message(f"ad{n}", "2026-01-01" if n % 100 else "never", impressions=1000, clicks=n)[1] for n in range(500)
    ]
    messages = [(None, b"[%s]" % b",".join(events)), (None, b"{"), message("ad1", "2026-01-02", clicks=1)]
    deployment.send(messages)
    worker = deployment.worker()
    assert len(assert_undisturbed(deployment, messages).rejected) == 6
    assert worker.metric("stage_seconds_count", stage="load") > worker.metric("stage_seconds_count", stage="decode")


@pytest.mark.parametrize("stamp", [-1, 4_000_000_000_000], ids=["no timestamp", "wrong clock"])
def test_an_event_from_next_year_moves_no_window_whatever_its_record_says(stamp):
    settings, today = Settings(), date.today()
    estimator, values = (
        make_estimator(settings),
        [message("a", today + timedelta(ahead), clicks=1)[1] for ahead in (365, -1)],
    )
    batch = TopicSource(None, make_decoders(settings), settings, estimator).decode(
        Messages.of([0, 0], [0, 1], [stamp] * 2, values)
    )
    estimator.advance(estimator.codec.new(["a"]), batch.events)
    assert batch.events["outcome"].tolist() == [Outcome.FUTURE, Outcome.ACCEPTED]


def test_a_usual_pause_is_no_silence(deploy):
    deployment, days = deploy(silence=1), [date(2026, 1, 5) + timedelta(day) for day in range(32)]
    deployment.worker()
    ads = {"daily": days, "monday to thursday": [day for day in days if day.weekday() < 4]}
    deployment.send(
        [message(ad, day, impressions=50_000, clicks=1000 * (day < days[-1])) for ad in ads for day in ads[ad]]
    )
    wait_for(lambda: len(deployment.read("alerts")) >= 3, "one incident to end")
    time.sleep(1.5)
    assert {each["ad_id"]: each["status"] for each in deployment.incidents().values()} == {
        "daily": "silent",
        "monday to thursday": "open",
    }
