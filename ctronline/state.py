"""Ads' states side by side in arrays, as the kernels take them."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ctronline.events import Records
from ctronline.notes import Notes
from ctronline.numerics.lanes import Floats
from ctronline.repeats import SEEN


@dataclass
class States:
    windows: Records  # WINDOW (ads,)
    counts: Records  # COUNTS (ads, capacity)
    clouds: Floats  # (ads, engine.cloud_size)
    monitors: Records  # MONITOR (ads,)
    seen: Records = field(default_factory=lambda: np.empty(0, SEEN))
    notes: defaultdict[int, Notes] = field(default_factory=lambda: defaultdict(Notes))

    def __len__(self) -> int:
        return len(self.windows)

    def window_counts(self, ad: int) -> Records:
        return self.counts[ad, : self.windows["size"][ad]]

    def accepted_events(self, ad: int) -> int:
        return int(self.windows["absorbed_events"][ad]) + int(self.window_counts(ad)["events"].sum())
