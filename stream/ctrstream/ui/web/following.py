"""The fleet in Redis, read as its workers laid it out. Redis and the workers may come and go."""

from collections.abc import Collection

from msgspec.structs import replace

from ctronline.errors import InputError, StateError
from ctronline.surface import DEFAULT_CALENDAR
from ctrstream.factory import make_calendar, make_estimator
from ctrstream.settings import Settings
from ctrstream.stores.claims import recorded_estimator
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.layout import Layout, read_layout, require_same
from ctrstream.stores.view import RedisView
from ctrstream.ui.web.caching import Cached
from ctrstream.ui.web.fleet import FleetReader

_REMEDY = "Leave that setting out, and `ctronline serve` takes the workers'. Or check --prefix."


class RedisFleet:
    """Call it for the current reader. `stated` names the settings that the user chose."""

    def __init__(self, settings: Settings, stated: Collection[str] = (), cache_seconds: float = 2.0) -> None:
        make_calendar(settings)  # A mistake in it should show now, even if Redis is down.
        self._settings, self._stated, self._cache_seconds = settings, stated, cache_seconds
        self._prefix = settings.redis_prefix or settings.prefix
        self._redis: Connection | None = None
        self._known: tuple[Layout | None, FleetReader] | None = None
        self._current = Cached(self._follow, cache_seconds)

    def __call__(self) -> FleetReader:
        return self._current()

    def close(self) -> None:
        if self._redis:
            self._redis.close()

    def _follow(self) -> FleetReader:
        settings = self._settings
        try:
            self._redis = self._redis or Connection(
                settings.redis, settings.redis_password, settings.timeout, settings.redis_sentinels
            )
            layout = read_layout(self._redis, self._prefix)
            if self._known is None or self._known[0] != layout:
                self._known = layout, self._open(self._redis, layout)
        except InputError as error:  # The server's settings are at fault, not the request.
            raise StateError(str(error)) from None
        return self._known[1]

    def _open(self, redis: Connection, layout: Layout | None) -> FleetReader:
        if layout is None:  # Whether a model suits the interval and engine cannot be told yet.
            estimator = make_estimator(Settings(interval=self._settings.interval, timezone=self._settings.timezone))
            keys = Keys(self._prefix, self._settings.redis_groups, redis.clustered)
        else:
            self._require_stated(layout)
            keys = layout.keys(redis, self._prefix)
            estimator = recorded_estimator(redis, keys, layout, self._settings)
        return FleetReader(
            RedisView(redis, keys),
            RedisView(redis, keys.for_groups),
            estimator,
            "workers" if layout else "nothing",
            self._cache_seconds,
        )

    def _require_stated(self, layout: Layout) -> None:
        """A stated interval, engine or zone that is not the workers' suggests that this is the wrong fleet."""
        settings = self._settings
        stated = {name: getattr(settings, name) for name in ("interval", "engine") if name in self._stated}
        zones = {name: calendar.timezone for name, calendar in settings.calendars.items()}
        zones |= {DEFAULT_CALENDAR: settings.timezone} if "timezone" in self._stated else {}
        ours = replace(layout, timezones=layout.timezones | zones, **stated)
        require_same(layout, ours, f"The state under the Redis prefix {self._prefix!r}", _REMEDY)
