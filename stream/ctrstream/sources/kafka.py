"""Batches of events from the events topic."""

import time
from collections.abc import Mapping

import numpy as np

from ctronline.surface import Estimator, Outcome, read_events
from ctrstream.brokers.base import NO_MESSAGES, Consumer, Messages
from ctrstream.settings import Settings
from ctrstream.sources.rejections import EarlierRejections
from ctrstream.sources.topic_batches import TopicBatch
from ctrstream.wire.decoding import Decoder

_BYTES_PER_MESSAGE = 200  # This bounds a batch whose messages are large arrays.


class TopicSource:
    def __init__(self, consumer: Consumer, decoder: Decoder, settings: Settings, estimator: Estimator) -> None:
        self.consumer, self.topic, self._settings = consumer, settings.topic("events"), settings
        self._calendar_names, self._most_ads = estimator.calendars.names, estimator.ads_at_once
        self._size = min(settings.batch_size, self._most_ads)  # Of the next batch, in messages.
        self._waiting = NO_MESSAGES
        self._decoder, self.earlier_rejections = decoder, EarlierRejections(self.topic)

    @property
    def drained(self) -> bool:
        """Whether every message that the consumer gave has been handed on."""
        return not self._waiting

    def seek(self, offsets: Mapping[int, int]) -> None:
        self._waiting = NO_MESSAGES
        self.consumer.seek(offsets)

    def poll(self, seconds: float) -> Messages | None:
        """The next batch's messages, or None if the worker must find its place and `seek`."""
        if not self._waiting:
            if (polled := self.consumer.poll(self._size, seconds)) is None:
                return None
            self._waiting = polled
        sizes = np.cumsum(np.fromiter(map(len, self._waiting.values[: self._size]), np.int64))
        count = min(int(np.searchsorted(sizes, self._size * _BYTES_PER_MESSAGE)) + 1, self._size)
        messages, self._waiting = self._waiting[:count], self._waiting[count:]
        return messages

    def decode(self, messages: Messages) -> TopicBatch:
        started = time.perf_counter()
        offsets, timestamps, lasts = messages.offsets, messages.timestamps, messages.last_indices()
        decoded = self._decoder.decode(messages.values)
        ad_ids, events, labels = read_events(
            decoded.frame, self._calendar_names, replace=self._settings.mode == "replace"
        )
        events["outcome"][list(decoded.faults)] = Outcome.MALFORMED
        # The record's own time, so that reading it again decides alike. But it may have none, or a wrong clock's.
        received, now = timestamps[decoded.messages], int(1000 * time.time())
        events["received"] = np.where(received < 0, now, np.minimum(received, now))
        # Memory goes with the number of ads, so batches grow only while their messages are about few.
        self._size = max(
            1, min(self._settings.batch_size, 2 * self._size, len(messages) * self._most_ads // max(len(ad_ids), 1))
        )
        batch = TopicBatch(
            labels=labels,
            last_times={partition: timestamps[last] / 1000 for partition, last in lasts.items()},
            ad_ids=ad_ids,
            events=events,
            partitions=messages.partitions[decoded.messages],
            offsets=offsets[decoded.messages],
            next_offsets={partition: int(offsets[last]) + 1 for partition, last in lasts.items()},
            messages=messages,
            decoded=decoded,
            rows=np.arange(len(events)),
            seconds={"decode": time.perf_counter() - started},
        )
        self.earlier_rejections.mark(batch)
        return batch
