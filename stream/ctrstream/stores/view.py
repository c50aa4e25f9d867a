"""A `FleetView` of Redis, for the web API, the pager and operators."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec

from ctronline.surface import DelayStatus, IncidentReport, StoredState
from ctrstream.stores.connection import Connection
from ctrstream.stores.fleet_view import Census
from ctrstream.stores.incidents import field_of, subject_of
from ctrstream.stores.keys import GroupKey, Keys
from ctrstream.wire.outlook import FeedKind
from ctrstream.wire.update import Subject

# A window starts with a random token that each save checks and replaces. A counter would repeat after a rollback.
TOKEN_BYTES = 8

decode_report = msgspec.json.Decoder(IncidentReport).decode


def stored_state(window: bytes | None, cloud: bytes | None) -> StoredState | None:
    return StoredState((window or b"")[TOKEN_BYTES:], cloud or b"") if window or cloud else None


class RedisView:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._keys = redis, keys

    def census(self) -> Census:
        counts = (("ZCARD", "ads"), ("ZCOUNT", "ads", 0, "+inf"), ("HLEN", "open"))
        return Census(*(sum(self._from_groups(*command)) for command in counts))

    def ad_ids(self) -> list[str]:
        return [ad_id.decode() for group in self._from_groups("ZRANGE", "ads", 0, -1) for ad_id in group]

    def feed(self, kind: FeedKind, ad_ids: Sequence[str]) -> list[bytes | None]:
        return self._redis.get_each(self._keys.of_ads(kind, ad_ids))

    def state(self, ad_id: str) -> StoredState | None:
        return stored_state(
            *self._redis.get_each([*self._keys.of_ads("window", [ad_id]), *self._keys.of_ads("cloud", [ad_id])])
        )

    def windows(self, ad_ids: Sequence[str]) -> list[bytes]:
        return [(window or b"")[TOKEN_BYTES:] for window in self._redis.get_each(self._keys.of_ads("window", ad_ids))]

    def active_ids(self) -> list[str]:
        return [ad_id.decode() for group in self._from_groups("ZRANGEBYSCORE", "ads", 0, "+inf") for ad_id in group]

    def silent_ids(self) -> list[str]:
        return [ad_id.decode() for group in self._from_groups("ZRANGEBYSCORE", "ads", "-inf", "(0") for ad_id in group]

    def ages(self) -> tuple[float | None, float | None]:
        (times,) = self._redis.send([("HMGET", self._keys.of_group(0, "progress"), "data", 0)])
        data, reading = (max(time.time() - float(each), 0) if each else None for each in times)
        return data, reading

    def delay_status(self) -> DelayStatus:
        (text,) = self._redis.get_many([self._keys.of_group(0, "delay")])
        return DelayStatus(*msgspec.json.decode(text)) if text else DelayStatus()

    def open_incidents(self) -> list[IncidentReport]:
        return [decode_report(text) for group in self._from_groups("HVALS", "open") for text in group]

    def ended_incidents(self) -> list[IncidentReport]:
        return [decode_report(text) for group in self._from_groups("LRANGE", "ended", 0, -1) for text in group]

    def open_since(self, seconds: float) -> list[Subject]:
        """What has an open incident whose newest bucket ended after this time."""
        groups = self._from_groups("ZRANGEBYSCORE", "open-until", seconds, "+inf")
        return [subject_of(field) for group in groups for field in group]

    def incidents_of(self, subjects: Sequence[Subject]) -> list[IncidentReport]:
        """Those that are open."""
        members: dict[int, list[bytes]] = {}
        for subject, group in zip(subjects, self._keys.groups_of(each.series for each in subjects), strict=True):
            members.setdefault(group, []).append(field_of(subject))
        replies = self._redis.send(
            ("HMGET", self._keys.of_group(group, "open"), *ids) for group, ids in members.items()
        )
        return [decode_report(text) for group in replies for text in group if text]

    def _from_groups(self, command: str, kind: GroupKey, *arguments: str | float) -> list[Any]:
        return self._redis.send(
            (command, self._keys.of_group(group, kind), *arguments) for group in range(self._keys.groups)
        )
