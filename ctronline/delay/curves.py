"""The share of clicks that is in by each age, from some lanes together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctronline.delay.lanes import SLICES
from ctronline.events.records import Records

ALL_IN = 0.98
_LEAST_AGES = 10  # Slices, before a lack of late clicks means anything.
_SLOWEST_DECAY = 0.85


class Curve(NamedTuple):
    shares: NDArray[np.float64]  # (SLICES + 1,): that which came before each age. The first came with the impressions.
    clicks: float  # That it rests on.
    is_known: bool  # Clicks have been seen to stop coming.
    is_sure: bool  # And that is more than a first impression.
    reached: float = 1.0  # Until it is known, a guess at the share of all clicks that comes at the ages seen so far.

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
    if has_ended or lived >= SLICES // 2:
        return Curve(shares, seen, True, True)
    return Curve(shares, seen, False, True, 1 / (1 + _yet_to_come(shares, lived)))


def _yet_to_come(shares: NDArray[np.float64], lived: int) -> float:
    """If clicks go on thinning out as they have. In doubt it is too little: a feed that is too high costs more."""
    ages = np.flatnonzero(np.diff(shares[: lived + 2])) + 1
    if not len(ages):
        return 0.0
    guesses = []
    for span in (lived / 2, lived / 4):
        ends = lived + 1 - span * np.arange(2, -1, -1)
        earlier, later = np.diff(np.interp(ends, ages, shares[ages]))
        if later < _SLOWEST_DECAY * earlier:
            guesses.append(later**2 / (earlier - later))
    return float(min(guesses, default=0.0))
