"""Rows to the estimates topic, and rejected events to theirs."""

import msgspec
import polars as pl

from ctrstream.brokers.base import Producer
from ctrstream.pipeline import Batch
from ctrstream.settings import Settings
from ctrstream.sources.kafka import TopicBatch
from ctrstream.wire.update import Update


class TopicSink:
    def __init__(self, producer: Producer, settings: Settings) -> None:
        self._producer, self._settings = producer, settings

    def emit(self, batch: Batch, update: Update) -> None:
        keys = update.rows["ad_id"].cast(pl.Binary).to_list()
        self._producer.send(self._settings.topic("estimates"), keys, update.messages)
        if isinstance(batch, TopicBatch):
            rejections = [msgspec.json.encode(each) for each in batch.rejections(self._settings.topic("events"))]
            self._producer.send(self._settings.topic("rejected"), [None] * len(rejections), rejections)
        self._producer.flush()
