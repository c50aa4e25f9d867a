"""Recording a worker's settings with the state, and making an estimator from that record."""

import hashlib
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from ctronline.surface import DEFAULT_CALENDAR, Estimator
from ctrstream.factory import make_estimator
from ctrstream.settings import CalendarSettings, Settings
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.layout import Layout, Source, read_layout, require_same, require_source

ESTIMATING = ("calendar", "model", "alerts")  # The sections of settings that rows and incidents depend on.


@dataclass(frozen=True)
class Claim:
    layout: Layout
    model_file: bytes = b""

    @classmethod
    def of(
        cls, settings: Settings, estimator: Estimator, redis: Connection, keys: Keys, model_file: bytes = b""
    ) -> "Claim":
        timezones = {name: calendar.timezone for name, calendar in estimator.calendars.by_name.items()}
        digest = hashlib.sha256(model_file).hexdigest()[:16] if model_file else ""
        values = settings.values_in(*ESTIMATING) | {
            "lag": estimator.lag,
            "engine": estimator.engine.name,
            "model": digest,
        }
        values["holidays"] = sorted(set(map(str, settings.holidays)))
        hash_tags = keys.tagged and not redis.clustered
        return cls(
            Layout(str(estimator.interval), estimator.engine.name, keys.groups, timezones, hash_tags, None, values),
            model_file,
        )

    def reading(self, source: Source) -> "Claim":
        return Claim(replace(self.layout, source=source), self.model_file)

    def check(self, redis: Connection, keys: Keys) -> Layout | None:
        """Returns what is recorded, having refused what no change may alter."""
        if stored := read_layout(redis, keys.prefix):
            if self.layout.source:
                require_source(stored, self.layout.source, keys.prefix)
            require_same(stored, self.layout, f"The state under the Redis prefix {keys.prefix!r}")
        return stored

    def record(self, redis: Connection, keys: Keys) -> None:
        stored = self.check(redis, keys)
        ours = replace(self.layout, source=self.layout.source or (stored.source if stored else None))
        if self.model_file and (stored != ours or not redis.send([("EXISTS", keys.of_fleet("model"))])[0]):
            redis.send([("SET", keys.of_fleet("model"), self.model_file)])
        if stored != ours:
            redis.send([("SET", keys.of_fleet("layout"), msgspec.json.encode(ours), *(() if stored else ("NX",)))])
            self.check(redis, keys)  # Someone else may have been first.


def recorded_estimator(redis: Connection, keys: Keys, layout: Layout, given: Settings) -> Estimator:
    """The workers'. What the record lacks, as one of format 1 does, is taken from `given`."""
    zones = dict(layout.timezones)
    known = {"interval": layout.interval, "engine": layout.engine, "timezone": zones.pop(DEFAULT_CALENDAR)}
    calendars = {name: CalendarSettings(zone) for name, zone in zones.items()} | given.calendars
    if not layout.settings:
        return make_estimator(replace(given, calendars=calendars, **known))
    settings = msgspec.convert(
        {name: layout.settings[name] for name in layout.settings.keys() & Settings.__struct_fields__}, Settings
    )
    (model_file,) = redis.get_many([keys.of_fleet("model")]) if settings.model else (b"",)
    return make_estimator(settings, model_file=model_file or b"")
