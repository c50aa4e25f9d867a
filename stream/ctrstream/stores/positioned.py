"""States saved together with the place in Kafka that they have reached.

Each group of ads has a position in each partition: it includes every earlier event there, and no later one. A worker
remembers the positions it last saw, and loads and saves only while Redis still agrees. So a replay is skipped, a worker
that was frozen is refused, and a shard that lost its last writes is noticed. `in_step` then turns false, and the worker
must `resume` and read again from the lowest position.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ctronline.surface import Estimator, Heads, Outcome, States
from ctrstream.brokers.base import EventTopics
from ctrstream.sources.topic_batches import TopicBatch
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.positions import Position, read_positions, require_topic
from ctrstream.stores.recall import Recall
from ctrstream.stores.redis import RedisStore
from ctrstream.stores.writes import Write, apply
from ctrstream.wire.update import Update


class PositionedStore(RedisStore[TopicBatch]):
    def __init__(self, connection: Connection, keys: Keys, estimator: Estimator, heads: Heads | None = None) -> None:
        super().__init__(connection, keys, estimator.codec, heads)
        self.in_step, self.topics = False, EventTopics()
        self._offsets: dict[int, list[int]] = {}  # By partition, then group.
        self._guarded: list[tuple[int, int]] = []
        self.recall = Recall(estimator)
        self._recalled: list[int] = []
        self.went_back = False  # Whether a `resume` has found Redis behind what this worker saved.

    def resume(self, topics: EventTopics, partitions: Collection[int]) -> dict[int, list[int]]:
        """Read the groups' offsets in each partition."""
        offsets = {
            partition: [require_topic(position, topics.id_of(partition)) for position in positions]
            for partition, positions in read_positions(self.redis, self.keys, partitions).items()
        }
        if any((np.array(now) < self._offsets.get(partition, now)).any() for partition, now in offsets.items()):
            self.went_back = True
        self._offsets, self.topics, self.in_step = offsets, topics, True
        self.outbox_partition = min(partitions, default=0)
        return offsets

    def load(self, batch: TopicBatch) -> States:
        states = super().load(batch)
        self._recalled = self.recall.restore(self._ad_ids, states)
        return states

    def save(self, batch: TopicBatch, update: Update) -> None:
        for ad in set(self._recalled).intersection(
            update.changed
        ):  # An end that was announced before is not announced again.
            update.open_incidents[ad] = update.nothing_open(ad) | update.open_incidents.get(ad, {})
        super().save(batch, update)
        self._moved(set(self.groups) - self.refused, batch.next_offsets)
        self.recall.forget(self._ad_ids[ad] for ad in update.changed if self.groups[ad] not in self.refused)

    def is_ahead_of(self, next_offsets: Mapping[int, int]) -> bool:
        """Whether some group has events that this worker has yet to pass."""
        return any(max(self._offsets[partition]) > offset for partition, offset in next_offsets.items())

    def checkpoint(self, next_offsets: Mapping[int, int]) -> None:
        """Bring the groups that had no events up to these offsets, and check that none has fallen behind."""
        if next_offsets:
            writes = {group: self._moving(group, next_offsets) for group in range(self.keys.groups)}
            self._moved(writes.keys() - apply(self.redis, writes), next_offsets, expected=len(writes))

    def _guard_keys(self, batch: TopicBatch) -> Sequence[bytes]:
        """Rows made from a state that has lost events must never go out, so positions are checked on loading too."""
        self._guarded = [(group, partition) for group in set(self.groups) for partition in batch.next_offsets]
        return [self.keys.of_partition(group, "position", partition) for group, partition in self._guarded]

    def _check_guards(self, batch: TopicBatch, values: Sequence[bytes | None]) -> None:
        groups = np.array(self.groups, np.intp)[batch.events["ad"]]
        for partition in batch.next_offsets:
            seen = (batch.partitions == partition) & (batch.offsets < np.array(self._offsets[partition])[groups])
            batch.events["outcome"][seen] = Outcome.SKIPPED
        stored = zip(self._guarded, values, strict=True)
        self._refuse(batch, {g for (g, p), text in stored if (text or b"") != self._text(p, self._offsets[p][g])})

    def _begin_write(self, batch: TopicBatch, group: int) -> Write:
        return self._moving(group, batch.next_offsets)

    def _moving(self, group: int, next_offsets: Mapping[int, int]) -> Write:
        write = Write()
        for partition, offset in next_offsets.items():
            key, before = self.keys.of_partition(group, "position", partition), self._offsets[partition][group]
            write.checks[key] = self._text(partition, before)
            if offset > before:
                write.values[key] = self._text(partition, offset)
        return write

    def _moved(self, groups: Collection[int], next_offsets: Mapping[int, int], expected: int = 0) -> None:
        self.in_step &= len(groups) == (expected or len(set(self.groups)))
        for partition, offset in next_offsets.items():
            offsets = self._offsets[partition]
            for group in groups:
                offsets[group] = max(offsets[group], offset)

    def _text(self, partition: int, offset: int) -> bytes:
        return Position(offset, self.topics.id_of(partition)).encode()
