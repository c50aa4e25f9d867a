"""What the feed says of an ad: its mean click probability in each bucket ahead, and a Beta distribution around it.

The filter knows nothing of other ads. So until an ad has had some clicks, the feed starts from what its groups get.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ctronline.engines.estimate import CTR, NEXT
from ctronline.estimator import Advance
from ctronline.events.records import Records
from ctronline.groups.membership import current_names
from ctronline.numerics.lanes import Floats
from ctronline.numerics.limits import Z95
from ctronline.priors import PRIOR_CLICKS
from ctronline.state.states import States

_FEW_CLICKS, YOUNG_CLICKS = 5.0, 30.0  # Between these, the filter takes over from the counts.
_COUNTS_DRIFT = 0.1  # The variance of the logit that fading counts do not show.
_NOISE_SHARE = 0.5  # Of what the next bucket adds to the variance, the part that belongs to the underlying CTR.
_UNCLICKABLE = 0.1  # The share of ads whose clicks are not counted at all, as with pixels and some video.
_NARROWING = 0.7  # The filter's limits allow for rare jumps. A Beta as wide as those explores too much.
_DAILY_DRIFT = 0.004

# The present CTR of the narrowest of each ad's groups that has one, or NaN.
Priors = Callable[[Sequence[tuple[str, ...]]], Sequence[float]]


class Served(NamedTuple):
    rows: Records  # Of the advance, from which these start.
    means: Floats  # (rows, buckets)
    variances: Floats  # Of the logit.


def serve(states: States, advance: Advance, per_day: int, priors: Priors | None) -> Served:
    rows = np.flatnonzero(advance.steps["feeds"])
    ads, rates = advance.steps["ad"][rows], advance.rates[rows]
    means, windows = advance.outlooks[ads], states.windows
    now, following = (_logit_variance(rates[:, column + 1], rates[:, column + 2]) for column in (CTR, NEXT))
    ahead = np.arange(means.shape[1], dtype=np.float32)
    variances = (
        now[:, None]
        + _NOISE_SHARE * np.maximum(following - now, 0)[:, None] * (ahead > 0)
        + _DAILY_DRIFT / per_day * ahead
    )
    variances *= _NARROWING
    young = np.flatnonzero(windows["lifetime_clicks"][ads] < YOUNG_CLICKS)
    if priors and len(young):
        usual = np.array(priors([current_names(states, ad) for ad in ads[young].tolist()]))
        young, usual = young[usual > 0], usual[usual > 0]
        own = windows[ads[young]]
        clicks = own["recent_clicks"] + PRIOR_CLICKS
        counted = np.minimum(clicks / (own["recent_impressions"] + PRIOR_CLICKS / usual), 1)
        counted *= np.where(own["lifetime_clicks"] > 0, 1, _chance_of_clickable(own["recent_impressions"] * usual))
        trust = ((own["lifetime_clicks"] - _FEW_CLICKS) / (YOUNG_CLICKS - _FEW_CLICKS)).clip(0, 1)[:, None]
        means[young] = trust * means[young] + (1 - trust) * counted[:, None]
        variances[young] = trust * variances[young] + (1 - trust) * (1 / clicks + _COUNTS_DRIFT)[:, None]
    return Served(rows, means, variances)


def beta_parameters(means: Floats, variances: Floats) -> Floats:
    """(..., 2), with that mean, and about that variance of the logit."""
    means = means.clip(1e-9, 1 - 1e-6)
    alphas = 1 / (variances.clip(1e-9, 1 / PRIOR_CLICKS) * (1 - means))
    return np.stack([alphas, alphas * (1 - means) / means], axis=-1).astype(np.float32)


def _chance_of_clickable(due: Floats) -> Floats:
    """For an ad that has had no click, where an average one would have had so many."""
    unlucky = (1 - _UNCLICKABLE) * (PRIOR_CLICKS / (PRIOR_CLICKS + due)) ** PRIOR_CLICKS
    return np.asarray(unlucky / (unlucky + _UNCLICKABLE), np.float32)


def _logit_variance(low: Floats, high: Floats) -> Floats:
    low, high = low.clip(1e-12, 1 - 1e-6), high.clip(1e-12, 1 - 1e-6)
    return np.square(np.log(high * (1 - low) / (low * (1 - high))) / (2 * Z95), dtype=np.float32)
