"""A batch of events that knows where in Kafka each came from."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.surface import NO_LABELS, Outcome, factorise, rejected
from ctrstream.brokers.base import Messages, last_places, locate
from ctrstream.pipeline import Batch
from ctrstream.wire.decoding import Origins
from ctrstream.wire.messages import MAX_REJECTED_BYTES, Rejection


class Polled(NamedTuple):
    """What one poll gave."""

    first_row: int
    messages: Messages
    origins: Origins


@dataclass(kw_only=True)
class TopicBatch(Batch):
    partitions: NDArray[np.int64]  # (events,)
    offsets: NDArray[np.int64]  # (events,)
    next_offsets: dict[int, int]  # Where each of the batch's partitions goes on.
    last_times: dict[int, float]  # Of each one's last record, in epoch seconds.
    polls: list[Polled]
    rows: NDArray[np.intp]  # (events,): where each is in `polls`.
    message_bytes: int

    def split(self, groups: Sequence[int], most_ads: int) -> Iterator["TopicBatch"]:
        """Parts of about `most_ads`, to bound memory. Groups have positions of their own, so each stays whole."""
        if len(groups) <= most_ads:
            yield self
            return
        part_of_ad = ((np.cumsum(np.bincount(groups)) - 1) // most_ads).astype(np.int16)[groups]
        part_of_event = part_of_ad[self.events["ad"]]
        for part in np.unique(part_of_ad):
            chosen, rows = part_of_ad == part, np.flatnonzero(part_of_event == part)
            events, places = (
                self.events.take(rows),
                {"partitions": self.partitions[rows], "offsets": self.offsets[rows]},
            )
            events["ad"] = (np.cumsum(chosen) - 1)[events["ad"]]
            yield replace(self, ad_ids=self.ad_ids.filter(chosen), events=events, rows=rows, **places)  # type: ignore[arg-type]
            self.seconds = {}

    def only(self, rows: NDArray[np.intp]) -> "TopicBatch":
        """These events, in this order. In each partition they must be the earliest left, and in their own order."""
        events, partitions, offsets = self.events.take(rows), self.partitions[rows], self.offsets[rows]
        is_used = np.bincount(events["ad"], minlength=len(self.ad_ids)) > 0
        events["ad"], lasts = (np.cumsum(is_used) - 1)[events["ad"]], last_places(partitions)
        return replace(
            self,
            ad_ids=self.ad_ids.filter(is_used),
            events=events,
            partitions=partitions,
            offsets=offsets,
            rows=self.rows[rows],
            next_offsets={partition: int(offsets[last]) + 1 for partition, last in lasts.items()},
            last_times={partition: events["received"][last] / 1000 for partition, last in lasts.items()},
            message_bytes=self.message_bytes * len(rows) // len(self.events),
        )

    def place_of(self, event: int, topics: Sequence[str]) -> tuple[str, int, int, int | None, int]:
        """Its record's topic, partition and offset, its index if that is an array, and the record's timestamp."""
        (_, messages, origins), row = self._poll_of(event)
        number = int(origins.messages[row])
        index = row - int(np.searchsorted(origins.messages, number)) if number in origins.elements else None
        return (
            *locate(topics, int(self.partitions[event])),
            int(self.offsets[event]),
            index,
            int(messages.timestamps[number]),
        )

    def rejections(self, topics: Sequence[str]) -> list[Rejection]:
        return [self._rejection(topics, event) for event in rejected(self.events).tolist()]

    def _poll_of(self, event: int) -> tuple[Polled, int]:
        row = int(self.rows[event])
        poll = self.polls[bisect_right(self.polls, row, key=lambda each: each.first_row) - 1]
        return poll, row - poll.first_row

    def _rejection(self, topics: Sequence[str], event: int) -> Rejection:
        ((_, messages, origins), row), outcome = self._poll_of(event), Outcome(self.events["outcome"][event])
        number, (topic, partition, offset, index, timestamp) = int(origins.messages[row]), self.place_of(event, topics)
        original = messages.values[number] if index is None else bytes(origins.elements[number][index])
        return Rejection(
            reason=outcome.name.lower(),
            detail=origins.faults.get(row, outcome.explanation),
            topic=topic,
            partition=partition,
            offset=offset,
            index=index,
            timestamp=timestamp,
            original=original[:MAX_REJECTED_BYTES],
            truncated=len(original) > MAX_REJECTED_BYTES,
            preview=original[:300].decode(errors="replace"),
        )


def joined(batches: Sequence[TopicBatch]) -> TopicBatch:
    """Consecutive polls as one batch."""
    if len(batches) == 1:
        return batches[0]
    ad_ids, places = factorise(pl.concat([each.ad_ids for each in batches]))
    polls, labels, seconds, ads, rows = list[Polled](), list[dict[str, str]](), Counter[str](), 0, 0
    all_rows = []
    for each in batches:
        each.events["ad"] = places[ads:][each.events["ad"]]
        if each.labels:
            each.events["labels"] += len(labels) * (each.events["labels"] != NO_LABELS)
        polls += [poll._replace(first_row=rows + poll.first_row) for poll in each.polls]
        labels += each.labels
        seconds.update(each.seconds)
        all_rows.append(rows + each.rows)
        ads, rows = ads + len(each.ad_ids), polls[-1].first_row + len(polls[-1].origins.messages)
    return TopicBatch(
        ad_ids=ad_ids,
        events=np.concatenate([each.events.view(np.uint8) for each in batches]).view(batches[0].events.dtype),
        labels=labels,
        partitions=np.concatenate([each.partitions for each in batches]),
        offsets=np.concatenate([each.offsets for each in batches]),
        next_offsets={partition: offset for each in batches for partition, offset in each.next_offsets.items()},
        last_times={partition: time for each in batches for partition, time in each.last_times.items()},
        polls=polls,
        rows=np.concatenate(all_rows),
        message_bytes=sum(each.message_bytes for each in batches),
        seconds=dict(seconds),
    )
