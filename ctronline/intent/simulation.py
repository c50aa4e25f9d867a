"""A made-up search log whose true click rates are known."""

import numpy as np
import polars as pl

from ctronline.intent.base import logistic, logit


def simulate_log(
    queries: int, *, rate: float = 0.02, wording: float = 0.8, quirk: float = 0.6, chinese: bool = False, seed: int = 0
) -> pl.DataFrame:
    """Up to this many distinct queries, with `impressions`, `clicks` and `true_rate`.

    Terms and searches follow Zipf's law. Around `rate`, a query's log odds vary by `wording` through its terms, and by
    `quirk` for no reason that they show.
    """
    random, size = np.random.default_rng(seed), max(queries // 4, 20)
    letters = np.array([chr(code) for code in (range(0x4E00, 0x5600) if chinese else range(ord("a"), ord("z") + 1))])
    lengths = random.integers(1, 4, size) if chinese else random.integers(3, 9, size)
    words = np.array(["".join(random.choice(letters, length)) for length in lengths])
    frequencies, effects = 1 / np.arange(3, size + 3), random.normal(0, wording, size)
    terms = random.choice(size, (queries, 6), p=frequencies / frequencies.sum())
    used = np.arange(6) <= random.binomial(5, 0.4, (queries, 1))
    texts = [("" if chinese else " ").join(row[kept]) for row, kept in zip(words[terms], used, strict=True)]
    through_terms = (effects[terms] * used).sum(axis=1) / np.sqrt(used.sum(axis=1))
    rates = logistic(logit(rate) + through_terms + random.normal(0, quirk, queries))
    searches = np.minimum(random.zipf(1.9, queries), max(queries // 4, 100))
    columns = {"query": texts, "impressions": searches, "clicks": random.binomial(searches, rates), "true_rate": rates}
    return pl.DataFrame(columns).unique("query", keep="first", maintain_order=True)
