"""Scoring search queries, against a scikit-learn pipeline of word counts and logistic regression."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import rjieba
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.harness import Figure, Run, speed_up
from ctronline.intent import train
from ctronline.intent.simulation import simulate_log

_TRAINED, _SCORED, _SINGLES, _REPEATS = 20_000, 40_000, 500, 5


def measure(seed: int, clock: Callable[[], float] = time.perf_counter) -> list[tuple[str, float, float]]:
    """The work, our seconds and the peer's. Half of the queries scored were trained on, and half are new."""
    return [*_measure_language(seed, False, clock), *_measure_language(seed, True, clock)]


def _measure_language(seed: int, chinese: bool, clock: Callable[[], float]) -> list[tuple[str, float, float]]:
    log = simulate_log(2 * _SCORED, chinese=chinese, seed=seed).head(_SCORED)
    queries, searches, clicks = (log[name].head(_TRAINED) for name in ("query", "impressions", "clicks"))
    ours = train(queries, searches, clicks)
    words = CountVectorizer(tokenizer=rjieba.cut, token_pattern=None) if chinese else CountVectorizer()
    peer = make_pipeline(words, LogisticRegression(C=0.1, max_iter=1000))
    labels, weights = np.repeat([1, 0], len(queries)), np.concatenate([clicks, searches - clicks])
    peer.fit(queries.to_list() * 2, labels, logisticregression__sample_weight=weights)

    batch = log["query"].shuffle(seed).to_list()
    singles, language = batch[:_SINGLES], "Chinese" if chinese else "Latin-script"
    one = _race(lambda: [ours.score(q) for q in singles], lambda: [peer.predict_proba([q]) for q in singles], clock)
    many = _race(partial(ours.predict, batch), partial(peer.predict_proba, batch), clock)
    return [
        (f"Score one {language} query", one[0] / _SINGLES, one[1] / _SINGLES),
        (f"Score {len(batch):,} {language} queries", *many),
    ]


def _race(ours: Callable[[], Any], peer: Callable[[], Any], clock: Callable[[], float]) -> tuple[float, float]:
    """The best time of each. They take turns, so that a busy moment hits both."""

    def seconds(work: Callable[[], Any]) -> float:
        started = clock()
        work()
        return clock() - started

    our_times, peer_times = zip(*((seconds(ours), seconds(peer)) for _ in range(_REPEATS)), strict=True)
    return min(our_times), min(peer_times)


def query_intent(run: Run) -> Iterator[Figure]:
    for work, ours, theirs in measure(run.seed):
        yield speed_up(f"{work}, against scikit-learn", ours, theirs, 10 if " one " in work else 2)
