"""The feature feed, in real Redis."""

import subprocess
import sys
import uuid
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from redis import Redis

from ctronline import Fleet, forecast, simulate
from ctronline.delay.fleet import FleetDelay
from ctronline.estimator import Want
from ctronline.events.tables import read_events
from ctrstream.errors import UnavailableError
from ctrstream.factory import make_calendar, make_estimator
from ctrstream.features import FeatureClient
from ctrstream.pipeline import Batch, Pipeline
from ctrstream.settings import load_settings
from ctrstream.sinks.nowhere import NoSink
from ctrstream.stores.opening import open_redis
from ctrstream.stores.redis import RedisStore
from ctrstream.wire.outlook import BUCKETS
from devtools.servers import free_port


class Feed:
    def __init__(self, server, **given):
        self.settings = load_settings({"redis": server.url, "prefix": f"f{uuid.uuid4().hex[:8]}", **given})
        self.estimator, self.client = make_estimator(self.settings), FeatureClient(server.url, self.settings.prefix)
        self.delay = FleetDelay(self.estimator.calendars)

    def send(self, frame):
        ad_ids, events, _ = read_events(frame, [])
        self.delay.learn(ad_ids.to_list(), events, np.zeros(len(events), np.int64))
        with open_redis(self.settings) as (redis, keys):
            store, want = RedisStore(redis, keys, self.estimator.codec), Want(outlook=BUCKETS[self.settings.interval])
            Pipeline(self.estimator, store, NoSink(), want).process(
                Batch(ad_ids=ad_ids, events=events, arrival=self.delay.arrival([0]))
            )


@pytest.mark.filterwarnings("ignore:The particle cloud collapsed")
@pytest.mark.parametrize(("interval", "engine"), [("day", "mixture"), ("hour", "mixture"), ("day", "bootstrap")])
@pytest.mark.parametrize("last", [date(2026, 3, 26), date(2026, 10, 22)], ids=["spring", "autumn"])
def test_a_requested_time_gets_its_buckets_forecast_across_a_clock_change(redis, interval, engine, last):
    from ctronline import BootstrapModel

    feed, zone = (
        Feed(redis, interval=interval, engine=engine, timezone="Europe/Berlin", country="DE"),
        ZoneInfo("Europe/Berlin"),
    )
    calendar, horizon = make_calendar(feed.settings), BUCKETS[interval] - 1
    events = simulate(Fleet(1, 28, interval, last - timedelta(27), calendar, (1e4, 1e4), drops=0, pauses=False, seed=3))
    feed.send(events)
    ahead = forecast(
        events, horizon, interval, calendar=calendar, model=BootstrapModel() if engine == "bootstrap" else None
    )
    for bucket, age, rate in ahead.select("bucket", "horizon", "expected_ctr").iter_rows():
        ends = (
            [datetime.combine(bucket, moment, zone) for moment in (datetime.min.time(), datetime.max.time())]
            if interval == "day"
            else [bucket, bucket + timedelta(seconds=3599)]
        )
        for at in ends:
            assert feed.client.get("ad-1", at) == (pytest.approx(rate, rel=0.03), age, False)
    assert feed.client.get("ad-1", at + timedelta(seconds=1)) == (feed.client.get("ad-1", at).ctr, horizon + 1, True)
    assert feed.client.get("ad-1", 0).ctr == pytest.approx(feed.client.row("ad-1")["ctr"])
    assert feed.client.get_many(["nobody", "ad-1"]) == [None, feed.client.get("ad-1", datetime.now(UTC))]


def test_the_feed_is_unbiased_when_clicks_arrive_late(redis):
    feed, events = Feed(redis), simulate(Fleet(1500, 40, impressions=(1e3, 1e5), drops=0, pauses=False, seed=4))
    today = events["timestamp"].max()
    history, current = events.filter(pl.col("timestamp") < today), events.filter(timestamp=today)
    feed.send(history)
    now, ad_ids = datetime.combine(today, datetime.max.time(), UTC), current["ad_id"].to_list()
    before = feed.client.get_many(ad_ids, now)
    feed.send(current.with_columns(clicks=None))
    feed.send(current.with_columns(impressions=None, clicks=pl.col("clicks") // 4))
    assert feed.client.get_many(ad_ids, now) == before
    served, observed = np.array([each.ctr for each in before]), (current["clicks"] / current["impressions"]).to_numpy()
    assert (observed / served).mean() == pytest.approx(1, abs=0.025)


@pytest.mark.parametrize(("interval", "days", "limit"), [("day", 70, 5000), ("hour", 7, 12_000)])
def test_an_ads_size_in_redis(redis, interval, days, limit):
    feed, raw = Feed(redis, interval=interval), Redis(port=redis.port)
    feed.send(simulate(Fleet(500, days, interval, impressions=(1e3, 1e6), pauses=False)))
    for passing in ("unsummed", "outbox:*"):  # A worker takes these away within seconds.
        raw.delete(*raw.scan_iter(f"{feed.settings.prefix}:*:{passing}"))
    assert (
        sum(raw.memory_usage(key, samples=0) for key in raw.scan_iter(f"{feed.settings.prefix}:*", 1000)) / 500 <= limit
    )


def test_the_client_is_light():
    code = "import sys, ctrstream.features; print({'numba', 'numpy', 'polars'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_the_client_says_what_is_wrong(redis):
    with pytest.raises(UnavailableError, match=r"Redis at 127\.0\.0\.1"):
        FeatureClient(f"redis://127.0.0.1:{free_port()}")
    with pytest.raises(ValueError, match="time zone"):
        FeatureClient(redis.url).get("a", datetime(2026, 1, 1))
