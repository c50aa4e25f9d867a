"""How good a forecast of clicks was."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def deviance(impressions: NDArray[Any], clicks: NDArray[Any], rate: NDArray[Any]) -> NDArray[np.float64]:
    """Twice the log likelihood that the rate loses against clicks / impressions."""
    rate = np.clip(rate.astype(np.float64), 1e-9, 1 - 1e-9)
    sides = ((clicks, impressions * rate), (impressions - clicks, impressions * (1 - rate)))
    return np.asarray(2 * sum(got * np.log(np.maximum(got, 1e-9) / np.maximum(due, 1e-30)) for got, due in sides))


def interval_score(clicks: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> NDArray[np.float64]:
    """A 95% band's width in clicks, and a penalty for any miss."""
    return np.asarray(high - low + 2 / 0.05 * (np.maximum(low - clicks, 0) + np.maximum(clicks - high, 0)))
