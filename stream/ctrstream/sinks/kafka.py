"""Rows to the estimates topic, and rejected events to theirs."""

import msgspec
import polars as pl

from ctrstream.brokers.base import Producer
from ctrstream.encoding import json_messages
from ctrstream.settings import Settings
from ctrstream.sources.kafka import TopicBatch


class TopicSink:
    def __init__(self, producer: Producer, settings: Settings) -> None:
        self._producer, self._settings = producer, settings

    def emit(self, batch: TopicBatch, rows: pl.DataFrame) -> None:
        send_by_ad(self._producer, self._settings.topic("estimates"), rows)
        rejections = [msgspec.json.encode(each) for each in batch.rejections(self._settings.topic("events"))]
        self._producer.send(self._settings.topic("rejected"), [None] * len(rejections), rejections)
        self._producer.flush()


def send_by_ad(producer: Producer, topic: str, frame: pl.DataFrame) -> None:
    """One JSON message a row, keyed by `ad_id`."""
    producer.send(topic, frame["ad_id"].cast(pl.Binary).to_list(), json_messages(frame))
