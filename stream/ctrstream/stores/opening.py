"""Redis, as the settings describe it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from ctrstream.settings import Settings
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.layout import read_layout


@contextmanager
def open_redis(settings: Settings, *, as_stored: bool = False) -> Iterator[tuple[Connection, Keys]]:
    """With `as_stored`, keys are named as the workers recorded, if any did."""
    with closing(
        Connection(settings.redis, settings.redis_password, settings.timeout, settings.redis_sentinels)
    ) as redis:
        prefix = settings.redis_prefix or settings.prefix
        layout = read_layout(redis, prefix) if as_stored else None
        tagged = redis.clustered or settings.redis_hash_tags == "always"
        yield redis, layout.keys(redis, prefix) if layout else Keys(prefix, settings.redis_groups, tagged)
