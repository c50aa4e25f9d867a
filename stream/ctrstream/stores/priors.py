"""What groups are getting now, for the feed of their young ads."""

import time
from collections.abc import Sequence

from ctronline.surface import ALL, WATCHED, Advance
from ctrstream.stores.fleet_view import FleetView
from ctrstream.wire.outlook import combined, group_ctr

_FRESH_SECONDS = 5.0
_FEWEST_CLICKS = 20


class GroupPriors:
    """Call it as `Priors`. Until there are groups, the ads that it has been shown stand for the fleet."""

    def __init__(self, groups: FleetView, seconds: float = _FRESH_SECONDS) -> None:
        self._groups, self._seconds, self._known, self._expires = groups, seconds, dict[str, float](), 0.0
        self._impressions = self._clicks = 0

    def see(self, advance: Advance) -> None:
        steps = advance.steps.compress(advance.steps["feeds"])
        self._impressions += int(steps["impressions"].sum())
        self._clicks += int(steps["clicks"].sum())

    def __call__(self, groups: Sequence[tuple[str, ...]]) -> list[float]:
        if time.monotonic() >= self._expires:
            self._known, self._expires = {}, time.monotonic() + self._seconds
        distinct = set(groups)
        if wanted := list(
            {name for names in distinct for name in names if not name.startswith(WATCHED)} - self._known.keys()
        ):
            self._known.update(zip(wanted, map(group_ctr, self._groups.feed("beta", wanted)), strict=True))
        fleet = self._known[ALL] or (
            self._clicks / max(self._impressions, 1) if self._clicks >= _FEWEST_CLICKS else 0.0
        )
        found = {names: combined([self._known.get(name, 0.0) for name in names[1:]]) or fleet for names in distinct}
        return list(map(found.__getitem__, groups))
