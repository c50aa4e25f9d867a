"""What every method promises, and the reference methods against independent calculations."""

import json
import math

import numpy as np
import pytest
from sklearn import metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from ctronline.errors import InputError
from ctronline.intent import METHODS, evaluate, model_from_bytes, model_to_bytes, train
from ctronline.intent.evaluation import auc, log_loss
from ctronline.intent.log import Counts

every_method = pytest.mark.parametrize("method", METHODS)


def probabilities(model, log):
    return model.predict(log["query"])["probability"].to_numpy()


def two_classes(log):
    return np.repeat([1, 0], log.height), np.concatenate([log["clicks"], log["impressions"] - log["clicks"]])


@every_method
def test_files_single_queries_and_batches_agree(method, log):
    model = train(*log[:1500, :3], method)
    model.learn(*log[1400:1600, :3])
    model.threshold = 0.07
    loaded, queries = model_from_bytes(model_to_bytes(model)), [*log["query"][1300:1700], "", None, "never met"]
    assert [loaded.score(query) for query in queries] == model.predict(queries).rows()
    assert (loaded.method, loaded.threshold, loaded.predict([]).height) == (method, 0.07, 0)


@every_method
def test_continuing_equals_training_at_once_in_any_order(method, log):
    model = train(*log[:1000, :3], method)
    model.learn(*log[500:1500, :3], refit=True)
    whole = train(*log[:1000, :3].vstack(log[500:1500, :3]).reverse(), method)
    assert probabilities(model, log[:2000]) == pytest.approx(probabilities(whole, log[:2000]), rel=1e-9)


@every_method
@pytest.mark.parametrize("clicks", [0, 50, 70])
def test_one_class_shows_all_ads(method, clicks):
    scores = train(["a b", "b c"], [50, 50], [clicks, clicks], method).predict(["a b", "z", ""])
    assert scores["show_ads"].all()
    assert scores["probability"].to_list() == pytest.approx([min(clicks / 50, 1)] * 3, abs=0.02)


@every_method
def test_empty_and_unknown_queries_get_about_the_usual_rate(method, seen):
    model = train(*seen[:3000, :3], method)
    for query in ("", "?!", "ζζζ ξξξ ψψψ"):
        assert model.score(query).probability == pytest.approx(model.log.counts.rate, rel=0.4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], [], []), "no searches"),
        ((["a"], [0], [0]), "no searches"),
        ((["a"], [1, 2], [0]), "one number for each"),
        ((["a"], [1], [-1]), "whole numbers"),
        ((["a"], [math.nan], [0]), "whole numbers"),
        ((["a"], ["many"], [0]), "must be numbers"),
        (([1], [1], [0]), "must be text"),
        (("a", [1], [0]), "list of queries"),
        ((["a"], [1], [0], "forest"), "one of logistic, rank, bayes"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        train(*arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "ctronline-model"}, "not a model file"),
        ({"version": 2, "queries": 5}, "newer ctronline"),
        ({"queries": ["a", "a"]}, "damaged"),
        ({"queries": ["a", "b\nc"]}, "damaged"),
        ({"clicks": [-1, 0]}, "damaged"),
        ({"slots": 4}, "damaged"),
        ({"slots": 70_000}, "damaged"),
        ({"echoes": []}, "damaged"),
        ({"weights": "AAAA"}, "damaged"),
    ],
)
def test_bad_model_files(change, message):
    file = json.loads(model_to_bytes(train(["a", "b"], [5, 5], [1, 0])))
    (file if change.keys() <= file.keys() else file["regression"]).update(change)
    with pytest.raises(InputError, match=message):
        model_from_bytes(json.dumps(file).encode())


def test_bayes_is_scikit_learns(seen, unseen):
    words = CountVectorizer().fit(seen["query"])
    peer = MultinomialNB().fit(words.transform(seen["query"].to_list() * 2), *two_classes(seen))
    expected = peer.predict_proba(words.transform(unseen["query"]))[:, 1]
    scores = train(*seen[:, :3], "bayes").predict(unseen["query"])
    assert scores["probability"].to_numpy() == pytest.approx(expected, rel=1e-3)
    assert scores["show_ads"].to_list() == (expected > 0.5).tolist()


def test_rank_by_hand():
    # With a click: buy, 手机, wiki. Without: wiki, 手机, buy. The odds of all searches are 6.5 / 13.5.
    model = train(["buy手机", "手机", "wiki", "buy"], [3, 4, 9, 3], [2, 1, 0, 3], "rank")
    for query, ratio in [("buy", 3), ("wiki", 1 / 3), ("苹果手机", 1), ("buy 手机 new", math.sqrt(3))]:
        odds = ratio * 6.5 / 13.5
        assert model.score(query) == (pytest.approx(odds / (1 + odds)), ratio >= 1)


def test_metrics_are_scikit_learns(model, unseen):
    found, (labels, weights) = probabilities(model, unseen).round(2) + 0.001, two_classes(unseen)
    counts = Counts(unseen["impressions"].to_numpy(), unseen["clicks"].to_numpy())
    assert auc(found, counts) == pytest.approx(metrics.roc_auc_score(labels, np.tile(found, 2), sample_weight=weights))
    assert log_loss(found, counts) == pytest.approx(metrics.log_loss(labels, np.tile(found, 2), sample_weight=weights))


def test_evaluation(seen):
    methods, thresholds = evaluate(*seen[:4000, :3], splits=3)
    ours, _, bayes = methods.iter_rows(named=True)
    assert ours["log_loss_ratio"] < min(0.98, bayes["log_loss_ratio"])
    assert ours["clicks_lost"] <= 0.01 < bayes["clicks_lost"]
    table = thresholds.filter(method="logistic")
    assert table["clicks_lost"].is_sorted()
    assert (table["clicks_lost"] <= table["impressions_saved"]).all()


def test_evaluation_holds_out_every_spelling_of_a_query():
    clicks = np.random.default_rng(0).choice([0, 10], 600).tolist()
    queries = [f"q{number}" for number in range(600)]
    found = evaluate(queries + [query.upper() for query in queries], [10] * 1200, clicks * 2)
    assert found.methods["auc"].max() < 0.6
