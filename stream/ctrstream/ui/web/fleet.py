"""Questions about a fleet."""

from collections.abc import Sequence
from random import betavariate
from typing import Any, Literal

from ctronline.surface import ALL, WATCHED, Estimator, labels_in
from ctrstream.stores.fleet_view import FleetView, read_betas
from ctrstream.ui.web.answers import Ad, AdPage, Clicks, Ctr, Distribution, Group, GroupPage, IncidentPage, Summary
from ctrstream.ui.web.catalogue import Catalogue, worst_first
from ctrstream.wire.candidates import Groups
from ctrstream.wire.outlook import look_up

Scope = Literal["ads", "groups", "all"]


class FleetReader:
    def __init__(
        self,
        ads: FleetView,
        groups: FleetView,
        estimator: Estimator,
        source: Literal["workers", "demo", "nothing"] = "workers",
        cache_seconds: float = 2.0,
    ) -> None:
        self._ads, self._groups = (
            Catalogue(ads, estimator, cache_seconds),
            Catalogue(groups, estimator.for_groups, cache_seconds),
        )
        self._source = source

    def summary(self) -> Summary:
        census, incidents, estimator = self._ads.view.census(), self._ads.open(), self._ads.estimator
        groups, (data_age, reading_age) = self._groups.names()["name"], self._groups.view.ages()
        return Summary(
            source=self._source,
            interval=str(estimator.interval),
            engine=estimator.engine.name,
            timezone=estimator.calendars.all[0].timezone,
            ads=census.ads,
            active=census.active,
            open_incidents=len(incidents),
            clicks_lost=sum(max(each.clicks_lost, 0) for each in incidents.values()),
            groups=len(groups),
            open_group_incidents=len(self._groups.open()),
            group_by=groups.str.extract("^([^=]+)=").drop_nulls().unique().sort().to_list(),
            data_age=data_age,
            reading_age=reading_age,
            clicks=Clicks(*self._groups.view.delay_status()),
        )

    def search(
        self, text: str, offset: int, limit: int, labels: Sequence[str] = (), silent: bool | None = None
    ) -> AdPage:
        found = self._ads.search(text, labels, silent)
        return AdPage(len(found), list(filter(None, self.ads(found.slice(offset, limit).to_list()))))

    def ads(self, ad_ids: Sequence[str]) -> list[Ad | None]:
        """None for an unknown ad."""
        ads, windows = self._ads, self._ads.view.windows(ad_ids)
        found = zip(ad_ids, ads.rows(ad_ids), ads.first_incidents(ad_ids), labels_in(windows), strict=True)
        return [
            Ad(*each, each[0] in ads.silent()) if window else None for each, window in zip(found, windows, strict=True)
        ]

    def groups(self, text: str, label: str, offset: int, limit: int) -> GroupPage:
        """`all` first, then those with an incident, and then by name."""
        groups, found = self._groups, self._groups.search(text)
        found = found.filter(found.str.starts_with(f"{label}=")) if label else found
        troubled = [subject.series for subject in groups.open()]
        names = found.gather(
            (2 * (found != ALL).cast(int) - found.is_in(troubled).cast(int)).rank("ordinal").arg_sort()
        )
        page = names.slice(offset, limit).to_list()
        described = zip(page, groups.rows(page), groups.first_incidents(page), strict=True)
        return GroupPage(len(names), [Group(*each, each[0] in groups.silent()) for each in described])

    def ctrs(self, ad_ids: Sequence[str], at: int) -> list[Ctr | None]:
        """`at` is in epoch seconds."""
        return [
            Ctr(ad_id, *look_up(outlook, at)) if outlook else None
            for ad_id, outlook in zip(ad_ids, self._ads.view.feed("outlook", ad_ids), strict=True)
        ]

    def distributions(self, ad_ids: Sequence[str], at: int, groups: Groups) -> list[Distribution]:
        betas = read_betas(self._ads.view, self._groups.view, ad_ids, at, groups)
        return [Distribution(ad_id, *each, betavariate(*each)) for ad_id, each in zip(ad_ids, betas, strict=True)]

    def window(self, ad_id: str, horizon: int | None) -> Any:
        return self._ads.window(ad_id, horizon, self._groups.incidents_of(WATCHED + ad_id))

    def group_window(self, name: str, horizon: int | None) -> Any:
        return None if name.startswith(WATCHED) else self._groups.window(name, horizon)

    def incidents(
        self, status: Literal["open", "ended"], offset: int, limit: int, scope: Scope = "ads"
    ) -> IncidentPage:
        """Open ones by clicks lost, with groups first and spikes last. Ended ones newest first."""
        everyone = [
            each
            for kind in (self._groups, self._ads)
            for each in (kind.open().values() if status == "open" else kind.ended())
        ]
        incidents = [each for each in everyone if scope == "all" or (each.group is None) == (scope == "ads")]
        if status == "open":
            incidents.sort(key=worst_first)
        else:
            incidents.sort(key=lambda each: (each.bucket, each.clicks_lost, each.series), reverse=True)
        return IncidentPage(len(incidents), incidents[offset : offset + limit])
