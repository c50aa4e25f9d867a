"""Changed settings, backfills and operators' commands, on real servers."""

import json
from contextlib import closing
from datetime import date, timedelta
from unittest.mock import Mock

import polars as pl
import pytest

import ctronline
from ctronline import Fleet, simulate
from ctrstream.alerts import outbox
from ctrstream.files.writing import write_table
from ctrstream.stores.opening import open_redis
from tests.deployment import wait_for
from tests.workloads import LAG, assert_undisturbed, message, untidy_messages

EVENTS = simulate(Fleet(12, 60, impressions=(1e3, 1e5), pauses=False, seed=5)).drop("true_ctr", "dropped")
DAYS = EVENTS["timestamp"].unique().sort()


def between(first, stop):
    return EVENTS.filter(pl.col("timestamp").is_in(DAYS[first:stop].implode()))


def as_messages(frame):
    return [message(ad, day, impressions=n, clicks=y) for ad, day, n, y in frame.iter_rows()]


def saved(path, frame):
    write_table(path, frame)
    return path


def assert_newest_rows_are_those_of_the_whole_history(deployment):
    deployment.wait_until_read()
    expected = ctronline.estimate(EVENTS).group_by("ad_id").last()
    with deployment.view() as view:
        rows = pl.DataFrame(map(json.loads, view.feed("row", expected["ad_id"].to_list())))
    assert rows["clicks"].equals(expected["clicks"])
    assert rows["ctr"].cast(pl.Float32).equals(expected["ctr"])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"interval": "hour"}, "interval = day"),
        ({"timezone": "Asia/Tokyo"}, "timezone of calendar default = UTC"),
        ({"engine": "bootstrap"}, "engine = mixture"),
        ({"redis_groups": 7}, "redis_groups = 6"),
    ],
)
def test_a_setting_that_the_state_depends_on_stops_a_worker(deploy, tmp_path, change, named):
    deployment = deploy()
    deployment.command("backfill", saved(tmp_path / "a.csv", between(0, 3)))
    refusal = deployment.worker(**change).wait_for_refusal()
    assert named in refusal
    assert "ctronline state reset --all" in refusal


def test_running_ads_carry_over_to_another_lag_and_model(deploy, tmp_path):
    deployment = deploy()
    deployment.command("backfill", saved(tmp_path / "a.csv", between(0, 45)))
    deployment.command("fit", tmp_path / "a.csv", "--out", tmp_path / "model.json")
    deployment.worker(lag=5, settle_every=1, model=tmp_path / "model.json")
    deployment.send(as_messages(between(45, 60)))
    deployment.wait_until_read()
    rows = deployment.rows()
    for ad_id, bucket, ctr, low, high in (
        ctronline.estimate(EVENTS).select("ad_id", "bucket", "ctr", "ctr_low", "ctr_high").iter_rows()
    ):
        if DAYS[16] <= bucket <= DAYS[53]:
            assert rows[ad_id, str(bucket)]["smoothed_ctr"]
        if bucket >= DAYS[45]:
            assert abs(rows[ad_id, str(bucket)]["ctr"] - ctr) < (high - low) / 2


def test_workers_carry_on_from_a_backfill_that_overlaps_the_topic(deploy, tmp_path):
    deployment, files = (
        deploy(),
        [saved(tmp_path / "a.csv", between(0, 20)), saved(tmp_path / "b.parquet", between(20, 40))],
    )
    assert "Built 12 ads" in deployment.command("backfill", *files, files[0])
    assert "12 had these files already" in deployment.command("backfill", *files)
    deployment.send(as_messages(between(35, 60)))
    deployment.worker()
    assert_newest_rows_are_those_of_the_whole_history(deployment)
    assert [each["reason"] for each in deployment.read("rejected")] == ["backfilled"] * between(35, 40).height


def test_a_backfill_that_was_stopped_does_the_rest(deploy, tmp_path):
    deployment, file = deploy(), saved(tmp_path / "a.csv", EVENTS)
    deployment.command("backfill", file)
    deployment.command("state", "reset", "ad-03", "ad-07")
    assert "Built 2 ads and rebuilt 0. 10 had" in deployment.command("backfill", file)


def test_live_ads_are_rebuilt_only_on_request_and_without_a_gap(deploy, tmp_path):
    deployment = deploy(settle_every=1)
    deployment.worker()
    deployment.send(as_messages(between(15, 58)))
    deployment.wait_until_read()
    before, history = deployment.rows(), saved(tmp_path / "a.csv", between(0, 40))
    assert "Add --rebuild" in deployment.command("backfill", history, status=3)
    assert "Add newer files" in deployment.command(
        "backfill", saved(tmp_path / "b.csv", between(0, 20)), "--rebuild", status=3
    )
    assert "rebuilt 12" in deployment.command("backfill", history, "--rebuild")
    deployment.send(as_messages(between(58, 60)))
    assert_newest_rows_are_those_of_the_whole_history(deployment)
    key = ("ad-01", str(DAYS[30]))
    assert deployment.rows()[key]["ctr"] != before[key]["ctr"]  # The rebuilt row has the higher revision.


def test_overlapping_files_need_a_decision_and_today_is_left_to_the_topic(deploy, tmp_path):
    tomorrow = EVENTS.head(1).with_columns(timestamp=date.today() + timedelta(1))
    deployment = deploy(timezone="Pacific/Kiritimati")
    files = saved(tmp_path / "a.csv", between(0, 40)), saved(tmp_path / "b.csv", pl.concat([between(30, 60), tomorrow]))
    assert "--overlap" in deployment.command("backfill", *files, status=1)
    assert "Left out 1 row" in deployment.command("backfill", *files, "--overlap", "last")
    deployment.worker().wait_until_reading()
    assert_newest_rows_are_those_of_the_whole_history(deployment)


