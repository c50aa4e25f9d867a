"""A small fleet whose incidents are known, and ways to fill a store with it."""

import time
from datetime import date, timedelta

import polars as pl

from ctronline.estimator import Want
from ctronline.events.tables import read_events
from ctrstream.factory import make_estimator, read_model_file
from ctrstream.grouping.keeper import GroupKeeper
from ctrstream.grouping.store import GroupStore
from ctrstream.pipeline import Batch, Pipeline
from ctrstream.sinks.nowhere import NoSink
from ctrstream.stores.claims import Claim
from ctrstream.stores.opening import open_redis
from ctrstream.stores.redis import RedisStore
from ctrstream.stores.sums import RedisSums
from ctrstream.wire import outlook

START, DAYS = date(2026, 1, 5), 60
LAST_DAY = START + timedelta(DAYS - 1)
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
ODD_IDS = [
    *("a/b/../c", "..", "{7}x{", MARKUP, " two  spaces ", "50%25 + a&b=c#d?", "line\nbreak", ".*["),
    *("広告🎯", "إعلان\u202e1", "ÉTÉ", "x" * 512),
]


def history(ad_id, impressions=50_000, halved=(), days=DAYS, labels=None):
    """A CTR of about 2%, with a little more at weekends."""
    rates = [(0.02 + 0.002 * (day % 7 > 4) + 0.0001 * (day % 3)) / (1 + (day in halved)) for day in range(days)]
    return pl.DataFrame(
        {
            "ad_id": ad_id,
            "timestamp": [START + timedelta(day) for day in range(days)],
            "impressions": impressions,
            "clicks": [round(impressions * rate) for rate in rates],
            "labels": pl.Series([labels] * days, dtype=pl.String),
        }
    )


def hourly_history(ad_id):
    hours = history(ad_id, days=200, halved=range(194, 200))
    return hours.with_columns(timestamp=1767571200 + 3600 * pl.int_range(200))  # From START, in UTC.


EVENTS = pl.concat(
    [
        history("steady"),
        history("big-drop", 500_000, halved=range(55, 60), labels='{"campaign": "<i>spring</i>"}'),
        history("a-small-drop", halved=range(55, 60)),
        history("recovered", halved=range(42, 48)),
        history("paused", halved=range(35, 40), days=40),
        history("no-clicks-yet", days=1).with_columns(clicks=pl.lit(None, pl.Int64)),
        *map(history, ODD_IDS),
    ]
)
AD_IDS = sorted(set(EVENTS["ad_id"]))


def feed(estimator, store, events=EVENTS, silent=("paused",), groups=None):
    """`groups` are the groups' store and the sums."""
    pipeline = Pipeline(estimator, store, NoSink(), Want(outlook=outlook.BUCKETS[estimator.interval]))
    ad_ids, records, labels = read_events(events, estimator.calendars.names)
    pipeline.process(Batch(ad_ids=ad_ids, events=records, labels=labels))
    if groups:
        of_groups, sums = groups
        kept = GroupStore(estimator.for_groups, sums, of_groups)
        GroupKeeper(estimator.for_groups, sums, kept, NoSink(), list, 0).update(now := time.time(), now)
    if silent := [ad_id for ad_id in silent if ad_id in ad_ids]:
        pipeline.process(Batch(ad_ids=pl.Series(silent), silent=True))


def feed_redis(settings, events=EVENTS):
    """As a worker with these settings would."""
    estimator = make_estimator(settings)
    with open_redis(settings) as (redis, keys):
        Claim.of(settings, estimator, redis, keys, read_model_file(settings)).record(redis, keys)
        groups = RedisStore(redis, keys.for_groups, estimator.codec), RedisSums(redis, keys)
        feed(estimator, RedisStore(redis, keys, estimator.codec), events, groups=groups)
