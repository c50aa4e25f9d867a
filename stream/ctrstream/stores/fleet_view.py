"""Reading a fleet without changing it, wherever it is stored."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from ctronline.surface import IncidentReport, StoredState

RECENTLY_ENDED = 50  # Incidents kept for each group of ads.


class Census(NamedTuple):
    ads: int
    active: int  # Not silent.
    open_incidents: int


class FleetView(Protocol):
    def census(self) -> Census: ...

    def ad_ids(self) -> list[str]:
        """All of them, in no order."""

    def feed(self, kind: Literal["row", "outlook"], ad_ids: Sequence[str]) -> list[bytes | None]:
        """See `update.Feed`. None for an ad without a complete bucket."""

    def state(self, ad_id: str) -> StoredState | None: ...

    def windows(self, ad_ids: Sequence[str]) -> list[bytes]:
        """Empty for an unknown ad."""

    def active_ids(self) -> list[str]: ...

    def silent_ids(self) -> list[str]: ...

    def open_incidents(self) -> list[IncidentReport]:
        """With their newest figures, in no order."""

    def ended_incidents(self) -> list[IncidentReport]:
        """The most recent ones, in no order."""
