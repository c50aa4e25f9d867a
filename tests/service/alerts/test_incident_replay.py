"""Whatever the batching, and whatever Redis forgets, the alerts topic ends up saying the same."""

import copy
import random
from types import SimpleNamespace

import msgspec
import pytest

from ctronline.api.incident_reports import incident_of
from ctrstream.brokers.base import Message
from ctrstream.factory import make_decoders, make_estimator
from ctrstream.pipeline import Pipeline
from ctrstream.settings import load_settings
from ctrstream.sinks.nowhere import NoSink
from ctrstream.sources.kafka import TopicSource
from ctrstream.stores.memory import MemoryStore
from ctrstream.stores.recall import Recall
from tests.deployment import highest_revisions
from tests.workloads import LAG, Undisturbed, as_polled, message, standing, untidy_messages


class RecallingStore(MemoryStore):
    def __init__(self, estimator):
        super().__init__(estimator.codec)
        self.recall = Recall(estimator)

    def load(self, batch):
        states = super().load(batch)
        self.recall.restore(batch.ad_ids.to_list(), states)
        return states

    def save(self, batch, update):
        super().save(batch, update)
        self.recall.forget(batch.ad_ids[ad] for ad in update.changed)


@pytest.mark.parametrize("seed", range(12))
def test_random_batches_and_rollbacks(seed):
    settings, chance, messages = load_settings({"lag": LAG}), random.Random(seed), untidy_messages(seed)
    estimator = make_estimator(settings)
    store, source, topic = (
        RecallingStore(estimator),
        TopicSource(None, make_decoders(settings), settings, estimator),
        [],
    )
    polled, snapshots, position, rollbacks = as_polled(messages), [(0, {})], 0, 8
    while position < len(messages):
        stop = min(position + chance.choice([5, 30, 30, 150]), len(messages))
        batch = source.decode(polled[position:stop])
        update = Pipeline(estimator, store, NoSink()).process(batch)
        topic += [Message(0, 0, 0, msgspec.json.encode(report)) for _, report in update.announcements]
        snapshots.append((stop, copy.copy(store._states)))
        if rollbacks and chance.random() < 0.2:
            del snapshots[-chance.randint(1, min(len(snapshots) - 1, 6)) :]
            store._states, rollbacks = copy.copy(snapshots[-1][1]), rollbacks - 1
            store.recall.read(topic)
        position = snapshots[-1][0]
    said = highest_revisions([msgspec.json.decode(each.value) for each in topic], "incident_id")
    assert standing(said) == standing(
        Undisturbed(SimpleNamespace(settings=settings, estimator=estimator), messages).incidents
    )


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", "America/St_Johns"])
def test_a_report_names_its_buckets_in_any_zone(zone):
    settings = load_settings({"interval": "hour", "timezone": zone})
    estimator = make_estimator(settings)
    hours = [message("a", f"2026-01-01T{hour:02}:10", impressions=9000, clicks=200 * (hour < 9)) for hour in range(10)]
    batch = TopicSource(None, make_decoders(settings), settings, estimator).decode(as_polled(hours))
    update = Pipeline(estimator, MemoryStore(estimator.codec), NoSink()).process(batch)
    ((_, report),), ((_, incident),) = update.announcements, update.advance.announcements
    assert incident_of(estimator, report).onset == incident.onset
