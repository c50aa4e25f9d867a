"""The share of clicks that is in by each age, from some lanes together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctronline.delay.lanes import SLICES
from ctronline.events.records import Records

ALL_IN = 0.98
_LEAST_AGES = 10  # Slices, before a lack of late clicks means anything.


class Curve(NamedTuple):
    shares: NDArray[np.float64]  # (SLICES + 1,): that which came before each age. The first came with the impressions.
    clicks: float  # That it rests on.
    is_known: bool  # Clicks have been seen to stop coming.
    is_sure: bool  # And that is more than a first impression.

    @property
    def is_prompt(self) -> bool:
        return self.is_known and self.shares[2] >= ALL_IN

    def age_of(self, share: float) -> int:
        """In slices."""
        return max(int(np.searchsorted(self.shares, share)) - 1, 0)


def curve_of(lanes: Records) -> Curve:
    clicks, exposure = (lanes[name].sum(axis=0, dtype=np.float64) for name in ("clicks", "exposure"))
    for lane in lanes:  # The slice that has not ended.
        ages = np.arange(min(int(lane["clock"] - lane["start"]) + 1, SLICES))
        exposure[ages] += lane["impressions"][(lane["clock"] - ages) % SLICES]
    together, beyond, lived = float(lanes["together"].sum()), float(lanes["beyond"].sum()), int(lanes["lived"].max())
    impressions, seen = max(float((lanes["whole"] + lanes["split"]).sum()), 1.0), together + clicks.sum()
    rates = np.append(together / impressions, np.divide(clicks, exposure, out=np.zeros(SLICES), where=exposure > 0))
    if not rates.any():
        return Curve(np.zeros(SLICES + 1), 0.0, False, False)
    shares = np.cumsum(rates) / rates.sum()
    if clicks[2:].sum() + beyond <= (1 - ALL_IN) * seen and (clicks[1] <= 0.5 * seen or lived >= _LEAST_AGES):
        return Curve(shares, seen, True, lived >= _LEAST_AGES)
    has_ended = lived >= _LEAST_AGES and shares[3 * lived // 4 + 1] >= ALL_IN and beyond <= (1 - ALL_IN) * seen
    return Curve(shares, seen, has_ended or lived >= SLICES // 2, True)
