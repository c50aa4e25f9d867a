"""The little that the service needs from a Kafka client. Failures that may pass are `UnavailableError`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

USUAL_BATCH_BYTES = 512 << 10


def replica_choices(stated: int) -> tuple[int, ...]:
    """To try in turn. Kafka also counts brokers that are away just now, which a client cannot see."""
    return (stated,) if stated else (3, 2, 1)


TOPIC_STRIDE = 100_000  # The partitions of a second topic of events are numbered from here, and so on.


def lane_of(partition: Any) -> Any:
    """Its number within its own topic. Of a number or an array."""
    return partition % TOPIC_STRIDE


def locate(topics: Sequence[str], partition: int) -> tuple[str, int]:
    """The topic, and the number there."""
    return topics[partition // TOPIC_STRIDE], lane_of(partition)


def number_of(topics: Sequence[str], topic: str, partition: int) -> int:
    return topics.index(topic) * TOPIC_STRIDE + partition


class Message(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    value: bytes


@dataclass(frozen=True)
class Messages:
    """As columns, since a tuple for each message would cost as much as decoding it."""

    partitions: NDArray[np.int64]
    offsets: NDArray[np.int64]
    timestamps: NDArray[np.int64]
    values: list[bytes]

    @classmethod
    def of(
        cls, partitions: Iterable[int], offsets: Iterable[int], timestamps: Iterable[int], values: list[Any]
    ) -> "Messages":
        """A value of None becomes empty."""
        column = partial(np.fromiter, dtype=np.int64, count=len(values))
        values = values if all(values) else [value or b"" for value in values]
        return cls(column(partitions), column(offsets), column(timestamps), values)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Message]:
        return map(Message, self.partitions.tolist(), self.offsets.tolist(), self.timestamps.tolist(), self.values)

    def __getitem__(self, part: slice) -> "Messages":
        return Messages(self.partitions[part], self.offsets[part], self.timestamps[part], self.values[part])

    def without(self, indices: Sequence[int]) -> "Messages":
        """`indices` must ascend."""
        values = self.values.copy()
        for index in reversed(indices):
            del values[index]
        kept = np.delete(np.arange(len(self)), indices)
        return Messages(self.partitions[kept], self.offsets[kept], self.timestamps[kept], values)

    def by_topic(self) -> Iterator[tuple[int, "Messages"]]:
        """With each topic's place in the settings."""
        topics = self.partitions // TOPIC_STRIDE
        for topic in np.flatnonzero(np.bincount(topics, minlength=1)).tolist() or [0]:
            kept = topics == topic
            values = self.values if kept.all() else list(compress(self.values, kept.tolist()))
            yield topic, Messages(self.partitions[kept], self.offsets[kept], self.timestamps[kept], values)


def last_places(partitions: NDArray[np.int64]) -> dict[int, int]:
    """Where each occurs last."""
    ends = np.flatnonzero(np.diff(partitions, append=-1))
    return dict(zip(partitions[ends].tolist(), ends.tolist(), strict=True))


NO_MESSAGES = Messages.of((), (), (), [])


class Bounds(NamedTuple):
    first: int
    end: int
    committed: int | None


class Description(NamedTuple):
    topic_id: str  # It differs when a topic is deleted and created again.
    partitions: int


class EventTopics(tuple[Description, ...]):
    @property
    def partitions(self) -> list[int]:
        return [place * TOPIC_STRIDE + number for place, topic in enumerate(self) for number in range(topic.partitions)]

    @property
    def ids(self) -> list[str]:
        return [topic.topic_id for topic in self]

    def id_of(self, partition: int) -> str:
        return self[partition // TOPIC_STRIDE].topic_id


def describe_events(broker: "Broker", topics: Sequence[str]) -> EventTopics:
    return EventTopics(map(broker.describe, topics))


class Progress(NamedTuple):
    next_offset: int  # Past transaction markers and aborted records too.
    end: int


class Consumer(Protocol):
    """A member of the group, reading committed records of the events topics."""

    @property
    def joined(self) -> bool: ...

    def poll(self, limit: int, seconds: float) -> Messages | None:
        """None if the partitions changed or a position is invalid. Nothing more comes until `seek`."""

    def partitions(self) -> list[int]: ...

    def seek(self, offsets: Mapping[int, int]) -> None:
        """Set the position in every assigned partition."""

    def pause(self, partitions: Collection[int], paused: bool) -> None:
        """Stop fetching from these, or go on. `seek` goes on with all."""

    def progress(self) -> dict[int, Progress]:
        """By partition, as far as the last fetch knew."""

    def commit(self, offsets: Mapping[int, int], wait: bool = False) -> None:
        """Nothing resumes from these. Unless it waits, it may fail silently."""

    def close(self) -> None: ...


class Producer(Protocol):
    def send(self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes]) -> None:
        """Keys are partitioned as Java's producer does."""

    def flush(self) -> None:
        """Returns once all replicas have every message."""

    def close(self) -> None: ...


class Broker(Protocol):
    def create_topics(self, topics: Collection[str]) -> None:
        """Those that are missing."""

    def describe(self, topic: str) -> Description:
        """Raises `MissingTopicError`."""

    def cluster_id(self) -> str: ...

    def topic_settings(self, topic: str) -> Mapping[str, str]:
        """Empty if we may not see them."""

    def rights(self, kind: Literal["topic", "group"], name: str) -> Collection[str] | None:
        """Such as READ and WRITE. None if the topic is missing, or the broker does not say."""

    def bounds(self, partitions: Collection[int]) -> dict[int, Bounds]:
        """Of the events topics, for the workers' group."""

    def read_all(self, topic: str, last: int | None = None) -> Iterator[Message]:
        """What it holds now, or the `last` records of each partition, outside any group."""

    def consumer(self) -> Consumer: ...

    def producer(self, batch_bytes: int = USUAL_BATCH_BYTES) -> Producer:
        """A larger message goes in a batch of its own."""

    def close(self) -> None: ...
