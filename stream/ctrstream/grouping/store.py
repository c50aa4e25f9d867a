"""What makes a store of ads one of groups: their events come from the sums, and their incidents need a cause."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ctronline.surface import (
    ALL,
    Estimator,
    Members,
    Reading,
    States,
    as_events,
    explain_incidents,
    members_in,
    missed_settled_counts,
    restatements,
)
from ctrstream.errors import UnavailableError
from ctrstream.pipeline import Batch, Store
from ctrstream.stores.recall import Recall
from ctrstream.stores.sums import Sums
from ctrstream.wire.update import Update


@dataclass(kw_only=True)
class GroupBatch(Batch):
    reading: Reading
    now: float


class GroupStore:
    def __init__(self, estimator: Estimator, sums: Sums, store: Store[Any]) -> None:
        self._estimator, self._sums, self._store, self.recall = estimator, sums, store, Recall(estimator)

    def load(self, batch: GroupBatch) -> States:
        states, estimator = self._store.load(batch), self._estimator
        self.recall.restore(states.ad_ids, states)
        events = states.windows["absorbed_events"] + states.counts["events"].sum(axis=1, dtype=np.int64)
        estimator.codec.start_over(states, again := missed_settled_counts(states, batch.reading))
        states.windows["cloud_changed"] |= states.windows["size"] == 0
        states.windows["is_fleet"] = [name == ALL for name in states.ad_ids]
        # Reading the sums again gives other events than the first time, so revisions follow the clock instead.
        states.windows["absorbed_events"] = np.maximum(events, int(1000 * batch.now))
        totals = restatements(states, batch.reading, estimator.lag, estimator.interval.per_day)
        batch.events = as_events(totals, partial(estimator.calendars.all[0].starts, estimator.interval))
        batch.with_empty_rows = [*again, *totals.filter("emptied")["ad"]]
        return states

    def save(self, batch: GroupBatch, update: Update) -> None:
        explain_incidents(update, partial(self._members, update.states))
        self._store.save(batch, update)
        if getattr(self._store, "refused", None):
            raise UnavailableError("Someone else changed a group meanwhile.")
        self.recall.forget(update.states.ad_ids[group] for group in update.changed)

    def _members(self, groups: States, group: int) -> Members:
        windows = self._sums.members(name := groups.ad_ids[group])
        ads, _ = self._estimator.codec.decode_sound(list(windows), list(windows.values()), {})
        totals = groups.window_counts(group)
        return members_in(ads, name, totals[totals["bucket"] >= groups.windows["first_open"][group]])
