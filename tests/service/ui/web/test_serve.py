"""Following the workers' Redis, and the command."""

import mimetypes
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
import redis

import ctronline
from ctrstream.settings import CalendarSettings, Settings
from tests.service.ui.web.fleets import LAST_DAY, feed_redis, history, hourly_history
from tests.service.ui.web.sites import TOKEN, announced_site, command, redis_site


def test_it_starts_empty_and_then_takes_the_workers_layout(own_redis):
    with redis_site(own_redis) as site:
        assert site.get("/api/fleet")["source"] == "nothing"
        assert site.get("/api/ads", search="a") == {"total": 0, "ads": []}
        assert site.ask("/api/ad", ad_id="a").status == 404

        feed_redis(Settings(redis=own_redis.url, interval="hour", timezone="Asia/Kolkata"), hourly_history("a"))
        summary, window = site.get("/api/fleet"), site.get("/api/window", ad_id="a")
    assert [summary[name] for name in ("source", "interval", "timezone")] == ["workers", "hour", "Asia/Kolkata"]
    assert (len(window["rows"]), len(window["forecast"]), window["warning"]) == (73, 24, None)
    assert window["rows"][-1]["bucket"].endswith(":30:00Z")


@pytest.mark.parametrize("lag", [0, 5, 45])
def test_the_window_has_the_workers_lag(own_redis, lag):
    feed_redis(Settings(redis=own_redis.url, lag=lag), history("a"))
    with redis_site(own_redis) as site:
        rows = site.get("/api/window", ad_id="a")["rows"]
    assert [row["revision"] % 4 for row in rows] == [2] * (lag + 1)


def test_it_takes_the_workers_engine_and_calendars(own_redis):
    calendars = {"jp": CalendarSettings("Asia/Tokyo")}
    workers = Settings(redis=own_redis.url, engine="bootstrap", calendars=calendars, lag=5)
    feed_redis(workers, history("a", days=9).with_columns(calendar=pl.lit("jp")))
    with redis_site(own_redis) as site:
        window = site.get("/api/window", ad_id="a")
        assert (site.get("/api/fleet")["engine"], len(window["rows"]), window["warning"]) == ("bootstrap", 6, None)


def test_it_takes_the_workers_holidays_and_model(own_redis):
    model = Path(__file__).parents[3] / "released" / "day-model-1.json"
    workers = {"holidays": (LAST_DAY, LAST_DAY + timedelta(3)), "model": str(model)}
    feed_redis(Settings(redis=own_redis.url, **workers), history("a"))
    with redis_site(own_redis) as site:
        window = site.get("/api/window", ad_id="a")
    options = {
        "calendar": ctronline.Calendar(dates=workers["holidays"]),
        "model": ctronline.model_from_bytes(model.read_bytes()),
    }
    assert window["warning"] is None
    assert [row["ctr"] for row in window["forecast"]] == pytest.approx(
        ctronline.forecast(history("a"), 14, **options)["ctr"].to_list()
    )


def test_rows_that_changed_settings_have_not_reached_are_pointed_out(own_redis):
    feed_redis(Settings(redis=own_redis.url, holidays=(LAST_DAY,)), history("a"))
    feed_redis(Settings(redis=own_redis.url), history("b"))
    with redis_site(own_redis) as site:
        assert "holidays have changed" in site.get("/api/window", ad_id="a")["warning"]
        assert site.get("/api/window", ad_id="b")["warning"] is None


def test_scripts_have_their_type_whatever_the_system_says(own_redis):
    mimetypes.add_type("text/plain", ".js")
    with redis_site(own_redis) as site:
        assert site.ask("/static/main.js").headers["Content-Type"].startswith("text/javascript")


@pytest.mark.parametrize("stated", [{"interval": "hour"}, {"timezone": "Asia/Tokyo"}, {"engine": "bootstrap"}])
def test_a_stated_setting_that_cannot_read_the_state_is_named(own_redis, stated):
    with redis_site(own_redis, **stated) as site:
        feed_redis(Settings(redis=own_redis.url), history("a"))
        reply, ((name, value),) = site.ask("/api/fleet"), stated.items()
    assert reply.status == 503
    assert name in reply.json["detail"]
    assert f"now it is {value}. Leave that setting out" in reply.json["detail"]


def test_a_damaged_state_spoils_only_its_own_window(own_redis):
    feed_redis(Settings(redis=own_redis.url))
    with redis.Redis.from_url(own_redis.url) as client, redis_site(own_redis) as site:
        client.setrange("ctr:cloud:steady", 40, "damage")
        assert "'steady' is damaged" in site.ask("/api/window", ad_id="steady").json["detail"]
        assert site.get("/api/window", ad_id="recovered")["rows"]


def test_it_answers_503_while_redis_is_down_and_recovers(own_redis):
    own_redis.kill()
    with redis_site(own_redis) as site:
        for _ in ("before the first connection", "after losing it"):
            reply = site.ask("/api/ads")
            assert reply.status == 503
            assert f"Redis at {own_redis.address}" in reply.json["detail"]
            assert (site.ask("/healthz").status, site.ask("/readyz").status) == (200, 503)
            own_redis.start()
            assert (site.ask("/api/ads").status, site.ask("/readyz").status) == (200, 200)
            own_redis.kill()


def test_the_command_serves_without_redis_and_never_shows_its_token(own_redis):
    own_redis.kill()
    with command("serve", "--port", 0, "--redis", own_redis.url, CTRONLINE_TOKEN=TOKEN) as process:
        site = announced_site(process.stdout)
        assert site.ask("/api/fleet").status == 401
        assert site.ask("/api/fleet", headers={"Authorization": f"Bearer {TOKEN}"}).status == 503
        process.terminate()
        output = "".join(process.communicate())
    assert process.returncode == 0
    assert "503 until Redis is back" in output
    assert TOKEN not in output


@pytest.mark.parametrize("way", ["flag", "variable", "file"])
def test_the_command_refuses_a_stated_default_that_cannot_read_the_state(own_redis, tmp_path, way):
    feed_redis(Settings(redis=own_redis.url, interval="hour"), hourly_history("a"))
    (file := tmp_path / "settings.toml").write_text('interval = "day"')
    arguments = {"flag": ["--interval", "day"], "file": ["--config", file]}.get(way, [])
    variables = {"CTRONLINE_INTERVAL": "day"} if way == "variable" else {}
    with command("serve", "--port", 0, "--redis", own_redis.url, *arguments, **variables) as process:
        assert "interval = hour, and now it is day" in process.communicate(timeout=60)[1]
    assert process.returncode == 1


def test_the_command_takes_what_was_not_stated(own_redis):
    feed_redis(Settings(redis=own_redis.url, interval="hour"), hourly_history("a"))
    with command("serve", "--port", 0, "--redis", own_redis.url) as process:
        assert announced_site(process.stdout).get("/api/fleet")["interval"] == "hour"
