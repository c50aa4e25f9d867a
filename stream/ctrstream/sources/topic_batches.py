"""A batch of events that knows where in Kafka each came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ctronline.surface import Outcome, rejected
from ctrstream.brokers.base import Messages
from ctrstream.pipeline import Batch
from ctrstream.wire.decoding import Decoded
from ctrstream.wire.messages import MAX_REJECTED_BYTES, Rejection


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

    def place_of(self, event: int) -> tuple[int, int, int | None, int]:
        """Its record's partition and offset, its index if that is an array, and the record's timestamp."""
        row = int(self.rows[event])
        number = int(self.decoded.messages[row])
        index = row - int(np.searchsorted(self.decoded.messages, number)) if number in self.decoded.elements else None
        return int(self.partitions[event]), int(self.offsets[event]), index, int(self.messages.timestamps[number])

    def rejections(self, topic: str) -> list[Rejection]:
        return [self._rejection(topic, event) for event in rejected(self.events).tolist()]

    def _rejection(self, topic: str, event: int) -> Rejection:
        row, outcome = int(self.rows[event]), Outcome(self.events["outcome"][event])
        number, (partition, offset, index, timestamp) = int(self.decoded.messages[row]), self.place_of(event)
        original = self.messages.values[number] if index is None else bytes(self.decoded.elements[number][index])
        return Rejection(
            reason=outcome.name.lower(),
            detail=self.decoded.faults.get(row, outcome.explanation),
            topic=topic,
            partition=partition,
            offset=offset,
            index=index,
            timestamp=timestamp,
            original=original[:MAX_REJECTED_BYTES],
            truncated=len(original) > MAX_REJECTED_BYTES,
            preview=original[:300].decode(errors="replace"),
        )
