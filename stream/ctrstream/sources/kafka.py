"""Batches of events from the events topic."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ctronline.surface import LATEST, Estimator, Outcome, read_events, rejected
from ctrstream.brokers.base import NO_MESSAGES, Consumer, Messages
from ctrstream.pipeline import Batch
from ctrstream.settings import Settings
from ctrstream.wire.decoding import Decoded, Decoder
from ctrstream.wire.messages import MAX_REJECTED_BYTES, Rejection

_BYTES_PER_MESSAGE = 200  # This bounds a batch whose messages are large arrays.


@dataclass(kw_only=True)
class TopicBatch(Batch):
    partitions: NDArray[np.int64]  # (events,)
    offsets: NDArray[np.int64]  # (events,)
    next_offsets: dict[int, int]  # Where each of the batch's partitions goes on.
    last_times: dict[int, float]  # Of each one's last record, in epoch seconds.
    messages: Messages
    decoded: Decoded
    rows: NDArray[np.intp]  # (events,): where each is in `decoded`.

    def split(self, groups: Sequence[int], most_ads: int) -> Iterator["TopicBatch"]:
        """Parts of about `most_ads`, to bound memory. Groups have positions of their own, so each stays whole."""
        if len(groups) <= most_ads:
            yield self
            return
        part_of_ad = ((np.cumsum(np.bincount(groups)) - 1) // most_ads)[groups]
        for part in np.unique(part_of_ad):
            chosen = part_of_ad == part
            rows = np.flatnonzero(chosen[self.events["ad"]])
            events, places = (
                self.events.take(rows),
                {"partitions": self.partitions[rows], "offsets": self.offsets[rows]},
            )
            events["ad"] = (np.cumsum(chosen) - 1)[events["ad"]]
            yield replace(self, ad_ids=self.ad_ids.filter(chosen), events=events, rows=rows, **places)  # type: ignore[arg-type]
            self.seconds = {}

    def rejections(self, topic: str) -> list[Rejection]:
        unusable = rejected(self.events)
        rows, outcomes = self.rows[unusable], map(Outcome, self.events["outcome"][unusable].tolist())
        numbers = self.decoded.messages[rows]
        indices = rows - np.searchsorted(self.decoded.messages, numbers)
        found = []
        for row, number, index, outcome in zip(
            rows.tolist(), numbers.tolist(), indices.tolist(), outcomes, strict=True
        ):
            array = self.decoded.elements.get(number)
            original = self.messages.values[number] if array is None else bytes(array[index])
            found.append(
                Rejection(
                    reason=outcome.name.lower(),
                    detail=self.decoded.faults.get(row, outcome.explanation),
                    topic=topic,
                    partition=int(self.messages.partitions[number]),
                    offset=int(self.messages.offsets[number]),
                    index=None if array is None else index,
                    timestamp=int(self.messages.timestamps[number]),
                    original=original[:MAX_REJECTED_BYTES],
                    truncated=len(original) > MAX_REJECTED_BYTES,
                    preview=original[:300].decode(errors="replace"),
                )
            )
        return found


class TopicSource:
    def __init__(self, consumer: Consumer, decoder: Decoder, settings: Settings, estimator: Estimator) -> None:
        self.consumer, self.topic, self._settings = consumer, settings.topic("events"), settings
        self._calendar_names, self._most_ads = estimator.calendars.names, estimator.ads_at_once
        self._size = min(settings.batch_size, self._most_ads)  # Of the next batch, in messages.
        self._waiting = NO_MESSAGES
        self._decoder = decoder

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
        # The record's own time, not the clock, so that a replay decides alike. A record may have none.
        received = timestamps[decoded.messages]
        events["received"] = np.where(received < 0, LATEST, np.minimum(received, LATEST))
        # Memory goes with the number of ads, so batches grow only while their messages are about few.
        self._size = max(
            1, min(self._settings.batch_size, 2 * self._size, len(messages) * self._most_ads // max(len(ad_ids), 1))
        )
        return TopicBatch(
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
