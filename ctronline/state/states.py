"""Ads' states side by side in arrays, as the kernels take them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
import numpy as np

from ctronline.detection.ledger import Incident
from ctronline.detection.monitor import Monitors
from ctronline.engines.base import Clouds
from ctronline.events.records import Records
from ctronline.state.id_pages import IdPages
from ctronline.window.deduplication import SEEN


class Extras(msgspec.Struct, omit_defaults=True):
    """The parts of an ad's state that most ads lack, or that have no fixed size."""

    labels: dict[str, str] = {}
    incidents: list[Incident] = []  # Those announced that later events could still change.
    history: str = ""  # Identifies the files that a backfill built the ad from.


@dataclass
class States:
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
