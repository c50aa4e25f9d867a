"""Rows to the estimates topic, and rejected events to theirs."""

from itertools import compress

import numpy as np
import polars as pl

from ctronline.surface import is_shown
from ctrstream.brokers.fitted import FittedProducer
from ctrstream.pipeline import Batch
from ctrstream.settings import Settings
from ctrstream.sources.topic_batches import TopicBatch
from ctrstream.wire.update import Update


class TopicSink:
    def __init__(self, producer: FittedProducer, settings: Settings) -> None:
        self._producer, self._settings = producer, settings

    def emit(self, batch: Batch, update: Update) -> None:
        if update.estimator.of_groups:
            chosen = update.rows.select(
                is_shown(pl.lit(np.isin(update.advance.steps["ad"], batch.with_empty_rows)))
            ).to_series()
            keys = update.rows["group"].filter(chosen).cast(pl.Binary).to_list()
            self._producer.send(self._settings.topic("groups"), keys, list(compress(update.messages, chosen)))
        else:
            keys = update.rows["ad_id"].cast(pl.Binary).to_list()
            self._producer.send(self._settings.topic("estimates"), keys, update.messages)
        if isinstance(batch, TopicBatch):
            topic = self._settings.topic("rejected")
            most_bytes = self._producer.most_bytes(topic)
            rejections = [each.encode(most_bytes) for each in batch.rejections(self._settings.event_topics)]
            self._producer.send(topic, [None] * len(rejections), rejections)
        self._producer.flush()
