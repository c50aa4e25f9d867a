"""Announcements wait in Redis, saved with the state that made them, until the alerts topic has them.

Rows can go out before the save because a replay gives them again. An incident that a replay, batched differently, did
not give again would stay open for ever.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice

from ctrstream.brokers.base import Producer
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.view import decode_report

_ENOUGH_AT_ONCE = 5000  # A backfill may leave more than a worker should hold.


class Outbox:
    def __init__(self, redis: Connection, keys: Keys, producer: Producer, topic: str) -> None:
        self._redis, self._keys, self._producer, self._topic = redis, keys, producer, topic

    def send(
        self, groups: Sequence[int], partitions: Sequence[int], first: Callable[[], None] = lambda: None
    ) -> list[str]:
        """Returns the statuses that were announced. `first` is called before anything goes out."""
        boxes = [[self._keys.of_partition(group, "outbox", partition) for partition in partitions] for group in groups]
        sizes = iter(self._redis.send(("HLEN", key) for keys in boxes for key in keys))
        filled = [(keys, size) for keys in boxes if (size := sum(islice(sizes, len(keys))))]
        if filled:
            first()
        statuses, chosen, waiting = list[str](), list[bytes](), 0
        for keys, size in filled:  # A group's go together, which keeps each ad's in order.
            chosen, waiting = chosen + keys, waiting + size
            if waiting >= _ENOUGH_AT_ONCE:
                statuses += self._empty(chosen)
                chosen, waiting = [], 0
        return statuses + self._empty(chosen)

    def _empty(self, keys: list[bytes]) -> list[str]:
        """Only the fields, which start with the revision, are read all at once."""
        found = zip(keys, self._redis.send(("HKEYS", key) for key in keys), strict=True)
        places = sorted(
            ((key, field) for key, fields in found for field in fields), key=lambda place: int(place[1].split()[0])
        )
        parts = (places[start : start + _ENOUGH_AT_ONCE] for start in range(0, len(places), _ENOUGH_AT_ONCE))
        return [status for part in parts for status in self._deliver(part)]

    def _deliver(self, places: Sequence[tuple[bytes, bytes]]) -> list[str]:
        fields = defaultdict(list)
        for key, field in places:
            fields[key].append(field)
        replies = self._redis.send(("HMGET", key, *names) for key, names in fields.items())
        texts = [text for reply in replies for text in reply if text]
        reports = sorted(zip(map(decode_report, texts), texts, strict=True), key=lambda pair: pair[0].order())
        self._producer.send(
            self._topic,
            [(report.group or report.ad_id or "").encode() for report, _ in reports],
            [text for _, text in reports],
        )
        self._producer.flush()
        self._redis.send(("HDEL", key, *names) for key, names in fields.items())
        return [report.status for report, _ in reports]
