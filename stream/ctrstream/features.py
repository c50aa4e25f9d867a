"""A client for serving layers: each ad's CTR at a given time, straight from Redis. It needs neither numba nor NumPy."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

import msgspec

from ctrstream.stores.connection import Connection
from ctrstream.stores.layout import stored_keys
from ctrstream.wire.outlook import Feature, look_up

__all__ = ["Feature", "FeatureClient"]


class FeatureClient:
    """Safe to share between threads. Raises `UnavailableError` when Redis does not answer within `timeout` seconds."""

    def __init__(
        self,
        url: str = "redis://127.0.0.1:6379",
        prefix: str = "ctr",
        *,
        password: str = "",
        timeout: float = 1.0,
        sentinels: Sequence[str] = (),
    ) -> None:
        self._redis = Connection(url, password, timeout, sentinels)
        self._keys = stored_keys(self._redis, prefix)

    def get(self, ad_id: str, at: datetime | float | None = None) -> Feature | None:
        """The mean click probability in the bucket that holds `at`, by default now. None for an unknown ad."""
        return self.get_many([ad_id], at)[0]

    def get_many(self, ad_ids: Sequence[str], at: datetime | float | None = None) -> list[Feature | None]:
        """As `get`, in one round trip. `at` is in epoch seconds, or a datetime with a zone."""
        if isinstance(at, datetime):
            if at.tzinfo is None:
                raise ValueError("Give `at` a time zone, as in datetime.now(UTC).")
            at = at.timestamp()
        seconds = int(time.time() if at is None else at)
        outlooks = self._redis.get_each(self._keys.of_ads("outlook", ad_ids))
        return [look_up(outlook, seconds) if outlook else None for outlook in outlooks]

    def row(self, ad_id: str) -> dict[str, Any] | None:
        """The ad's newest complete row, as on the estimates topic."""
        (row,) = self._redis.get_each(self._keys.of_ads("row", [ad_id]))
        return msgspec.json.decode(row) if row else None

    def close(self) -> None:
        self._redis.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
