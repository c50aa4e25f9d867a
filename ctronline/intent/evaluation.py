"""The methods side by side, on queries that they did not learn from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ctronline.errors import InputError
from ctronline.intent.base import IntentModel
from ctronline.intent.log import Counts, Floats, Log, read_log
from ctronline.intent.logistic import LogisticModel
from ctronline.intent.models import METHODS, fit_log
from ctronline.intent.terms import Queries, lines_of
from ctronline.intent.thresholds import Tradeoff, tradeoff

_SHARES_SAVED = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)  # Roughly, at the thresholds that are listed.


class Evaluation(NamedTuple):
    """Every figure counts searches, not distinct queries. Shares are of all held-out searches and clicks."""

    methods: pl.DataFrame  # method, log_loss_ratio, auc, threshold, impressions_saved, clicks_lost
    thresholds: pl.DataFrame  # method, threshold, impressions_saved, clicks_lost


def evaluate(
    queries: Queries,
    impressions: ArrayLike,
    clicks: ArrayLike,
    methods: Sequence[str] = METHODS,
    *,
    splits: int = 5,
    seed: int = 0,
    advance: Callable[[float], None] = lambda _: None,
) -> Evaluation:
    """Each query is held out in one of the splits. `advance` gets each share of the work that is done."""
    return evaluate_log(read_log(queries, impressions, clicks), methods, splits, seed, advance)


def evaluate_log(
    log: Log, methods: Sequence[str], splits: int, seed: int, advance: Callable[[float], None]
) -> Evaluation:
    order = log.shuffled(seed)
    order = order[log.counts.searches[order] > 0]
    counts = log.counts.take(order).capped()
    if not 2 <= splits <= len(order):
        raise InputError(
            f"Cannot make {splits} splits of {len(order):,} queries. Give 2 or more, and a query for each."
        )
    if not counts.has_both_classes:
        raise InputError("Methods can be compared only on a log that has searches both with and without an ad click.")
    summaries, tables = [], []
    for method in methods:
        probabilities, thresholds, figures = np.empty(len(order)), np.empty(len(order)), []
        for split in range(splits):
            held, known = np.arange(len(order)) % splits == split, Log()
            known.add(log.keys_at(order[~held]), counts.take(~held))
            model = fit_log(known, method)
            probabilities[held] = found = model.probabilities_of(lines_of(log.keys_at(order[held])))
            thresholds[held], tested = model.threshold, counts.take(held)
            ratio = log_loss(found, tested) / log_loss(np.full_like(found, known.counts.rate), tested)
            figures.append((ratio, auc(found, tested), model.threshold))
            advance(1 / splits / len(methods))
        means = pl.DataFrame(figures, dict.fromkeys(("log_loss_ratio", "auc", "threshold"), float), orient="row").mean()
        at_default = tradeoff(probabilities, counts, thresholds)._asdict()
        summaries.append({"method": method, **means.row(0, named=True), **at_default})
        tables += [
            {"method": method, "threshold": threshold, **tradeoff(probabilities, counts, threshold)._asdict()}
            for threshold in _round_thresholds(probabilities, counts)
        ]
    return Evaluation(pl.DataFrame(summaries, schema_overrides={"auc": pl.Float64}), pl.DataFrame(tables))


def held_out_tradeoff(model: IntentModel) -> Tradeoff:
    """At the method's own threshold. The model's log must have both classes."""
    if isinstance(model, LogisticModel):
        return model.fit.validation
    if (splits := min(int(np.count_nonzero(model.log.counts.searches)), 5)) < 2:
        return Tradeoff(0.0, 0.0)  # With its one query held out, a model knows nothing and shows every ad.
    found = evaluate_log(model.log, [model.method], splits, 0, lambda _: None).methods
    return Tradeoff(*found.select(Tradeoff._fields).row(0))


def log_loss(probabilities: Floats, counts: Counts) -> float:
    misses = counts.searches - counts.clicks
    return float(-(counts.clicks @ np.log(probabilities) + misses @ np.log1p(-probabilities)) / counts.searches.sum())


def auc(probabilities: Floats, counts: Counts) -> float | None:
    """The chance that a search with a click scores above one without. Ties count half."""
    if not counts.has_both_classes:
        return None
    _, levels = np.unique(probabilities, return_inverse=True)
    hits, misses = np.bincount(levels, counts.clicks), np.bincount(levels, counts.searches - counts.clicks)
    return float(hits @ (np.cumsum(misses) - misses / 2) / (hits.sum() * misses.sum()))


def _round_thresholds(probabilities: Floats, counts: Counts) -> list[float]:
    quantiles = np.quantile(probabilities, _SHARES_SAVED, weights=counts.searches, method="inverted_cdf")
    return sorted({float(f"{quantile:.2g}") for quantile in quantiles})
