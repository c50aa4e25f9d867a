"""The rejected topic as a record of which events `replay` may have sent a second time.

After a crash, or when Redis has lost writes, a worker reads a rejected event again, and may now accept both it and its
copy. So it gives the original the id that `replay` gives the copy.
"""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec
import numpy as np

from ctronline.surface import Outcome, Records, event_key
from ctrstream.brokers.base import Message, number_of
from ctrstream.sources.topic_batches import TopicBatch
from ctrstream.wire.messages import Rejection, place_text

_decode_rejection = msgspec.json.Decoder(Rejection).decode


def read_rejections(messages: Iterable[Message]) -> Iterator[Rejection]:
    for message in messages:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):  # Not one of ours.
            yield _decode_rejection(message.value)


def origin_of(event: Records, place: str) -> str:
    """An id for an EVENT that has none of its own. A numbered one may have been sent, and rejected, several times."""
    return f"{event['stream']:x}/{event['sequence']}" if event["stream"] and not event["replace"] else place


class EarlierRejections:
    def __init__(self, topics: Sequence[str]) -> None:
        self._topics, self._offsets, self._keys = topics, dict[int, Records](), np.empty(0, np.uint64)

    def add(self, messages: Iterable[Message], first_offsets: Mapping[int, int]) -> None:
        """Keeps those at or after `first_offsets` in the events topic, at 16 bytes each."""
        offsets, keys = {partition: array("q") for partition in first_offsets}, array("Q")
        for each in read_rejections(messages):
            partition = number_of(self._topics, each.topic, each.partition) if each.topic in self._topics else -1
            if each.offset >= first_offsets.get(partition, each.offset + 1):
                offsets[partition].append(each.offset)
                keys.append(event_key(each.place()) | (each.reason == "future"))
        self._offsets |= {p: np.union1d(self._offsets.get(p, found), found) for p, found in offsets.items() if found}
        self._keys = np.union1d(self._keys, np.array(keys, np.uint64))

    def mark(self, batch: TopicBatch) -> None:
        """An event that lay in the future stays rejected, for its ad's later events were accepted on that basis."""
        for partition, offsets in self._offsets.items():
            nearest = offsets[np.searchsorted(offsets, batch.offsets).clip(max=len(offsets) - 1)]
            for row in np.flatnonzero((batch.partitions == partition) & (nearest == batch.offsets)).tolist():
                event, place = batch.events[row], place_text(*batch.place_of(row, self._topics))
                if event["outcome"] != Outcome.ACCEPTED:
                    continue
                if self._has(event_key(place) | 1):
                    event["outcome"] = Outcome.FUTURE
                elif self._has(event_key(place)) and not event["key"]:
                    event["key"] = event_key(origin_of(event, place))

    def _has(self, key: int) -> bool:
        place = np.searchsorted(self._keys, np.uint64(key))
        return bool(place < len(self._keys) and self._keys[place] == key)
