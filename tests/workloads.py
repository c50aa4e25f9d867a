"""Events as untidy as real ones, and what a run that nothing disturbs makes of them."""

import json
import random
import time
from collections import defaultdict
from datetime import timedelta

import msgspec

from ctronline import Fleet, simulate
from ctronline.api.incident_reports import bucket_text
from ctronline.estimator import Want
from ctronline.window.counts import seeds_of
from ctrstream.brokers.base import Messages
from ctrstream.factory import make_decoders
from ctrstream.pipeline import Pipeline
from ctrstream.sinks.nowhere import NoSink
from ctrstream.sources.kafka import TopicSource
from ctrstream.stores.memory import MemoryStore
from ctrstream.wire.outlook import BUCKETS
from tests.deployment import highest_revisions

LAG = 6
COUNTED = ["bucket", "impressions", "clicks", "events", "ids"]


def message(ad_id, timestamp, **fields):
    return ad_id.encode(), json.dumps({"ad_id": ad_id, "timestamp": str(timestamp), **fields}).encode()


def untidy_messages(seed, ads=24, days=50, only_adding=False):
    """Whole and split days, late clicks, restatements, repeats and rubbish. Some drops are real, some are corrected."""
    chance, timed = random.Random(seed), []
    fleet = simulate(Fleet(ads, days, impressions=(3e3, 1e6), drops=0.6, seed=seed))
    first, last = fleet["timestamp"].min(), fleet["timestamp"].max() - timedelta(4)
    for ad_id, day, impressions, clicks in fleet.select("ad_id", "timestamp", "impressions", "clicks").iter_rows():
        due, kind, late = (day - first).days + chance.random(), chance.random() + (day >= last), chance.uniform(0, 3)
        whole = message(
            ad_id, day, impressions=impressions, clicks=clicks, event_id=f"{day}", labels={"campaign": ad_id[-1]}
        )
        if kind < 0.15:
            timed += [
                (due, message(ad_id, day, impressions=impressions)),
                (due + late, message(ad_id, day, clicks=clicks)),
            ]
        elif kind < 0.2 and not only_adding:
            restated = message(ad_id, day, impressions=impressions, clicks=clicks, mode="replace")
            timed += [(due, message(ad_id, day, impressions=impressions, clicks=0)), (due + late, restated)]
        elif kind < 0.25:
            timed += [(due, whole), (due + late, whole)]
        elif kind < 0.28:
            rubbish = b"[" + whole[1] + b', {"ad_id": "x"}]' if kind < 0.265 else whole[1]
            timed += [(due, (whole[0], rubbish)), (due, (whole[0], b"not json"))]
        elif kind < 0.3 and not only_adding:
            timed += [(due, whole), (due + LAG + 1 + late, message(ad_id, day, clicks=1))]
        else:
            timed.append((due, whole))
    return [each for _, each in sorted(timed, key=lambda pair: pair[0])]


def as_polled(messages):
    """From one partition, with no timestamps."""
    size = len(messages)
    return Messages.of([0] * size, range(size), [-1] * size, [value for _, value in messages])


class Undisturbed:
    """The same pipeline in memory, with no Kafka or Redis."""

    def __init__(self, deployment, messages, batch_size=97):
        estimator, rows, incidents, self.rejected = deployment.estimator, [], [], []
        self.store, source = (
            MemoryStore(estimator.codec),
            TopicSource(None, make_decoders(deployment.settings), deployment.settings, estimator),
        )
        pipeline = Pipeline(estimator, self.store, NoSink(), Want(outlook=BUCKETS[estimator.interval]))
        records = as_polled(messages)
        for start in range(0, len(records), batch_size):
            update = pipeline.process(batch := source.decode(records[start : start + batch_size]))
            rows += map(json.loads, update.messages)
            incidents += [msgspec.to_builtins(report) for _, report in update.announcements]
            self.rejected += [(each.reason, each.preview) for each in batch.rejections([""])]
        self.rows, self.incidents = (
            highest_revisions(rows, "ad_id", "bucket"),
            highest_revisions(incidents, "incident_id"),
        )


def standing(incidents):
    fields = ("ad_id", "status", "onset")
    return {key: [each[name] for name in fields] for key, each in incidents.items() if each["status"] != "withdrawn"}


def stored_counts(view, codec):
    ad_ids = sorted(view.ad_ids())
    states = codec.decode(ad_ids, [view.state(ad_id) for ad_id in ad_ids])
    return {
        ad_id: (
            states.accepted_events(ad),
            states.window_counts(ad)[COUNTED].tolist(),
            states.clouds.stored[ad].tobytes(),
        )
        for ad, ad_id in enumerate(ad_ids)
    }


def assert_undisturbed(deployment, messages):
    """Rows, incidents, counts and clouds are exactly right, and every event is counted once or rejected."""
    deployment.wait_until_read()
    expected, codec = Undisturbed(deployment, messages), deployment.estimator.codec
    assert deployment.rows() == expected.rows
    assert standing(deployment.incidents()) == standing(expected.incidents)
    with deployment.view() as view:
        assert stored_counts(view, codec) == stored_counts(expected.store, codec)
        assert {each.incident_id for each in view.open_incidents()} == {
            each.incident_id for each in expected.store.open_incidents()
        }
    rejected = {
        (r["partition"], r["offset"], r["index"], r["timestamp"]): (r["reason"], r["preview"])
        for r in deployment.read("rejected")
    }
    assert sorted(rejected.values()) == sorted(expected.rejected)
    assert_groups_add_up(deployment, expected)
    return expected


def assert_groups_add_up(deployment, expected):
    """`all` by the ads' own rows, and the other groups as the pipeline in memory has them."""
    sums, totals = expected.store.sums, defaultdict(lambda: [0, 0])
    names, estimator = dict(zip(seeds_of(sums.names()).tolist(), sums.names(), strict=True)), deployment.estimator
    for (_, bucket), row in expected.rows.items():
        totals["all", bucket][0] += row["impressions"]
        totals["all", bucket][1] += row["clicks"]
    for group, bucket, _, *counts in sums.read(sums.buckets()[0]).tolist():
        text = bucket_text(estimator.calendars.all[0], estimator.interval, bucket)
        assert totals.setdefault((names[group], text), counts) == counts

    def found():
        rows = deployment.group_rows()
        return {
            key: [row["impressions"], row["clicks"]] for key, row in rows.items() if row["impressions"] + row["clicks"]
        }

    wanted, deadline = {key: counts for key, counts in totals.items() if any(counts)}, time.monotonic() + 60
    while found() != wanted and time.monotonic() < deadline:
        time.sleep(0.5)
    assert found() == wanted
