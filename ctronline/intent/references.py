"""The two reference methods. Both compare how often a term is in searches with an ad click and in those without."""

from abc import abstractmethod

import numpy as np
import polars as pl

from ctronline.intent.base import IntentModel, logistic, logit
from ctronline.intent.log import Floats, Log
from ctronline.intent.terms import keys_of, lines_of, segmented


class _TermModel(IntentModel):
    """A query's log odds are those of all searches, plus what the method makes of its known terms' scores."""

    def refit(self) -> None:
        counts = self.log.counts.capped()
        searches = pl.DataFrame({"clicked": counts.clicks, "unclicked": counts.searches - counts.clicks})
        terms = _with_terms(searches, self.log.keys).filter(pl.col("clicked") + pl.col("unclicked") > 0)
        self._scores = terms.group_by("term").sum().select("term", score=self._term_score())
        self._prior = float(logit(counts.rate))
        self.default_threshold = self._verdict_at() if counts.has_both_classes else 0.0

    def probabilities_of(self, lines: str) -> Floats:
        keys = keys_of(lines)
        terms = _with_terms(pl.DataFrame({"query": np.arange(len(keys))}), keys)
        known = terms.join(self._scores, on="term", maintain_order="left")
        combined, scores = known.group_by("query").agg(self._combined(pl.col("score"))), np.zeros(len(keys))
        scores[combined["query"].to_numpy()] = combined["score"].to_numpy()
        return logistic(self._prior + scores)

    def _update(self, added: Log) -> None:
        self.log.add(added.keys, added.counts)
        self.refit()

    @abstractmethod
    def _term_score(self) -> pl.Expr:
        """From the term's frequencies, `clicked` and `unclicked`."""

    @abstractmethod
    def _combined(self, scores: pl.Expr) -> pl.Expr: ...

    @abstractmethod
    def _verdict_at(self) -> float: ...


class RankModel(_TermModel):
    """By Zipf's law a frequency goes as 1 / rank, so the ratio of a term's two ranks stands in for its odds."""

    method = "rank"

    def _term_score(self) -> pl.Expr:
        return (pl.col("unclicked").rank(descending=True) / pl.col("clicked").rank(descending=True)).log()

    def _combined(self, scores: pl.Expr) -> pl.Expr:
        return scores.mean()

    def _verdict_at(self) -> float:
        return float(logistic(self._prior - 1e-9))  # A score of 0 shows ads, however it was rounded.


class BayesModel(_TermModel):
    """Multinomial naive Bayes with add-one smoothing."""

    method = "bayes"

    def _term_score(self) -> pl.Expr:
        clicked, unclicked = pl.col("clicked") + 1, pl.col("unclicked") + 1
        return (clicked / clicked.sum()).log() - (unclicked / unclicked.sum()).log()

    def _combined(self, scores: pl.Expr) -> pl.Expr:
        return scores.sum()

    def _verdict_at(self) -> float:
        return 0.5


def _with_terms(frame: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Each row once for each term of its query."""
    terms = pl.Series(keys_of(segmented(lines_of(keys))), dtype=pl.String).str.split(" ")
    return frame.with_columns(term=terms).explode("term").filter(pl.col("term") != "")
