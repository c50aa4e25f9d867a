"""A store that lives in this process."""

import time
from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import numpy as np

from ctronline.surface import (
    ALL,
    NO_BUCKET,
    SUM,
    DelayStatus,
    IncidentReport,
    Records,
    Regrouped,
    StateCodec,
    States,
    StoredState,
    total_of,
)
from ctrstream.pipeline import Batch
from ctrstream.stores.fleet_view import RECENTLY_ENDED, Census, FleetView
from ctrstream.stores.priors import GroupPriors
from ctrstream.wire.outlook import FeedKind
from ctrstream.wire.update import Subject, Update


class MemorySums:
    def __init__(self, states: Mapping[str, StoredState]) -> None:
        self._states, self._sums, self._changed = states, np.empty(0, SUM), set[int]()
        self._members, self._dropped = defaultdict[str, set[str]](set), NO_BUCKET

    def add(self, regrouped: Regrouped, states: States) -> None:
        self._sums = total_of([self._sums, regrouped.sums[0]])
        self._changed.update(regrouped.changes["bucket"].tolist())
        for ad in regrouped.left:
            for name in chain.from_iterable(names for _, names in states.extras[ad].groups):
                self._members[name].add(states.ad_ids[ad])

    def fold(self) -> tuple[set[int], bool]:
        changed, self._changed = self._changed, set()
        return changed, True

    def buckets(self) -> tuple[set[int], int]:
        return set(self._sums["bucket"].tolist()), self._dropped

    def read(self, buckets: Collection[int]) -> Records:
        return self._sums[np.isin(self._sums["bucket"], list(buckets))]

    def drop(self, buckets: Collection[int]) -> None:
        self._sums, self._dropped = (
            self._sums[~np.isin(self._sums["bucket"], list(buckets))],
            max(self._dropped, *buckets),
        )

    def names(self) -> list[str]:
        return [ALL, *self._members]

    def members(self, name: str) -> dict[str, bytes]:
        return {
            ad_id: self._states[ad_id].window for ad_id in sorted(self._states if name == ALL else self._members[name])
        }


class MemoryStore:
    """Also a `FleetView`, which other threads may read while one writes."""

    def __init__(self, codec: StateCodec, groups: FleetView | None = None) -> None:
        self._codec, self._priors = codec, GroupPriors(groups, 0) if groups else None
        self._states: dict[str, StoredState] = {}
        self._feed: dict[str, dict[str, bytes]] = {"row": {}, "outlook": {}, "beta": {}}
        self._silent: set[str] = set()
        self._open: dict[Subject, IncidentReport] = {}
        self._ended: deque[IncidentReport] = deque(maxlen=RECENTLY_ENDED)
        self.sums, self.delay = MemorySums(self._states), DelayStatus()
        self.is_fed = True
        self._saved: float | None = None

    def load(self, batch: Batch) -> States:
        ad_ids = batch.ad_ids.to_list()
        return self._codec.decode(ad_ids, [self._states.get(ad_id) for ad_id in ad_ids])

    def save(self, batch: Batch, update: Update) -> None:
        ad_ids = batch.ad_ids.to_list()
        changed = [ad_ids[ad] for ad in update.changed]
        self._states.update(zip(changed, self._codec.encode(update.states, update.changed), strict=True))
        if update.advance.regrouped:
            self.sums.add(update.advance.regrouped, update.states)
        if batch.silent:
            self._silent.update(ad_ids)
        else:
            self._silent.difference_update(changed)
            self._saved = time.monotonic()
            if len(update.advance.outlooks):
                if self._priors:
                    self._priors.see(update.advance)
                for kind, (ads, values) in update.feed(self._priors).items():
                    self._feed[kind].update(zip(map(ad_ids.__getitem__, ads), values, strict=True))
        for incidents in update.open_incidents.values():
            for subject, incident in incidents.items():
                if incident:
                    self._open[subject] = incident.report
                else:
                    self._open.pop(subject, None)
        self._ended.extend([report for _, report in update.announcements if report.status != "open"])

    def census(self) -> Census:
        return Census(len(self._states), len(self._states) - len(self._silent), len(self._open))

    def ad_ids(self) -> list[str]:
        return list(self._states)

    def feed(self, kind: FeedKind, ad_ids: Sequence[str]) -> list[bytes | None]:
        return list(map(self._feed[kind].get, ad_ids))

    def state(self, ad_id: str) -> StoredState | None:
        return self._states.get(ad_id)

    def windows(self, ad_ids: Sequence[str]) -> list[bytes]:
        return [state.window if state else b"" for state in map(self._states.get, ad_ids)]

    def active_ids(self) -> list[str]:
        return list(self._states.keys() - self._silent)

    def silent_ids(self) -> list[str]:
        return list(self._silent)

    def ages(self) -> tuple[float | None, float | None]:
        return self._saved and time.monotonic() - self._saved, 0.0 if self.is_fed else None

    def delay_status(self) -> DelayStatus:
        return self.delay

    def open_incidents(self) -> list[IncidentReport]:
        return list(self._open.values())

    def ended_incidents(self) -> list[IncidentReport]:
        return list(self._ended)
