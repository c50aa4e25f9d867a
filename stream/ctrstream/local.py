"""The whole service in one process and in memory, for the demo and for simulations."""

from collections.abc import Sequence

import numpy as np

from ctronline.surface import Estimator, FleetDelay, Want
from ctrstream.grouping.keeper import GroupKeeper
from ctrstream.grouping.store import GroupStore
from ctrstream.pipeline import Batch, Pipeline
from ctrstream.sinks.nowhere import NoSink
from ctrstream.stores.fleet_view import read_betas
from ctrstream.stores.memory import MemoryStore
from ctrstream.wire import outlook
from ctrstream.wire.candidates import Groups
from ctrstream.wire.outlook import Beta
from ctrstream.wire.update import Update


class LocalService:
    def __init__(self, estimator: Estimator) -> None:
        self.estimator, self.groups, self.delay = (
            estimator,
            MemoryStore(estimator.codec),
            FleetDelay(estimator.calendars),
        )
        self.ads = MemoryStore(estimator.codec, self.groups)
        self._pipeline = Pipeline[Batch](
            estimator, self.ads, NoSink(), Want(outlook=outlook.BUCKETS[estimator.interval])
        )
        store = GroupStore(estimator.for_groups, self.ads.sums, self.groups)
        self._keeper = GroupKeeper(estimator.for_groups, self.ads.sums, store, NoSink(), self.groups.active_ids, 0)

    def process(self, batch: Batch, now: float) -> Update:
        """`now` is in epoch seconds."""
        if not batch.silent:
            self.delay.learn(batch.ad_ids.to_list(), batch.events, np.zeros(len(batch.events), np.int64))
            batch.arrival = self.delay.arrival([0])
        update = self._pipeline.process(batch)
        self._keeper.update(now, now, self.delay.for_groups())
        self.groups.delay = self.delay.status()
        return update

    def betas(self, ad_ids: Sequence[str], at: int, groups: Groups = {}) -> list[Beta]:
        """As `FeatureClient.betas`."""
        return read_betas(self.ads, self.groups, ad_ids, at, groups)
