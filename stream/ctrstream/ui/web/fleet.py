"""Questions about a fleet. What grows with its size is cached; rows are read only for the ads asked about."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import polars as pl

from ctronline.surface import Estimator, IncidentReport
from ctrstream.stores.fleet_view import FleetView
from ctrstream.ui.web.answers import Ad, AdPage, Ctr, IncidentPage, Summary, Window
from ctrstream.ui.web.caching import Cached
from ctrstream.ui.web.window import read_window
from ctrstream.wire.messages import Row
from ctrstream.wire.outlook import look_up
from ctrstream.wire.update import Subject, subjects_of

_decode_row = msgspec.json.Decoder(Row).decode


class FleetReader:
    def __init__(
        self,
        view: FleetView,
        estimator: Estimator,
        source: Literal["workers", "demo", "nothing"] = "workers",
        cache_seconds: float = 2.0,
    ) -> None:
        self._view, self._estimator, self._source = view, estimator, source
        self._ids = Cached(self._read_ids, cache_seconds, longest=15 * cache_seconds)
        self._open = Cached(self._read_open, cache_seconds, longest=5 * cache_seconds)
        self._ended = Cached(self._read_ended, cache_seconds)

    def summary(self) -> Summary:
        census, incidents, estimator = self._view.census(), self._open(), self._estimator
        return Summary(
            source=self._source,
            interval=str(estimator.interval),
            engine=estimator.engine.name,
            timezone=estimator.calendars.all[0].timezone,
            ads=census.ads,
            active=census.active,
            open_incidents=len(incidents),
            clicks_lost=sum(max(each.clicks_lost, 0) for each in incidents.values()),
        )

    def search(self, text: str, offset: int, limit: int) -> AdPage:
        """Ads whose id contains `text` in any case, by id, after any whose id is just that."""
        found = self._ids()
        if text:
            wanted, lowered = pl.lit(text).str.to_lowercase(), pl.col("lowered")
            found = found.filter(lowered.str.contains(wanted, literal=True))
            found = found.sort(lowered != wanted, maintain_order=True)
        return AdPage(found.height, self._describe(found["ad_id"].slice(offset, limit).to_list()))

    def ads(self, ad_ids: Sequence[str]) -> list[Ad | None]:
        """None for an unknown ad. One without a complete bucket has no row, and is known only by its id."""
        ads = self._describe(ad_ids)
        known = set[str]()
        if rowless := [ad.ad_id for ad in ads if ad.row is None]:
            known.update(self._ids().filter(pl.col("ad_id").is_in(rowless))["ad_id"])
        return [ad if ad.row or ad.ad_id in known else None for ad in ads]

    def ctrs(self, ad_ids: Sequence[str], at: int) -> list[Ctr | None]:
        """`at` is in epoch seconds."""
        return [
            Ctr(ad_id, *look_up(outlook, at)) if outlook else None
            for ad_id, outlook in zip(ad_ids, self._view.feed("outlook", ad_ids), strict=True)
        ]

    def window(self, ad_id: str, horizon: int | None) -> Window | None:
        stored = self._view.state(ad_id)
        return stored and read_window(self._estimator, ad_id, stored, horizon, self._rows([ad_id])[0])

    def incidents(self, status: Literal["open", "ended"], offset: int, limit: int) -> IncidentPage:
        """Open drops by clicks lost, then spikes by clicks gained; ended ones newest first."""
        incidents = list(self._open().values()) if status == "open" else self._ended()
        return IncidentPage(len(incidents), incidents[offset : offset + limit])

    def _rows(self, ad_ids: Sequence[str]) -> list[Row | None]:
        return [_decode_row(row) if row else None for row in self._view.feed("row", ad_ids)]

    def _describe(self, ad_ids: Sequence[str]) -> list[Ad]:
        incidents = self._open()
        firsts = (next(filter(None, map(incidents.get, subjects_of([ad_id]))), None) for ad_id in ad_ids)
        return list(map(Ad, ad_ids, self._rows(ad_ids), firsts))

    def _read_ids(self) -> pl.DataFrame:
        ids = pl.Series(self._view.ad_ids(), dtype=pl.String).sort()
        return pl.DataFrame({"ad_id": ids, "lowered": ids.str.to_lowercase()})

    def _read_open(self) -> dict[Subject, IncidentReport]:
        worst_first = sorted(
            self._view.open_incidents(), key=lambda each: (each.signal, -abs(each.clicks_lost), each.ad_id)
        )
        return {Subject.of(each): each for each in worst_first}

    def _read_ended(self) -> list[IncidentReport]:
        """Late data can end an incident twice, or open it again. Its highest revision counts."""
        reports = sorted([*self._view.ended_incidents(), *self._open().values()], key=lambda each: each.revision)
        ended = (each for each in {each.incident_id: each for each in reports}.values() if each.status != "open")
        return sorted(ended, key=lambda each: (each.bucket, each.clicks_lost, each.ad_id), reverse=True)
