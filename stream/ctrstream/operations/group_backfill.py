"""Groups' histories from the files of a backfill, which are added up as `run` would."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from ctronline.surface import Estimator, GroupHistories, Outcome, States, blank_events, explain_incidents, regroup
from ctrstream.operations.backfill import Backfill, Fate, Options
from ctrstream.sources.files import PLACE, FileBatch
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.sums import RedisSums
from ctrstream.stores.view import RedisView
from ctrstream.wire.update import Update

_MOST_OF_IT = 0.9  # Of a live group's impressions, which files must have to replace its history.


class GroupBackfill(Backfill):
    def __init__(self, redis: Connection, keys: Keys, estimator: Estimator, options: Options) -> None:
        """Make it before any ad is written, since running workers then start groups from those ads' windows."""
        self._had_history = set(RedisView(redis, keys.for_groups).ad_ids())
        self._rebuild, self._of_ads = options.rebuild, estimator
        super().__init__(redis, keys.for_groups, estimator.for_groups, replace(options, rebuild=True))
        self._histories, self._sums = GroupHistories(estimator, with_causes=True), RedisSums(redis, keys)
        self._events = blank_events(0)

    def count(self, batch: FileBatch) -> None:
        """After the ads' backfill has seen it, whatever it did with these ads."""
        events, states = batch.events.copy(), self._of_ads.codec.new(batch.ad_ids.to_list())
        events["outcome"][events["outcome"] == Outcome.SKIPPED] = Outcome.ACCEPTED
        changes = self._of_ads.plan(states, events)[1]
        self._histories.add(states.ad_ids, regroup(self._of_ads.grouping, states, changes, batch.labels))

    def finish(self) -> None:
        for states, events in self._histories.batches():
            self._events = events
            self.add(FileBatch(ad_ids=pl.Series(states.ad_ids), events=events, places=np.ones(len(events), PLACE)))
        while not self._sums.fold()[1]:
            pass
        self._sums.touch(np.array(sorted(self._sums.buckets()[0]))[-self._estimator.pace.capacity :])

    def save(self, batch: FileBatch, update: Update) -> None:
        explain_incidents(update, partial(self._histories.members, update.states))
        super().save(batch, update)

    def _fate(self, live: States, ad: int) -> Fate:
        fate = super()._fate(live, ad)
        if fate != "rebuilt" or live.ad_ids[ad] not in self._had_history or not live.monitors.stored["observed"][ad]:
            return fate
        ours, theirs = self._events[self._events["ad"] == ad], live.window_counts(ad)
        buckets = self._estimator.calendars.all[0].buckets(self._estimator.interval, ours["time"])
        _, here, there = np.intersect1d(buckets, theirs["bucket"], return_indices=True)
        is_whole = ours["impressions"][here].sum() >= _MOST_OF_IT * theirs["impressions"][there].sum()
        return fate if self._rebuild and is_whole else "live"
