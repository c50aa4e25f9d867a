"""Ads that have stopped sending: smooth their last rows, end their incidents, and much later forget them."""

import time
from collections.abc import Sequence

import polars as pl

from ctronline.surface import Estimator, States, silence_after
from ctrstream.pipeline import Batch, Pipeline, Sink
from ctrstream.settings import Settings
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.redis import RedisStore
from ctrstream.stores.removal import remove_ads

_ADS_AT_ONCE = 1000


class _ActivityRaceError(Exception):
    """An ad came back between being listed and being loaded."""


class _SweepStore(RedisStore[Batch]):
    quiet_since = 0.0

    def load(self, batch: Batch) -> States:
        states = super().load(batch)
        asked = (
            ("ZSCORE", self.keys.of_group(group, "ads"), ad_id)
            for group, ad_id in zip(self.groups, batch.ad_ids, strict=True)
        )
        if any(score is None or float(score) > self.quiet_since for score in self.redis.send(asked)):
            raise _ActivityRaceError
        return states


class Sweeper:
    def __init__(
        self, settings: Settings, estimator: Estimator, redis: Connection, keys: Keys, sink: Sink[Batch]
    ) -> None:
        self.silence = settings.silence or silence_after(estimator.interval).total_seconds()
        self._retention, self._redis, self._keys = settings.retention_days * 86400, redis, keys
        self._store, self._most = _SweepStore(redis, keys, estimator.codec), min(_ADS_AT_ONCE, estimator.ads_at_once)
        self._pipeline = Pipeline(estimator, self._store, sink)

    def sweep(self, groups: Sequence[int], outbox_partition: int) -> int:
        """Do a bounded share of the work. Returns how many ads it dealt with."""
        now = time.time()
        self._store.quiet_since, self._store.outbox_partition = now - self.silence, outbox_partition
        if silent := self._scored(groups, 0, self._store.quiet_since):
            try:
                self._pipeline.process(Batch(ad_ids=pl.Series(silent), silent=True))
            except _ActivityRaceError:
                return 1
        expiry = self._retention - now
        expired = self._scored(groups, expiry, "(0") if expiry < 0 else []
        remove_ads(
            self._redis,
            self._keys,
            self._pipeline.estimator.codec,
            expired,
            keep_if=lambda score: not expiry <= score < 0,
        )
        return len(silent) + len(expired)

    def _scored(self, groups: Sequence[int], low: float, high: float | str) -> list[str]:
        limit = ("LIMIT", 0, max(self._most // max(len(groups), 1), 1))
        replies = self._redis.send(("ZRANGEBYSCORE", self._keys.of_group(g, "ads"), low, high, *limit) for g in groups)
        return [ad_id.decode() for reply in replies for ad_id in reply]
