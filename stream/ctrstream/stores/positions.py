"""A group's place in a partition, and whether Kafka can carry on from it."""

from collections.abc import Collection
from typing import NamedTuple

from ctrstream.brokers.base import Bounds, EventTopics
from ctrstream.errors import PositionError
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys

NOWHERE = -1
_CARRY_ON = "`ctronline state resume` carries on from what Kafka has"


class Position(NamedTuple):
    offset: int  # The next to read.
    topic_id: str  # Offsets start again in a topic that was deleted and created anew.

    def encode(self) -> bytes:
        return b"" if self.offset == NOWHERE else f"{self.offset} {self.topic_id}".encode()

    @classmethod
    def decode(cls, text: bytes | None) -> "Position":
        offset, _, topic_id = (text or b"").decode(errors="replace").partition(" ")
        return cls(int(offset), topic_id) if offset.isdecimal() else cls(0, "unreadable") if text else cls(NOWHERE, "")


def read_positions(redis: Connection, keys: Keys, partitions: Collection[int]) -> dict[int, list[Position]]:
    """By partition, then group."""
    texts = iter(redis.get_many([keys.of_partition(g, "position", p) for p in partitions for g in range(keys.groups)]))
    return {partition: [Position.decode(next(texts)) for _ in range(keys.groups)] for partition in partitions}


def require_topic(position: Position, topic_id: str) -> int:
    if position.offset != NOWHERE and position.topic_id != topic_id:
        raise PositionError(
            "The state in Redis was read from another topic, or from one that has been deleted and created again. "
            "Several events topics must keep their order. "
            "If another deployment uses this Redis prefix, give each its own --redis-prefix. Otherwise "
            "`ctronline state resume` keeps the state and reads this topic from its start."
        )
    return position.offset


def resume_offset(place: str, offsets: list[int], bounds: Bounds) -> int:
    """The earliest event that some group lacks. `place` names the partition."""
    lowest = min(offsets)
    if lowest == NOWHERE:
        if bounds.first > 0 and bounds.committed is not None:
            raise PositionError(
                f"Redis has lost its state, and Kafka's history of {place} now begins at offset {bounds.first}. "
                f"Restore it with `ctronline state import` or `ctronline backfill`; then, or instead, {_CARRY_ON}."
            )
        lowest = min((offset for offset in offsets if 0 <= offset < bounds.first), default=bounds.first)
    if lowest < bounds.first:
        raise PositionError(
            f"Kafka's retention deleted offsets {lowest} to {bounds.first - 1} of {place} before they were read. "
            f"{_CARRY_ON}, and `ctronline backfill --rebuild` restores the rest from files."
        )
    if max(offsets) > bounds.end:
        raise PositionError(
            f"Redis has read {place} up to offset {max(offsets)}, but it ends at {bounds.end}. {_CARRY_ON}."
        )
    return lowest


def nearest_valid(position: Position, topic_id: str, bounds: Bounds) -> Position:
    offset = position.offset if position.topic_id == topic_id else bounds.first
    return Position(min(max(offset, bounds.first), bounds.end), topic_id)


def require_topic_of_positions(redis: Connection, keys: Keys, topics: EventTopics) -> None:
    for partition, positions in read_positions(redis, keys, topics.partitions).items():
        for position in positions:
            require_topic(position, topics.id_of(partition))
