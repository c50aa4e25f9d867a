"""The little that the service needs from a Kafka client. Failures that may pass are `UnavailableError`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol


class Message(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    value: bytes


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

    def poll(self, limit: int, seconds: float) -> list[Message] | None:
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
