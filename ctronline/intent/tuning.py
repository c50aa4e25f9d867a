"""The default method's settings, chosen by cross-validation over the queries that it is trained on."""

import math
from typing import NamedTuple

import numpy as np

from ctronline.intent.base import logistic, logit
from ctronline.intent.features import KINDS, Text, text_of
from ctronline.intent.log import Counts, Floats
from ctronline.intent.regression import Lesson, Weights, blank_weights, learn, wording_scores
from ctronline.numerics.compiling import kernel

MOST_SLOTS = 1 << 23

_FOLDS = 5
_ORDERS = 4
_MOST_STEPS = 10
_LEAST_GAIN = 1.0  # In log likelihood: what one more parameter must earn, by Akaike's criterion.
_PRIOR_CLICKS = 2.0 ** np.arange(-7, 7.5, 0.5)
_LARGEST_SHARE = 0.01  # Of the searches, that one query counts for. In a small log, the top tenth count alike.


class Prior(NamedTuple):
    variances: tuple[float, ...]  # Of a weight, for each kind of feature.
    clicks: float  # The k of `regression`.


class Calibration(NamedTuple):
    intercept: float
    slope: float

    def rates(self, scores: Floats) -> Floats:
        return logistic(self.intercept + self.slope * scores)


def slots_for(queries: int) -> int:
    return min(1 << max((32 * queries).bit_length(), 16), MOST_SLOTS)


def levelled(counts: Counts) -> Counts:
    """With the largest queries scaled down, so that a few of them cannot set the rate of all others."""
    searches = counts.searches
    most, ordinary = searches.max(), np.quantile(searches[searches > 0], 0.9, method="lower")
    while (lower := max(_LARGEST_SHARE * np.minimum(searches, most).sum(), ordinary)) < 0.99 * most:
        most = lower
    scale = most / np.maximum(searches, most)
    return Counts(searches * scale, counts.clicks * scale)


def fit_weights(text: Text, counts: Counts, prior: Prior, offset: float) -> Weights:
    weights, nothing = blank_weights(slots_for(len(counts.searches)), prior.variances), np.zeros_like(counts.searches)
    learn(weights, Lesson(text, Counts(nothing, nothing), counts), offset, prior.clicks)
    return weights


def fit_averaged(keys: list[str], counts: Counts, prior: Prior, offset: float) -> Weights:
    """One pass depends a little on the order of the queries. The mean of several passes depends less."""
    random, total = np.random.default_rng(0), np.zeros((slots_for(len(keys)), 2), np.float32)
    for _ in range(_ORDERS):
        order = random.permutation(len(keys))
        total += fit_weights(text_of(list(map(keys.__getitem__, order.tolist()))), counts.take(order), prior, offset)
    total /= _ORDERS
    return total


def held_out_scores(text: Text, counts: Counts, prior: Prior, offset: float) -> Floats:
    """Each query's score by weights that never saw it. The queries must be in a random order."""
    scores = np.empty_like(counts.searches)
    for fold in range(_FOLDS):
        held = np.arange(len(scores)) % _FOLDS == fold
        weights = fit_weights(text, Counts(counts.searches * ~held, counts.clicks * ~held), prior, offset)
        scores[held] = wording_scores(weights, text, len(scores))[held]
    return scores


def choose_prior(text: Text, counts: Counts, offset: float) -> Prior:
    """Climbs towards likelier held-out queries: all the variances together, and then each kind's alone."""

    def climb(best: Prior, greatest: float, factors: Floats, least_gain: float) -> tuple[Prior, float]:
        for _ in range(_MOST_STEPS):
            variances = tuple((factors * best.variances).tolist())
            scores = held_out_scores(text, counts, Prior(variances, best.clicks), offset)
            clicks, likelihood = choose_prior_clicks(logistic(offset + scores), counts)
            if likelihood <= greatest + least_gain:
                break
            best, greatest = Prior(variances, clicks), likelihood
        return best, greatest

    clicks, _ = choose_prior_clicks(logistic(np.full_like(counts.searches, offset)), counts)
    best, greatest = climb(Prior((2.0**-7,) * len(KINDS), clicks), -math.inf, np.full(len(KINDS), 2.0), 0)
    for kind in KINDS:
        start = best
        for factor in (4.0, 0.25):
            if best is start:
                best, greatest = climb(best, greatest, np.where(np.equal(KINDS, kind), factor, 1), _LEAST_GAIN)
    return best


def choose_prior_clicks(rates: Floats, counts: Counts) -> tuple[float, float]:
    """The likeliest k, and its log likelihood. A weak pull towards 1 decides where no query is repeated."""
    fits = [_log_likelihood(rates, counts, k) - (math.log(k) / 2) ** 2 / 2 for k in _PRIOR_CLICKS.tolist()]
    return float(_PRIOR_CLICKS[np.argmax(fits)]), max(fits)


def calibrate(scores: Floats, counts: Counts) -> Calibration:
    """Fits held-out scores to searches. The slope shrinks by its own doubt, to 0 if the wording tells nothing."""
    counts, slope = levelled(counts), 1.0
    for _ in range(8):
        rates = _with_intercept(slope, scores, counts).rates(scores)
        information = counts.searches * rates * (1 - rates) + 1e-12
        centred = scores - np.average(scores, weights=information)
        gradients, curvature = (counts.clicks - counts.searches * rates) * centred, information @ centred**2 + 1e-12
        slope = float(np.clip(slope + np.clip(gradients.sum() / curvature, -0.25, 0.25), 0, 1))
    # A query's searches are not independent, so the variance is the sandwich estimate over queries.
    variance = max(gradients @ gradients / curvature**2, 1 / curvature)
    return _with_intercept(float(slope - variance / slope) if slope**2 > variance else 0.0, scores, counts)


def _with_intercept(slope: float, scores: Floats, counts: Counts) -> Calibration:
    """The one that gets the total of clicks right."""
    calibration = Calibration(float(logit(counts.rate)), slope)
    for _ in range(20):
        expected = Counts(counts.searches, counts.searches * calibration.rates(scores))
        if abs(error := float(logit(counts.rate) - logit(expected.rate))) < 1e-4:
            break
        calibration = Calibration(calibration.intercept + error, slope)
    return calibration


@kernel
def _log_likelihood(rates: Floats, counts: Counts, k: float) -> float:
    """Beta-binomial, up to a constant."""
    total = 0.0
    for query in range(len(rates)):
        p, searches, clicks = rates[query], counts.searches[query], counts.clicks[query]
        if searches == 1:
            total += math.log(p if clicks else 1 - p)
            continue
        misses = k * (1 - p) / p
        total += math.lgamma(misses + searches - clicks) - math.lgamma(misses)
        total += math.lgamma(k + misses) - math.lgamma(k + misses + searches)
        if clicks:
            total += math.lgamma(k + clicks) - math.lgamma(k)
    return total
