"""A client for serving layers: each ad's CTR at a given time, straight from Redis. It needs neither numba nor NumPy."""

import time
from collections.abc import Sequence
from datetime import datetime
from itertools import starmap
from random import Random, betavariate
from typing import Any, Self

import msgspec

from ctrstream.stores.connection import Connection
from ctrstream.stores.layout import stored_keys
from ctrstream.wire.candidates import Groups, betas_of, groups_to_read
from ctrstream.wire.outlook import Beta, Feature, look_up

__all__ = ["Beta", "Feature", "FeatureClient"]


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
        seconds, outlooks = _seconds(at), self._redis.get_each(self._keys.of_ads("outlook", ad_ids))
        return [look_up(outlook, seconds) if outlook else None for outlook in outlooks]

    def betas(self, ad_ids: Sequence[str], at: datetime | float | None = None, *, groups: Groups = {}) -> list[Beta]:
        """Alpha and beta of each ad's CTR, in one round trip.

        An unknown ad gets the prior of its `groups`, as in `{"ad-7": "campaign=spring"}`, or else the fleet's.
        """
        seconds, names = _seconds(at), groups_to_read(groups)
        stored = self._redis.get_each(self._keys.of_ads("beta", ad_ids) + self._keys.for_groups.of_ads("beta", names))
        return betas_of(
            ad_ids, stored[: len(ad_ids)], seconds, groups, dict(zip(names, stored[len(ad_ids) :], strict=True))
        )

    def sample(
        self,
        ad_ids: Sequence[str],
        at: datetime | float | None = None,
        *,
        groups: Groups = {},
        random: Random | None = None,
    ) -> list[float]:
        """One draw from each of `betas`. For Thompson sampling, show the ad whose draw is largest."""
        return list(starmap(random.betavariate if random else betavariate, self.betas(ad_ids, at, groups=groups)))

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


def _seconds(at: datetime | float | None) -> int:
    if isinstance(at, datetime):
        if at.tzinfo is None:
            raise ValueError("Give `at` a time zone, as in datetime.now(UTC).")
        at = at.timestamp()
    return int(time.time() if at is None else at)
