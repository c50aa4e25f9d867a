import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from ctronline.intent import model_from_bytes, model_to_bytes, train
from ctronline.intent.simulation import simulate_log
from ctronline.intent.thresholds import safe_threshold


def expected_loss(probabilities, log):
    """Against the true rates, so that the luck of the held-out clicks plays no part."""
    p, truth = np.asarray(probabilities), log["true_rate"].to_numpy()
    return -np.mean(truth * np.log(p) + (1 - truth) * np.log1p(-p))


def loss_of(model, log):
    return expected_loss(model.predict(log["query"])["probability"], log)


def test_it_matches_the_best_of_scikit_learn(model, seen, unseen):
    labels = np.repeat([1, 0], seen.height)
    weights = np.concatenate([seen["clicks"], seen["impressions"] - seen["clicks"]])
    peers = [make_pipeline(CountVectorizer(), LogisticRegression(C=c, max_iter=500)) for c in (0.03, 0.1, 0.3)]
    for peer in peers:
        peer.fit(seen["query"].to_list() * 2, labels, logisticregression__sample_weight=weights)
    assert loss_of(model, unseen) < min(expected_loss(p.predict_proba(unseen["query"])[:, 1], unseen) for p in peers)


@pytest.mark.parametrize("part", ["seen", "unseen"])
def test_it_is_calibrated(model, part, request):
    log = request.getfixturevalue(part)
    fifths = log.hstack(model.predict(log["query"])).group_by(pl.col("probability").rank() * 5 // (log.height + 1))
    for stated, true in fifths.agg(stated=pl.mean("probability"), true=pl.mean("true_rate"))[:, 1:].rows():
        assert stated == pytest.approx(true, rel=0.25)


@pytest.mark.parametrize("part", ["seen", "unseen"])
def test_the_threshold_hides_some_ads_and_loses_few_clicks(model, part, request):
    log = request.getfixturevalue(part)
    hidden, clicks = ~model.predict(log["query"])["show_ads"], log["impressions"] * log["true_rate"]
    assert 0 < clicks.filter(hidden).sum() <= 0.01 * clicks.sum()


def test_a_threshold_needs_enough_clicks():
    assert safe_threshold(np.linspace(0.1, 0.9, 150), np.ones(150)) == 0
    # Of 1,000 clicks: 6 lost, 1 more and the root of 7 are within 10.
    assert safe_threshold(np.arange(1, 1001) / 2000, np.ones(1000)) == pytest.approx(7 / 2000)


@pytest.mark.parametrize("seed", range(4))
def test_wording_that_tells_nothing_does_no_harm(seed):
    log = simulate_log(4000, wording=0, quirk=1.5, seed=seed)
    model, unseen = train(*log[:2500, :3]), log[2500:]
    assert loss_of(model, unseen) < 1.01 * expected_loss(model.log.counts.rate, unseen)


def test_it_learns_chinese():
    log = simulate_log(8000, rate=0.1, wording=1.2, chinese=True)
    model, unseen = train(*log[:5000, :3]), log[5000:]
    assert loss_of(model, unseen) < 0.97 * expected_loss(model.log.counts.rate, unseen)


def test_history_outweighs_wording(model):
    copy = model_from_bytes(model_to_bytes(model))
    copy.learn(["red shoes", "shoes red"], [5000, 5000], [1500, 0])
    assert copy.score("Red  shoes!").probability == pytest.approx(0.3, rel=0.02)
    assert copy.score("shoes red").probability < 0.002


def test_a_huge_query_leaves_the_others_calibrated(seen, unseen):
    log = pl.concat([seen[:, :3], pl.DataFrame({"query": ["front page"], "impressions": [10**9], "clicks": [0]})])
    assert train(*log).predict(unseen["query"])["probability"].mean() == pytest.approx(unseen["true_rate"].mean(), 0.2)


def test_learning_online_comes_near_training_at_once(model, seen, unseen):
    online = train(*seen[:5000, :3])
    fit, before = online.fit, loss_of(online, unseen)
    for rows in seen[5000:, :3].iter_slices(50):
        online.learn(*rows)
    assert online.fit is fit
    assert before - loss_of(online, unseen) > 0.5 * (before - loss_of(model, unseen)) > 0


def test_a_model_that_starts_from_nothing_catches_up(model, seen, unseen):
    online = train(["first"], [1], [0])
    for rows in seen[:, :3].iter_slices(200):
        online.learn(*rows)
    assert loss_of(online, unseen) < 1.02 * loss_of(model, unseen)
