"""A store that lives in this process."""

from collections import deque
from collections.abc import Sequence
from typing import Literal

from ctronline.surface import IncidentReport, StateCodec, States, StoredState
from ctrstream.pipeline import Batch
from ctrstream.stores.fleet_view import RECENTLY_ENDED, Census
from ctrstream.wire.update import Subject, Update


class MemoryStore:
    """Also a `FleetView`, which other threads may read while one writes."""

    def __init__(self, codec: StateCodec) -> None:
        self._codec = codec
        self._states: dict[str, StoredState] = {}
        self._feed: dict[str, dict[str, bytes]] = {"row": {}, "outlook": {}}
        self._silent: set[str] = set()
        self._open: dict[Subject, IncidentReport] = {}
        self._ended: deque[IncidentReport] = deque(maxlen=RECENTLY_ENDED)

    def load(self, batch: Batch) -> States:
        ad_ids = batch.ad_ids.to_list()
        return self._codec.decode(ad_ids, [self._states.get(ad_id) for ad_id in ad_ids])

    def save(self, batch: Batch, update: Update) -> None:
        ad_ids = batch.ad_ids.to_list()
        changed = [ad_ids[ad] for ad in update.changed]
        self._states.update(zip(changed, self._codec.encode(update.states, update.changed), strict=True))
        if batch.silent:
            self._silent.update(ad_ids)
        else:
            self._silent.difference_update(changed)
            if len(update.advance.outlooks):
                for ad, row, outlook in zip(*update.feed, strict=True):
                    self._feed["row"][ad_ids[ad]], self._feed["outlook"][ad_ids[ad]] = row, outlook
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

    def feed(self, kind: Literal["row", "outlook"], ad_ids: Sequence[str]) -> list[bytes | None]:
        return list(map(self._feed[kind].get, ad_ids))

    def state(self, ad_id: str) -> StoredState | None:
        return self._states.get(ad_id)

    def open_incidents(self) -> list[IncidentReport]:
        return list(self._open.values())

    def ended_incidents(self) -> list[IncidentReport]:
        return list(self._ended)
