"""Workers that disagree, and deployments that share a Redis prefix."""

import json

from tests.deployment import wait_for
from tests.workloads import message

DAYS = [message("a", f"2026-01-{day:02}", impressions=100, clicks=2) for day in range(1, 20)]


def test_workers_with_other_settings_run_side_by_side_only_on_purpose(deploy):
    deployment = deploy()
    old = deployment.worker().wait_until_reading()
    refusal = deployment.worker(lag=5, holidays="2026-01-06").wait_for_refusal()
    assert 'holidays = [], lag = 28, and here it is holidays = ["2026-01-06"], lag = 5' in refusal
    assert "--settings-version 1" in refusal

    deployment.worker(lag=5, settings_version=1).wait_until_reading()
    wait_for(lambda: old.metric("settings_outdated") == 1, "the old worker to notice")
    assert json.loads(deployment.command("state", "inspect"))["settings"]["lag"] == 5
    old.stop()
    assert "lag = 5" in deployment.worker().wait_for_refusal()


def test_a_second_deployment_is_never_told_to_resume(deploy):
    first = deploy()
    worker = first.worker()
    first.send(DAYS[:9])
    first.wait_until_read()
    second = deploy(redis_prefix=first.settings.prefix)
    second.send(DAYS[9:])
    for refusal in (second.worker().wait_for_refusal(), second.command("state", "resume", status=1)):
        assert "its own --redis-prefix" in refusal
        assert "state resume" not in refusal
    assert "Workers under the Redis prefix" in second.command("state", "move", status=1)

    worker.stop()
    second.command("state", "move")
    second.worker()
    assert second.counts("a") == [(100, 2)] * 19
    assert "belongs to a deployment" in first.worker().wait_for_refusal()
