"""The settings that stored state depends on, recorded beside it so that a mismatch stops a worker at start-up."""

import msgspec

from ctronline.errors import StateError
from ctronline.estimator import Estimator
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys


class Layout(msgspec.Struct):
    interval: str
    engine: str
    redis_groups: int
    timezones: dict[str, str]  # By calendar.


def claim_layout(redis: Connection, keys: Keys, estimator: Estimator) -> None:
    timezones = {name: calendar.timezone for name, calendar in estimator.calendars.items()}
    ours = Layout(estimator.interval, estimator.engine.name, keys.groups, timezones)
    _, text = redis.send([("SET", keys.layout, msgspec.json.encode(ours), "NX"), ("GET", keys.layout)])
    stored = msgspec.json.decode(text, type=Layout)
    compared = [(name, getattr(stored, name), getattr(ours, name)) for name in ("interval", "engine", "redis_groups")]
    compared += [
        (f"the timezone of calendar {name}", zone, timezones.get(name)) for name, zone in stored.timezones.items()
    ]
    for name, before, now in compared:
        if before != now:
            raise StateError(
                f"The state under the Redis prefix {keys.prefix!r} was made with {name} = {before}, and now it is "
                f"{now or 'missing'}. Restore the setting, or use another --prefix."
            )
    if stored.timezones != timezones:  # A calendar was added.
        redis.send([("SET", keys.layout, msgspec.json.encode(ours))])