def test_publishing_a_file_twice_counts_it_once(deploy, tmp_path):
    deployment = deploy()
    worker = deployment.worker()
    for _ in range(2):
        deployment.command("publish", saved(tmp_path / "a.csv", EVENTS))
    assert_newest_rows_are_those_of_the_whole_history(deployment)
    assert deployment.read("rejected") == []
    wait_for(lambda: worker.metric("events_total", outcome="duplicate") == EVENTS.height, "the repeats to be counted")


def test_published_history_may_overlap_the_topic_and_earlier_files(deploy, tmp_path):
    deployment = deploy()
    deployment.worker()
    deployment.send(as_messages(between(0, 20)))
    deployment.command("publish", saved(tmp_path / "a.csv", between(10, 45)))
    deployment.command("publish", saved(tmp_path / "b.csv", between(30, 60)))
    assert_newest_rows_are_those_of_the_whole_history(deployment)
    assert deployment.read("rejected") == []


def test_a_published_report_restates_the_days_of_an_earlier_one(deploy, tmp_path):
    deployment, counts = deploy(), pl.col("impressions", "clicks")
    deployment.worker()
    early = between(0, 45).with_columns(pl.when(pl.col("timestamp") > DAYS[40]).then(counts // 2).otherwise(counts))
    by_device = pl.concat([between(30, 60).with_columns(part) for part in (counts // 3, counts - counts // 3)])
    for number, report in enumerate((early, by_device)):
        path = saved(tmp_path / f"{number}.csv", report.rename({"timestamp": "Day"}))
        assert "--mode add" in deployment.command("publish", path)
    assert_newest_rows_are_those_of_the_whole_history(deployment)
    assert deployment.workers[0].metric("restated_buckets_total") == between(41, 45).height


def test_late_clicks_for_backfilled_hours_count_unless_their_impressions_come_again(deploy, tmp_path):
    deployment, hours = deploy(interval="hour"), ["2026-01-05T10:00", "2026-01-05T11:00"]
    history = pl.DataFrame([(ad, hour, 100, 2) for ad in "ab" for hour in hours], EVENTS.columns, orient="row")
    deployment.send([message("a", hours[1], clicks=2)])  # Before the file was written, and so in it.
    deployment.command("backfill", saved(tmp_path / "a.csv", history))
    deployment.worker()
    deployment.send(
        [
            message("a", hours[1], type="click"),
            message("b", hours[1], type="impression"),
            message("b", hours[1], type="click"),
        ]
    )
    assert (deployment.counts("a"), deployment.counts("b")) == ([(100, 2), (100, 3)], [(100, 2), (100, 2)])
    assert deployment.rows()["a", f"{hours[1]}:00Z"]["complete"]
    assert deployment.command("replay", "--reason", "backfilled").startswith("3 sent")
    assert deployment.counts("b") == [(100, 2), (101, 3)]


def test_an_export_restores_state_and_place_even_into_other_groups(deploy, tmp_path):
    deployment, messages, file = deploy(lag=LAG), untidy_messages(4), tmp_path / "state.jsonl.gz"
    deployment.send(messages[:700])
    worker = deployment.worker()
    deployment.wait_until_read()
    worker.stop()
    before = json.loads(deployment.command("state", "inspect"))
    assert sum(before["next_offsets"].values()) == 700
    with deployment.view() as view:
        ended = sorted(view.ended_incidents(), key=repr)
    deployment.command("state", "export", file)
    assert "is in use" in deployment.command("state", "import", file, status=1)
    deployment.command("state", "reset", "--all", "--yes")
    (tmp_path / "cut.gz").write_bytes(file.read_bytes()[:-200])
    assert "not a whole file" in deployment.command("state", "import", tmp_path / "cut.gz", status=1)

    moved = deploy(**deployment.given | {"redis_groups": 11})
    moved.command("state", "import", file)
    assert json.loads(moved.command("state", "inspect")) == before | {"redis_groups": 11}
    with moved.view() as view:
        assert sorted(view.ended_incidents(), key=repr) == ended != []
    moved.send(messages[700:])
    successor = moved.worker()
    assert_undisturbed(moved, messages)
    assert successor.metric("events_total", outcome="skipped") == 0


def test_a_backfills_announcements_go_out_in_bounded_parts_even_after_an_import(deploy, tmp_path, monkeypatch):
    deployment = deploy()
    broken = pl.DataFrame({"ad_id": list(map(str, range(60)))}).join(DAYS[:20].to_frame(), how="cross")
    broken = broken.with_columns(impressions=50_000, clicks=1000 * (pl.col("timestamp") < DAYS[19]))
    deployment.command("backfill", saved(tmp_path / "history.csv", broken))
    deployment.command("state", "export", tmp_path / "state.gz")
    deployment.command("state", "reset", "--all", "--yes")
    deployment.command("state", "import", tmp_path / "state.gz")
    monkeypatch.setattr(outbox, "_ENOUGH_AT_ONCE", 10)
    with open_redis(deployment.settings) as (redis, keys), closing(deployment.broker.producer()) as producer:
        watched = Mock(wraps=producer)
        waiting = outbox.Outbox(redis, keys, watched, deployment.settings.topic("alerts"))
        assert waiting.send(range(keys.groups), range(3)) == ["open"] * 60
        assert waiting.send(range(keys.groups), range(3)) == []
    assert max(len(call.args[2]) for call in watched.send.call_args_list) <= 10
    announced = deployment.broker.read_all(deployment.settings.topic("alerts"))
    assert sorted(int(json.loads(each.value)["ad_id"]) for each in announced) == list(range(60))
