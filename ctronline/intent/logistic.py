"""The default method: a rate from a query's wording, which its own history then corrects."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from ctronline.intent import regression, tuning
from ctronline.intent.base import IntentModel, logit
from ctronline.intent.features import KINDS, as_text, text_of
from ctronline.intent.log import UNSEEN, Counts, Floats, Log, Rows, with_room
from ctronline.intent.terms import keys_of
from ctronline.intent.thresholds import Tradeoff, safe_threshold, tradeoff
from ctronline.numerics.compiling import inline, kernel

_TUNING_QUERIES = 100_000  # A prior does not depend on how much data there is, so a sample will do.

_Moderate = Annotated[float, Meta(ge=-1e3, le=1e3)]
_Positive = Annotated[float, Meta(ge=1e-12, le=1e12)]


class Fit(msgspec.Struct, frozen=True):
    """What `refit` chose, and the totals that it chose them from."""

    offset: _Moderate
    variances: Annotated[tuple[_Positive, ...], Meta(min_length=len(KINDS), max_length=len(KINDS))]
    prior_clicks: _Positive
    intercept: _Moderate
    slope: _Moderate
    threshold: Annotated[float, Meta(ge=0, le=1)]
    validation: Tradeoff  # At that threshold, on held-out queries.
    searches: float
    clicks: float


class LogisticModel(IntentModel):
    method = "logistic"

    def adopt(self, fit: Fit, weights: regression.Weights, echoes: Floats) -> None:
        """A query's echo is the part of its score that it taught the weights itself. Its history has that already."""
        self.fit, self.weights, self.echoes, self.default_threshold = fit, weights, echoes, fit.threshold
        self._totals = np.sum(self.log.counts.capped(), axis=1)

    def refit(self) -> None:
        order = self.log.shuffled()
        keys, counts = self.log.keys_at(order), self.log.counts.take(order).capped()
        text, offset = text_of(keys), float(logit(tuning.levelled(counts).rate))
        prior = tuning.choose_prior(text_of(keys[:_TUNING_QUERIES]), counts.take(slice(_TUNING_QUERIES)), offset)
        held_out = tuning.held_out_scores(text, counts, prior, offset)
        weights, echoes = tuning.fit_averaged(keys, counts, prior, offset), np.empty(len(keys))
        echoes[order] = regression.wording_scores(weights, text, len(keys)) - held_out

        calibration = tuning.calibrate(held_out, counts)
        rates = calibration.rates(held_out)
        k, _ = tuning.choose_prior_clicks(rates, counts)
        threshold = _threshold(rates, counts, k) if counts.has_both_classes else 0.0
        validation, totals = tradeoff(rates, counts, threshold), np.sum(counts, axis=1).tolist()
        self.adopt(Fit(offset, prior.variances, k, *calibration, threshold, validation, *totals), weights, echoes)

    def probabilities_of(self, lines: str) -> Floats:
        rows = self.log.find(keys_of(lines))
        scores, fit = regression.wording_scores(self.weights, as_text(lines), len(rows)), self.fit
        _to_probabilities(scores, rows, self.log.table, self.echoes, (fit.intercept, fit.slope, fit.prior_clicks))
        return scores

    def _update(self, added: Log) -> None:
        """Refits whenever the searches or the clicks have doubled, which costs a constant for each on average."""
        order = added.shuffled()
        keys, nothing = added.keys_at(order), np.zeros(len(added))
        rows = self.log.add(keys, Counts(nothing, nothing))
        before = self.log.counts.take(rows).capped()
        self.log.add(keys, added.counts.take(order))
        after = self.log.counts.take(rows).capped()
        self._totals += np.sum(after, axis=1) - np.sum(before, axis=1)
        if (self._totals > 2 * np.array([self.fit.searches, self.fit.clicks])).any():
            self.refit()
            return
        lesson, self.echoes = regression.Lesson(text_of(keys), before, after), with_room(self.echoes, len(self.log))
        self.echoes[rows] += regression.learn(self.weights, lesson, self.fit.offset, self.fit.prior_clicks)


def _threshold(rates: Floats, counts: Counts, k: float) -> float:
    """Safe for new queries, and for more of the same traffic: there, each click is judged by the other searches."""
    others = Counts(np.maximum(counts.searches - 1, 0), np.maximum(counts.clicks - 1, 0))
    repeated = _with_history.py_func(rates, others.searches, others.clicks, k)  # type: ignore[attr-defined]
    return min(safe_threshold(rates, counts.clicks), safe_threshold(repeated, counts.clicks))


@kernel
def _to_probabilities(
    scores: Floats, rows: Rows, table: Floats, echoes: Floats, fit: tuple[float, float, float]
) -> None:
    intercept, slope, k = fit
    for query, row in enumerate(rows):
        if row == UNSEEN:
            scores[query] = regression.probability_of(intercept + slope * scores[query])
        else:
            rate = regression.probability_of(intercept + slope * (scores[query] - echoes[row]))
            scores[query] = _with_history(rate, table[0, row], min(table[0, row], table[1, row]), k)


@inline
def _with_history(rate: float, searches: float, clicks: float, k: float) -> float:
    return (k + clicks) / (k / rate + searches)
