"""Reading a fleet without changing it, wherever it is stored."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ctronline.surface import DelayStatus, IncidentReport, StoredState
from ctrstream.wire.candidates import Groups, betas_of, groups_to_read
from ctrstream.wire.outlook import Beta, FeedKind

RECENTLY_ENDED = 50  # Incidents kept for each group of ads.


class Census(NamedTuple):
    ads: int
    active: int  # Not silent.
    open_incidents: int


class FleetView(Protocol):
    def census(self) -> Census: ...

    def ad_ids(self) -> list[str]:
        """All of them, in no order."""

    def feed(self, kind: FeedKind, ad_ids: Sequence[str]) -> list[bytes | None]:
        """See `update.Feed`. None for an ad without a complete bucket."""

    def state(self, ad_id: str) -> StoredState | None: ...

    def windows(self, ad_ids: Sequence[str]) -> list[bytes]:
        """Empty for an unknown ad."""

    def active_ids(self) -> list[str]: ...

    def silent_ids(self) -> list[str]: ...

    def ages(self) -> tuple[float | None, float | None]:
        """Of a view of the groups: seconds since events last came, and since partition 0 was read to its end."""

    def delay_status(self) -> DelayStatus:
        """Of a view of the groups."""

    def open_incidents(self) -> list[IncidentReport]:
        """With their newest figures, in no order."""

    def ended_incidents(self) -> list[IncidentReport]:
        """The most recent ones, in no order."""


def read_betas(ads: FleetView, groups: FleetView, ad_ids: Sequence[str], at: int, of_ads: Groups) -> list[Beta]:
    names = groups_to_read(of_ads)
    return betas_of(
        ad_ids, ads.feed("beta", ad_ids), at, of_ads, dict(zip(names, groups.feed("beta", names), strict=True))
    )
