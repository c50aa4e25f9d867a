"""A store that lives in this process."""

from collections import deque
from collections.abc import Sequence
from typing import Literal

from ctronline.surface import IncidentReport, StateCodec, States, StoredState
from ctrstream.pipeline import Batch
from ctrstream.stores.fleet_view import RECENTLY_ENDED, Census
from ctrstream.wire.update import Feed, Subject, Update


class MemoryStore:
    """Also a `FleetView`, which other threads may read while one writes."""

    def __init__(self, codec: StateCodec) -> None:
        self._codec = codec
        self._states: dict[str, StoredState] = {}
        self._feed: dict[str, Feed] = {}
        self._silent: set[str] = set()
        self._open: dict[Subject, IncidentReport] = {}
        self._ended: deque[IncidentReport] = deque(maxlen=RECENTLY_ENDED)

    def load(self, batch: Batch) -> States:
        ad_ids = batch.ad_ids.to_list()
        return self._codec.decode(ad_ids, [self._states.get(ad_id) for ad_id in ad_ids])

    def save(self, batch: Batch, update: Update) -> None:
        ad_ids = batch.ad_ids.to_list()
        self._states |= {ad_ids[ad]: state for ad, state in update.stored.items()}
        if batch.silent:
            self._silent.update(ad_ids)
        else:
            self._silent.difference_update(ad_ids[ad] for ad in update.stored)
            if len(update.advance.outlooks):
                self._feed |= {ad_ids[ad]: feed for ad, feed in update.feed.items()}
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
        return [getattr(self._feed.get(ad_id), kind, None) for ad_id in ad_ids]

    def state(self, ad_id: str) -> StoredState | None:
        return self._states.get(ad_id)

    def open_incidents(self) -> list[IncidentReport]:
        return list(self._open.values())

    def ended_incidents(self) -> list[IncidentReport]:
        return list(self._ended)
