"""Groups in the live service."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from ctronline import Fleet, estimate_groups, simulate
from ctronline.simulation.campaigns import Trouble, with_trouble
from ctrstream.cli import main
from ctrstream.files.writing import write_table
from ctrstream.stores.opening import open_redis
from ctrstream.stores.sums import RedisSums
from ctrstream.ui.web.following import RedisFleet
from tests.deployment import wait_for
from tests.workloads import message

EVENTS = simulate(
    Fleet(
        18,
        60,
        impressions=(1e4, 1e5),
        drops=0,
        restless=0,
        trends=False,
        spikes=False,
        pauses=False,
        seed=5,
        campaigns=3,
    )
)
EVENTS = with_trouble(EVENTS, Trouble("campaign-2", "rate", 55, 9, size=0.5), 0).drop("true_ctr", "dropped")
FILTERED = ("impressions", "clicks", "ctr", "expected_high", "drop_probability")


def as_messages(events):
    return [
        message(
            ad_id, day, impressions=impressions, clicks=clicks, labels={"campaign": campaign, "placement": placement}
        )
        for ad_id, day, impressions, clicks, campaign, placement in events.iter_rows()
    ]


def wait_for_rows(deployment, events, since=date.min, **options):
    """Those that the Python API gives."""
    rows = estimate_groups(events, **options).filter(pl.col("bucket") >= since).to_dicts()
    expected = {(row["group"], str(row["bucket"])): pytest.approx([row[name] for name in FILTERED]) for row in rows}

    def agree():
        found = deployment.group_rows()
        return all(
            key in found and [found[key][name] for name in FILTERED] == values for key, values in expected.items()
        )

    wait_for(agree, "the groups' rows", 40)


def test_a_worker_and_the_api_have_the_groups_of_run(deploy, tmp_path):
    deployment = deploy(watch_groups="campaign=campaign-2", watch_ads="ad-01")
    worker = deployment.worker()
    # The second half of the ads comes long after the groups have settled the first half's buckets.
    for half in (EVENTS.filter(pl.col("ad_id") <= "ad-09"), EVENTS):
        deployment.send(as_messages(half.filter((pl.col("ad_id") > "ad-09") == (half is EVENTS))))
        wait_for_rows(deployment, half, group_by="campaign")
    assert {name for name, _ in deployment.group_rows()} == {"all", *(f"campaign=campaign-{n}" for n in (1, 2, 3))}
    assert all(row["ad_id"] for row in deployment.read("estimates"))

    write_table(tmp_path / "events.csv", EVENTS)
    deployment.command(
        "run",
        tmp_path / "events.csv",
        "--out",
        tmp_path / "a.csv",
        "--alerts",
        tmp_path / "alerts.jsonl",
        group_by="campaign",
    )
    (expected,) = (
        each for each in map(json.loads, (tmp_path / "alerts.jsonl").open()) if each["group"] == "campaign=campaign-2"
    )
    wait_for(lambda: worker.metric("watched_group", field="incident_open", group=expected["group"]), "the gauge")
    announced = wait_for(lambda: deployment.group_incidents().get((expected["incident_id"],)), "the announcement")
    assert announced["cause"] == expected["cause"] == "rate"

    fleet = RedisFleet(deployment.settings, cache_seconds=0)()
    (live,) = (each for each in fleet.group_window(expected["group"], 3).incidents if each.status == "open")
    assert [each.ad_id for each in live.contributors[:2]] == [each["ad_id"] for each in expected["contributors"][:2]]
    assert fleet.groups("", "campaign", 0, 9).groups[0].group == expected["group"]
    assert [ad.ad_id for ad in fleet.search("", 0, 9, ["campaign=campaign-2", "placement=feed"]).ads] == [
        "ad-05",
        "ad-17",
    ]
    assert (fleet.summary().groups, fleet.summary().group_by) == (4, ["campaign"])


def test_a_backfill_gives_groups_their_history_also_for_a_new_label_and_an_export_keeps_it(deploy, tmp_path):
    deployment, day = deploy(labels_field="campaign,placement"), pl.col("timestamp").rank("dense")
    write_table(file := tmp_path / "history.csv", EVENTS.filter(day <= 50))
    assert "Built 4 groups" in deployment.command("backfill", file)
    worker = deployment.worker(labels_field="")
    deployment.send(as_messages(EVENTS.filter(day.is_between(51, 54))))
    wait_for_rows(deployment, EVENTS.filter(day <= 54), date(2026, 2, 24), group_by="campaign")
    worker.stop()

    both = {"group_by": "campaign,placement"}
    assert "Built 8 groups" in deployment.command("backfill", file, "--rebuild", **both)
    deployment.command("state", "export", tmp_path / "state.gz")
    deployment.command("state", "reset", "--all", "--yes")
    deployment.command("state", "import", tmp_path / "state.gz", redis_groups=5)
    deployment.worker(labels_field="", redis_groups=5, **both)
    deployment.send(as_messages(EVENTS.filter(day > 54)))
    wait_for_rows(deployment, EVENTS, date(2026, 2, 24), group_by=["campaign", "placement"])
    (found,) = (each for each in deployment.group_incidents().values() if each["group"] == "campaign=campaign-2")
    assert (found["cause"], len(found["contributors"])) == ("rate", 5)


def test_a_reset_ad_leaves_its_groups_and_groups_past_the_limit_are_named(deploy):
    deployment, events = deploy(max_groups=2), EVENTS.filter(pl.col("timestamp") < date(2026, 1, 20))
    worker = deployment.worker()
    deployment.send(as_messages(events))
    wait_for(lambda: worker.metric("groups", state="left_out") == 1, "the third campaign to be left out")
    assert "more than 2 groups, 3 of them by the label 'campaign'" in worker.log.read_text()
    deployment.command("state", "reset", "ad-01")
    wait_for_rows(deployment, events.filter(pl.col("ad_id") != "ad-01"))


def test_the_parts_of_a_joined_id_are_labels_in_files_and_json(tmp_path):
    frame = EVENTS.rename({"ad_id": "Ad", "campaign": "Ad set"})
    for name in ("events.csv", "events.jsonl"):
        write_table(tmp_path / name, frame)
        arguments = ["--ad-id-field", "Ad set,Ad", "--group-by", "Ad set", "--groups-out", tmp_path / "groups.csv"]
        done = CliRunner().invoke(
            main, list(map(str, ["run", tmp_path / name, "--out", tmp_path / "a.csv", *arguments]))
        )
        assert done.exit_code == 0, done.output
        assert pl.read_csv(tmp_path / "groups.csv").filter(group="Ad_set=campaign-1")["clicks"].sum() == (
            EVENTS.filter(campaign="campaign-1")["clicks"].sum()
        )


def test_changes_that_someone_else_has_folded_are_not_missed(deploy):
    with open_redis(deploy().settings) as (redis, keys):
        leader, other = RedisSums(redis, keys), RedisSums(redis, keys)
        leader.touch(np.array([1]))
        assert [leader.fold(), leader.fold()] == [({1}, True), (set(), True)]
        leader.touch(np.array([2]))
        other.fold()
        assert 2 in leader.fold()[0]
        assert leader.fold() == (set(), True)
