"""Stores that live in this process."""

from collections import deque
from collections.abc import Sequence
from typing import Literal

from ctronline.codec import StateCodec, StoredState
from ctronline.drops.reports import IncidentReport
from ctronline.state import States
from ctrstream.pipeline import Batch
from ctrstream.stores.fleet_view import RECENTLY_ENDED, Census
from ctrstream.update import Feed, Update


class NoStore:
    """For batches that hold their ads' whole histories, so that memory does not grow with the fleet."""

    def __init__(self, codec: StateCodec) -> None:
        self._codec = codec

    def load(self, batch: Batch) -> States:
        return self._codec.new(batch.ad_ids.to_list())

    def save(self, batch: Batch, update: Update) -> None:
        pass


class MemoryStore:
    """Also a `FleetView`, which other threads may read while one writes."""

    def __init__(self, codec: StateCodec) -> None:
        self._codec = codec
        self._states: dict[str, StoredState] = {}
        self._feed: dict[str, Feed] = {}
        self._silent: set[str] = set()
        self._open: dict[str, IncidentReport] = {}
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
        for ad, incident in update.open_incidents.items():
            if incident:
                self._open[ad_ids[ad]] = incident.report
            else:
                self._open.pop(ad_ids[ad], None)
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
