"""Announcements wait in Redis, saved with the state that made them, until the alerts topic has them.

Rows can go out before the save because a replay gives them again. An incident that a replay, batched differently, did
not give again would stay open for ever.
"""

from collections.abc import Sequence
from itertools import islice

from ctrstream.brokers.base import Producer
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.view import decode_report

_ENOUGH_AT_ONCE = 5000  # A backfill may leave more than a worker should hold.


class Outbox:
    def __init__(self, redis: Connection, keys: Keys, producer: Producer, topic: str) -> None:
        self._redis, self._keys, self._producer, self._topic = redis, keys, producer, topic

    def send(self, groups: Sequence[int], partitions: Sequence[int]) -> list[str]:
        """Returns the statuses that were announced. A group's go together, which keeps each ad's in order."""
        boxes = [[self._keys.of_partition(group, "outbox", partition) for partition in partitions] for group in groups]
        sizes = iter(self._redis.send(("HLEN", key) for keys in boxes for key in keys))
        statuses, chosen, waiting = list[str](), list[bytes](), 0
        for keys in boxes:
            if size := sum(islice(sizes, len(keys))):
                chosen, waiting = chosen + keys, waiting + size
            if waiting >= _ENOUGH_AT_ONCE:
                statuses += self._empty(chosen)
                chosen, waiting = [], 0
        return statuses + self._empty(chosen)

    def _empty(self, keys: list[bytes]) -> list[str]:
        replies = self._redis.send(("HGETALL", key) for key in keys)
        waiting = {key: found for key, found in zip(keys, replies, strict=True) if found}
        if not waiting:
            return []
        texts = [text for found in waiting.values() for text in found.values()]
        reports = sorted(zip(map(decode_report, texts), texts, strict=True), key=lambda pair: pair[0].order())
        self._producer.send(
            self._topic, [report.ad_id.encode() for report, _ in reports], [text for _, text in reports]
        )
        self._producer.flush()
        self._redis.send(("HDEL", key, *found) for key, found in waiting.items())
        return [report.status for report, _ in reports]
