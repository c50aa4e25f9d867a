"""Batches of events from the events topics."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from ctronline.surface import Estimator
from ctrstream.brokers.base import NO_MESSAGES, Consumer, Messages, last_places
from ctrstream.settings import Settings
from ctrstream.sources.gathering import Gathering
from ctrstream.sources.merging import Merging
from ctrstream.sources.rejections import EarlierRejections
from ctrstream.sources.topic_batches import Polled, TopicBatch, joined
from ctrstream.wire.decoding import Decoder
from ctrstream.wire.mapping import read_mapped

_BYTES_PER_MESSAGE = 200  # This bounds a batch whose messages are large arrays.
_MOST_IN_A_TRICKLE = 5000  # Messages of one poll.


class TopicSource:
    def __init__(
        self,
        consumer: Consumer,
        decoders: Mapping[str, Decoder],
        settings: Settings,
        estimator: Estimator,
        merging: Merging | None = None,
    ) -> None:
        """Several topics need `merging`."""
        self.consumer, self.topics, self._settings, self._merging = consumer, settings.event_topics, settings, merging
        # Memory goes with the ads of a part, and a part is at least one group.
        self._calendar_names, self._most_ads = (
            estimator.calendars.names,
            estimator.ads_at_once * settings.redis_groups,
        )
        self._size = min(settings.batch_size, estimator.ads_at_once)  # Of the next poll, in messages.
        self._waiting, self.gathering = NO_MESSAGES, Gathering(settings.gather_seconds, self._most_ads)
        self._was_small = False  # The last poll.
        self._readers = [(decoders[topic], settings.of_topic(topic)) for topic in self.topics]
        self.earlier_rejections = EarlierRejections(self.topics)

    @property
    def drained(self) -> bool:
        """Whether every message that the consumer gave has been handed on."""
        return not (self._waiting or self.gathering or self._merging)

    def seek(self, offsets: Mapping[int, int], ends: Mapping[int, int], everyones: Sequence[int]) -> None:
        """`ends` are those of this worker's partitions, and `everyones` are all partitions."""
        self._waiting = NO_MESSAGES
        self.consumer.seek(offsets)
        if self._merging is not None:
            self._merging.start(offsets, ends, everyones)

    def take_in(self, messages: Messages) -> None:
        """After every poll, since events that were held back may be due."""
        batch = self.decode(messages) if messages else None
        if self._merging is not None:
            batch = self._merging.next_in_order(batch, set(last_places(self._waiting.partitions)), not self.gathering)
        if batch:
            self.gathering.add(batch)

    def poll(self, seconds: float) -> Messages | None:
        """The next batch's messages, or None if the worker must find its place and `seek`."""
        if not self._waiting:
            seconds = min(seconds, self.gathering.seconds_left) if self.gathering else seconds
            if self.gathering and self._was_small and self._is_at_end():
                time.sleep(seconds)  # A poll and its decoding cost as much as 500 events.
                seconds = 0
            if (polled := self.consumer.poll(self._size, seconds)) is None:
                return None
            self._waiting, self._was_small = polled, len(polled) < min(self._size, _MOST_IN_A_TRICKLE)
        sizes = np.cumsum(np.fromiter(map(len, self._waiting.values[: self._size]), np.int64))
        count = min(int(np.searchsorted(sizes, self._size * _BYTES_PER_MESSAGE)) + 1, self._size)
        messages, self._waiting = self._waiting[:count], self._waiting[count:]
        return messages

    def _is_at_end(self) -> bool:
        return sum(place.end - place.next_offset for place in self.consumer.progress().values()) < _MOST_IN_A_TRICKLE

    def decode(self, messages: Messages) -> TopicBatch:
        parts = messages.by_topic() if len(self.topics) > 1 else [(0, messages)]
        batch = joined([self._decode(own, *self._readers[topic]) for topic, own in parts])
        most = len(messages) * self._most_ads // max(len(batch.ad_ids), 1)
        self._size = max(1, min(self._settings.batch_size, 2 * self._size, most))
        self.earlier_rejections.mark(batch)
        return batch

    def _decode(self, messages: Messages, decoder: Decoder, settings: Settings) -> TopicBatch:
        started = time.perf_counter()
        offsets, timestamps, lasts = messages.offsets, messages.timestamps, last_places(messages.partitions)
        frame, origins = decoder.decode(messages.values)
        ad_ids, events, labels = read_mapped(frame, settings, self._calendar_names, origins.faults)
        # The record's own time, so that reading it again decides alike. But it may have none, or a wrong clock's.
        received, now = timestamps[origins.messages], int(1000 * time.time())
        events["received"] = np.where(received < 0, now, np.minimum(received, now))
        return TopicBatch(
            labels=labels,
            last_times={partition: timestamps[last] / 1000 for partition, last in lasts.items()},
            ad_ids=ad_ids,
            events=events,
            partitions=messages.partitions[origins.messages],
            offsets=offsets[origins.messages],
            next_offsets={partition: int(offsets[last]) + 1 for partition, last in lasts.items()},
            polls=[Polled(0, messages, origins)],
            message_bytes=sum(map(len, messages.values)),
            rows=np.arange(len(events)),
            seconds={"decode": time.perf_counter() - started},
        )
