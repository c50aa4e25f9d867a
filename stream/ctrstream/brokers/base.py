"""The little that the service needs from a Kafka client. Failures that may pass are `UnavailableError`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Message(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    value: bytes


@dataclass(frozen=True)
class Messages:
    """As columns, since a tuple for each message would cost as much as decoding it."""

    places: NDArray[np.int64]  # (3, messages): partitions, offsets and timestamps.
    values: list[bytes]

    @classmethod
    def of(
        cls, partitions: Iterable[int], offsets: Iterable[int], timestamps: Iterable[int], values: list[Any]
    ) -> "Messages":
        """A value of None becomes empty."""
        places = np.array([np.fromiter(each, np.int64, len(values)) for each in (partitions, offsets, timestamps)])
        return cls(places, values if all(values) else [value or b"" for value in values])

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Message]:
        return map(Message, *self.places.tolist(), self.values)

    def __getitem__(self, part: slice) -> "Messages":
        return Messages(self.places[:, part], self.values[part])

    def without(self, indices: Sequence[int]) -> "Messages":
        """`indices` must ascend."""
        values = self.values.copy()
        for index in reversed(indices):
            del values[index]
        return Messages(np.delete(self.places, indices, axis=1), values)

    def last_indices(self) -> dict[int, int]:
        """Of each partition's last message."""
        partitions = self.places[0]
        return {int(p): int(np.flatnonzero(partitions == p)[-1]) for p in np.flatnonzero(np.bincount(partitions))}


NO_MESSAGES = Messages.of((), (), (), [])


class Bounds(NamedTuple):
    first: int
    end: int
    committed: int | None


class Description(NamedTuple):
    topic_id: str  # It differs when a topic is deleted and created again.
    partitions: int


class Progress(NamedTuple):
    next_offset: int  # Past transaction markers and aborted records too.
    end: int


class Consumer(Protocol):
    """A member of the group, reading committed records of the events topic."""

    @property
    def joined(self) -> bool: ...

    def poll(self, limit: int, seconds: float) -> Messages | None:
        """None if the partitions changed or a position is invalid. Nothing more comes until `seek`."""

    def partitions(self) -> list[int]: ...

    def seek(self, offsets: Mapping[int, int]) -> None:
        """Set the position in every assigned partition."""

    def progress(self) -> dict[int, Progress]:
        """By partition, as far as the last fetch knew."""

    def commit(self, offsets: Mapping[int, int]) -> None:
        """Nothing resumes from these, so it does not wait and may fail silently."""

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

    def describe(self, topic: str) -> Description: ...

    def bounds(self, partitions: Collection[int]) -> dict[int, Bounds]:
        """Of the events topic, for the workers' group."""

    def read_all(self, topic: str) -> Iterator[Message]:
        """What it holds now, outside any group."""

    def consumer(self) -> Consumer: ...

    def producer(self) -> Producer: ...

    def close(self) -> None: ...
