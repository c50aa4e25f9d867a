"""What hiding ads below a threshold saves and loses."""

from typing import NamedTuple

import numpy as np

from ctronline.intent.log import Counts, Floats

MOST_CLICKS_LOST = 0.01


class Tradeoff(NamedTuple):
    impressions_saved: float
    clicks_lost: float


def tradeoff(probabilities: Floats, counts: Counts, threshold: float | Floats) -> Tradeoff:
    hidden = probabilities < threshold
    return Tradeoff(*(float(values[hidden].sum() / max(values.sum(), 1)) for values in counts))


def safe_threshold(probabilities: Floats, clicks: Floats) -> float:
    """The highest at which the clicks lost, with one more clicked query and a standard error, stay within the limit.

    The probabilities must be held out. With too few clicks to tell, it is 0.
    """
    probabilities, clicks = probabilities[clicks > 0], clicks[clicks > 0]
    if not len(clicks):
        return 0.0
    order = np.argsort(probabilities)
    lost, squares = (np.cumsum(values) - values + values.mean() for values in (clicks[order], clicks[order] ** 2))
    allowed = probabilities[order][lost + np.sqrt(squares) <= MOST_CLICKS_LOST * clicks.sum()]
    return float(allowed[-1] * (1 - 1e-9)) if len(allowed) else 0.0  # Rounding must not hide the queries that tie.
