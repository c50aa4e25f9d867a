"""The settings that stored state depends on, as recorded beside it. Light to import: serving processes do."""

from typing import Any

import msgspec

from ctronline.errors import StateError
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys

_START_OVER = "Restore the setting, use another --prefix, or start over with `ctronline state reset --all`."


class Source(msgspec.Struct, frozen=True):
    """Where a deployment's events come from."""

    cluster: str
    topic: str


class Layout(msgspec.Struct):
    interval: str
    engine: str
    redis_groups: int
    timezones: dict[str, str]  # By calendar.
    hash_tags: bool = False  # Although Redis is no cluster. None of these can change, but the next two can.
    source: Source | None = None
    settings: dict[str, Any] = {}  # All that estimates depend on. `model` is a digest of the file.

    def keys(self, redis: Connection, prefix: str) -> Keys:
        return Keys(prefix, self.redis_groups, redis.clustered or self.hash_tags)


def read_layout(redis: Connection, prefix: str) -> Layout | None:
    (text,) = redis.get_many([Keys(prefix, 1, redis.clustered).of_fleet("layout")])
    try:
        return msgspec.json.decode(text, type=Layout) if text else None
    except msgspec.DecodeError:
        raise StateError(f"The Redis key {prefix}:layout is not ctronline's. Use another --prefix.") from None


def stored_keys(redis: Connection, prefix: str) -> Keys:
    """The keys as the workers name them. On a single server, ads' keys do not depend on the groups."""
    layout = read_layout(redis, prefix)
    if layout is None and redis.clustered:
        raise StateError(f"No worker has used the Redis prefix {prefix!r} yet.")
    return layout.keys(redis, prefix) if layout else Keys(prefix, 1, False)


def require_same(stored: Layout, ours: Layout, what: str, remedy: str = _START_OVER) -> None:
    compared = [(name, getattr(stored, name), getattr(ours, name)) for name in ("interval", "engine", "redis_groups")]
    compared.append(("redis_hash_tags", *("always" if each.hash_tags else "auto" for each in (stored, ours))))  # type: ignore[arg-type]
    compared += [
        (f"the timezone of calendar {name}", zone, ours.timezones.get(name)) for name, zone in stored.timezones.items()
    ]
    for name, before, now in compared:
        if before != now:
            raise StateError(f"{what} was made with {name} = {before}, and now it is {now or 'missing'}. {remedy}")


def require_source(stored: Layout, ours: Source, prefix: str) -> None:
    if stored.source and stored.source != ours:
        raise StateError(
            f"The Redis prefix {prefix!r} belongs to a deployment that reads the topic {stored.source.topic} of "
            f"the Kafka cluster {stored.source.cluster}, not {ours.topic} of {ours.cluster}. Give each deployment its "
            "own --redis-prefix. Only if that one has moved here for good, run `ctronline state move`."
        )


def require_no_eviction(redis: Connection) -> None:
    """None of our keys has an expiry, so the volatile policies leave them alone."""
    for memory in redis.memory_reports():
        if memory.get("maxmemory") and (policy := memory.get("maxmemory_policy", "")).startswith("allkeys"):
            raise StateError(
                f"Redis at {redis.address} has the eviction policy {policy}, and would drop ads' states unnoticed. "
                "Run `redis-cli CONFIG SET maxmemory-policy noeviction`."
            )
