"""Ads' states side by side in arrays, as the kernels take them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec
import numpy as np

from ctronline.detection.ledger import Incident
from ctronline.detection.monitor import Monitors
from ctronline.engines.base import Clouds
from ctronline.events.records import Records
from ctronline.state.id_pages import IdPages
from ctronline.window.deduplication import SEEN


class Contributor(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    ad_id: str
    share: float  # Of the group's change. One that moved the other way makes the others add up to more than 1.


class Cause(msgspec.Struct, array_like=True):
    """Why a group's incident happened."""

    kind: Literal["rate", "mix"] | None = None  # None if the ads' counts of that time are gone, and for volume.
    rate_share: float | None = None
    contributors: list[Contributor] = []
    within: list[str] = []  # Other groups whose ads make up most of the change.
    is_one_ads: bool = False  # That ad has the incident itself.


class Extras(msgspec.Struct, omit_defaults=True):
    """The parts of an ad's state that most ads lack, or that have no fixed size."""

    labels: dict[str, str] = {}
    incidents: list[Incident] = []  # Those announced that later events could still change.
    history: str = ""  # Identifies the files that a backfill built the ad from.
    groups: list[tuple[int, tuple[str, ...]]] = []  # The ad's apart from `all`, each from some bucket on.
    # A group's own.
    causes: dict[tuple[int, int], Cause] = {}  # By incident's identity.
    volume: bytes = b""  # A VOLUME record, as it stood before the window.
    digest: int = 0  # Of all the counts that it has been given.


@dataclass
class States:
    ad_ids: Sequence[str]
    windows: Records  # WINDOW (ads,)
    counts: Records  # COUNTS (ads, capacity)
    clouds: Clouds
    monitors: Monitors
    seen: Records = field(default_factory=lambda: np.empty(0, SEEN))
    extras: defaultdict[int, Extras] = field(default_factory=lambda: defaultdict(Extras))
    id_pages: IdPages | None = None  # Where further SEEN records are.
    read_clouds: Callable[["States", list[int]], None] | None = None  # For ads whose window says `cloud_missing`.

    def __len__(self) -> int:
        return len(self.windows)

    def window_counts(self, ad: int) -> Records:
        return self.counts[ad, : self.windows["size"][ad]]

    def accepted_events(self, ad: int) -> int:
        return int(self.windows["absorbed_events"][ad]) + int(self.window_counts(ad)["events"].sum())
