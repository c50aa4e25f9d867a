"""An estimate's fields. Engines' columns, frames, the tracker and the topic's schema all derive from `Estimate`."""

from datetime import date, datetime
from typing import NamedTuple


class Estimate(NamedTuple):
    """One bucket's row. docs/messages.md describes the fields."""

    bucket: date | datetime
    impressions: int
    clicks: int
    complete: bool
    ctr: float
    ctr_low: float
    ctr_high: float
    trend_ctr: float
    expected_ctr: float
    expected_low: float
    expected_high: float
    next_ctr: float
    next_low: float
    next_high: float
    drop_probability: float
    smoothed_ctr: float | None
    smoothed_low: float | None
    smoothed_high: float | None
    revision: int


# The fields that an engine works out. The others are those of a STEP.
RATES = tuple(name for name, kind in Estimate.__annotations__.items() if kind in (float, float | None))
# Columns of `RATES`. Each estimate that has limits is followed by its low and its high one.
CTR, TREND, EXPECTED, NEXT, DROP, SMOOTHED = (
    RATES.index(name) for name in ("ctr", "trend_ctr", "expected_ctr", "next_ctr", "drop_probability", "smoothed_ctr")
)
