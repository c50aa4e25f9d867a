"""What every method of judging a query has in common."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ctronline.errors import InputError
from ctronline.intent.log import Floats, Log, read_log
from ctronline.intent.terms import Queries, as_list, term_lines

_QUERIES_AT_ONCE = 20_000  # Their text stays in the processor's cache.


class Score(NamedTuple):
    probability: float
    show_ads: bool


class IntentModel(ABC):
    """Several threads may score at once, but none while another learns."""

    method: ClassVar[str]

    def __init__(self, log: Log) -> None:
        self.log = log
        self.default_threshold = 0.0
        self.chosen_threshold: float | None = None

    @property
    def threshold(self) -> float:
        """Ads are shown at this probability and above."""
        return self.default_threshold if self.chosen_threshold is None else self.chosen_threshold

    @threshold.setter
    def threshold(self, probability: float) -> None:
        if not 0 <= probability <= 1:
            raise InputError(f"The threshold must be a probability from 0 to 1, such as 0.005, not {probability}.")
        self.chosen_threshold = float(probability)

    def score(self, query: str | None) -> Score:
        probability = self.probabilities_of(term_lines(["" if query is None else query])).item()
        return Score(probability, probability >= self.threshold)

    def predict(self, queries: Queries) -> pl.DataFrame:
        """The columns `probability` and `show_ads`, with a row for each query."""
        listed = as_list(queries)
        batches = (listed[start : start + _QUERIES_AT_ONCE] for start in range(0, len(listed), _QUERIES_AT_ONCE))
        found = np.concatenate([np.empty(0), *(self.probabilities_of(term_lines(batch)) for batch in batches)])
        return pl.DataFrame({"probability": found, "show_ads": found >= self.threshold})

    def learn(self, queries: Queries, impressions: ArrayLike, clicks: ArrayLike, *, refit: bool = False) -> None:
        """Take in more searches. With `refit`, the model is as if it had been trained on all of them at once."""
        added = read_log(queries, impressions, clicks)
        if refit:
            self.log.add(added.keys, added.counts)
            self.refit()
        else:
            self._update(added)

    @abstractmethod
    def refit(self) -> None:
        """Learn everything anew from the log."""

    @abstractmethod
    def probabilities_of(self, lines: str) -> Floats:
        """For queries as `term_lines` writes them."""

    @abstractmethod
    def _update(self, added: Log) -> None:
        """Add to the log, and learn from what was added."""


def logit(probability: ArrayLike) -> Floats:
    return np.asarray(np.log(probability) - np.log1p(np.negative(probability)))


def logistic(log_odds: ArrayLike) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(log_odds, -30, 30))))
