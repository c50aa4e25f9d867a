"""The settings that stored state depends on, recorded beside it so that a mismatch stops a worker at start-up."""

from typing import TYPE_CHECKING

import msgspec

from ctronline.errors import StateError
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys

if TYPE_CHECKING:
    from ctronline.surface import Estimator

_START_OVER = "Restore the setting, use another --prefix, or start over with `ctronline state reset --all`."


class Layout(msgspec.Struct):
    interval: str
    engine: str
    redis_groups: int
    timezones: dict[str, str]  # By calendar.


def layout_of(estimator: "Estimator", keys: Keys) -> Layout:
    timezones = {name: calendar.timezone for name, calendar in estimator.calendars.by_name.items()}
    return Layout(str(estimator.interval), estimator.engine.name, keys.groups, timezones)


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
    return Keys(prefix, layout.redis_groups if layout else 1, redis.clustered)


def claim_layout(redis: Connection, keys: Keys, ours: Layout) -> None:
    redis.send([("SET", keys.of_fleet("layout"), msgspec.json.encode(ours), "NX")])
    stored = read_layout(redis, keys.prefix) or ours
    require_same(stored, ours, f"The state under the Redis prefix {keys.prefix!r}")
    if stored.timezones != ours.timezones:  # A calendar was added.
        redis.send([("SET", keys.of_fleet("layout"), msgspec.json.encode(ours))])


def require_same(stored: Layout, ours: Layout, what: str, remedy: str = _START_OVER) -> None:
    compared = [(name, getattr(stored, name), getattr(ours, name)) for name in ("interval", "engine", "redis_groups")]
    compared += [
        (f"the timezone of calendar {name}", zone, ours.timezones.get(name)) for name, zone in stored.timezones.items()
    ]
    for name, before, now in compared:
        if before != now:
            raise StateError(f"{what} was made with {name} = {before}, and now it is {now or 'missing'}. {remedy}")


def require_no_eviction(redis: Connection) -> None:
    """None of our keys has an expiry, so the volatile policies leave them alone."""
    for memory in redis.memory_reports():
        if memory.get("maxmemory") and (policy := memory.get("maxmemory_policy", "")).startswith("allkeys"):
            raise StateError(
                f"Redis at {redis.address} has the eviction policy {policy}, and would drop ads' states unnoticed. "
                "Run `redis-cli CONFIG SET maxmemory-policy noeviction`."
            )
