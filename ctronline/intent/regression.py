"""Bayesian logistic regression, learned a query at a time.

Each slot's weight has a Gaussian belief, so a rare feature moves fast and a common one slowly. The weights give the
rate p that queries of this wording have on average. One query's own rate is Beta(k, k (1 - p) / p): the wording counts
as k clicks in k / p searches. So however often one query is searched, it can teach the weights only so much.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctronline.events.records import Records
from ctronline.intent.features import KINDS, Text, line_end, read_features, scratch, slots_of
from ctronline.intent.log import Counts, Floats
from ctronline.numerics.compiling import inline, kernel

Weights = NDArray[np.float32]  # (slots, 2)
MEAN, VARIANCE = 0, 1

_LARGEST_STEP = 16.0  # In log odds.
_BISECTIONS = 12


class Lesson(NamedTuple):
    """Queries' totals before and after the searches that are to be learned."""

    text: Text
    before: Counts
    after: Counts


def blank_weights(slots: int, variances: Sequence[float]) -> Weights:
    weights = np.zeros((slots, 2), np.float32)
    weights[:, VARIANCE] = variances[0]  # For the few slots of no kind.
    for kind in KINDS:
        weights[slots_of(kind), VARIANCE] = variances[kind]
    return weights


def wording_scores(weights: Weights, text: Text, queries: int) -> Floats:
    """What each query's wording adds to the log odds."""
    scores = np.empty(queries)
    _score(weights, text, scratch(), scores)
    return scores


def learn(weights: Weights, lesson: Lesson, offset: float, prior_clicks: float) -> Floats:
    """Updates the weights in place. Returns how far each query moved its own score."""
    steps = np.zeros(len(lesson.after.searches))
    _learn(weights, lesson, offset, prior_clicks, scratch(), steps)
    return steps


@kernel
def _score(weights: Weights, text: Text, features: Records, scores: Floats) -> None:
    end = -1
    for query in range(len(scores)):
        start, end = end + 1, line_end(text, end + 1)
        scores[query] = _belief(weights, features[: read_features(text, start, end, len(weights), features)])[0]


@kernel
def _learn(weights: Weights, lesson: Lesson, offset: float, k: float, room: Records, steps: Floats) -> None:
    end = -1
    for query in range(len(steps)):
        start, end = end + 1, line_end(lesson.text, end + 1)
        if start == end or lesson.after.searches[query] == 0:
            continue
        features = room[: read_features(lesson.text, start, end, len(weights), room)]
        mean, variance = _belief(weights, features)
        steps[query] = _step_to_mode(lesson, query, offset + mean, variance, k)
        p = probability_of(offset + mean + steps[query])
        information = p * (1 - p) * _gain_in_searches(lesson, query, p, k)
        pull, narrowing = steps[query] / variance, information / (1 + information * variance)
        for feature in features:
            weight, value = weights[feature["slot"]], feature["value"]
            weight[MEAN] += pull * value * weight[VARIANCE]
            weight[VARIANCE] *= 1 - narrowing * value * value * weight[VARIANCE]


@inline
def _belief(weights: Weights, features: Records) -> tuple[float, float]:
    mean = variance = 0.0
    for feature in features:
        slot, value = feature["slot"], feature["value"]
        mean += weights[slot, MEAN] * value
        variance += weights[slot, VARIANCE] * value * value
    return mean, variance


@inline
def _step_to_mode(lesson: Lesson, query: int, log_odds: float, variance: float, k: float) -> float:
    """Solves step = variance x gradient(log_odds + step), which lies between no step and the explicit one."""
    near, far = 0.0, variance * _gradient(lesson, query, probability_of(log_odds), k)
    far = min(max(far, -_LARGEST_STEP), _LARGEST_STEP)
    for _ in range(_BISECTIONS):
        middle = (near + far) / 2
        if (variance * _gradient(lesson, query, probability_of(log_odds + middle), k) - middle) * far > 0:
            near = middle
        else:
            far = middle
    return (near + far) / 2


@inline
def _gradient(lesson: Lesson, query: int, p: float, k: float) -> float:
    """Of the added searches' quasi-likelihood, given the query's earlier ones."""
    return _surplus(lesson.after, query, p, k) - _surplus(lesson.before, query, p, k)


@inline
def _surplus(counts: Counts, query: int, p: float, k: float) -> float:
    searches = counts.searches[query]
    return float((counts.clicks[query] - searches * p) * _worth(searches, p, k))


@inline
def _gain_in_searches(lesson: Lesson, query: int, p: float, k: float) -> float:
    before, after = lesson.before.searches[query], lesson.after.searches[query]
    return float(after * _worth(after, p, k) - before * _worth(before, p, k))


@inline
def _worth(searches: float, p: float, k: float) -> float:
    """What each search of one query tells of its wording, where a search of a new query tells 1."""
    return (k + p) / (k + searches * p)


@inline
def probability_of(log_odds: float) -> float:
    return 1 / (1 + math.exp(-min(max(log_odds, -30.0), 30.0)))
