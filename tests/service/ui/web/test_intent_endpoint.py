import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from ctrstream.ui.web.intent import MAX_BATCH, intent_router


@pytest.fixture
def api(model):
    app = FastAPI()
    app.include_router(intent_router(model))
    return TestClient(app)


def test_answers_are_the_models(api, model, seen):
    queries = [*seen["query"][:3], "", '"a/b" & <手机>\n', "a" * 2048]
    expected = [{"query": query, **model.score(query)._asdict()} for query in queries]
    assert [api.get("/api/intent", params={"query": query}).json() for query in queries] == expected
    assert api.post("/api/intent", json={"queries": queries}).json() == {"queries": expected}


@pytest.mark.parametrize(
    ("queries", "status"),
    [([], 200), (["a"] * MAX_BATCH, 200), (["a"] * (MAX_BATCH + 1), 422), (["a" * 2049], 422), ([[]], 422), ("a", 422)],
)
def test_limits_of_a_batch(api, queries, status):
    assert api.post("/api/intent", json={"queries": queries}).status_code == status


@pytest.mark.parametrize("params", [{}, {"query": "a" * 2049}])
def test_limits_of_one_query(api, params):
    assert api.get("/api/intent", params=params).status_code == 422
