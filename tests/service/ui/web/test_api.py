"""The API's answers, from both stores."""

from datetime import UTC, datetime, time, timedelta

import jsonschema
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ctronline
from tests.service.ui.web.fleets import AD_IDS, EVENTS, LAST_DAY, ODD_IDS


def assert_same(answered, frame):
    expected = frame.with_columns(pl.col("bucket").cast(pl.String)).select(list(answered[0]))
    assert_frame_equal(pl.DataFrame(answered), expected, check_dtypes=False, rel_tol=1e-6)


def ids(entries):
    return [entry and entry["ad_id"] for entry in entries]


def test_the_summary_counts_ads_and_incidents(site):
    summary, incidents = site.get("/api/fleet"), site.get("/api/incidents")["incidents"]
    assert (summary["ads"], summary["active"], summary["open_incidents"]) == (len(AD_IDS), len(AD_IDS) - 1, 2)
    assert summary["clicks_lost"] == sum(each["clicks_lost"] for each in incidents)


def test_window_and_forecast_equal_the_librarys(site):
    events, window = EVENTS.filter(ad_id="big-drop"), site.get("/api/window", ad_id="big-drop", horizon=9)
    assert_same(window["rows"], ctronline.estimate(events).tail(29))
    assert_same(window["forecast"], ctronline.forecast(events, 9))
    assert window["incidents"] == site.get("/api/incidents", limit=1)["incidents"]
    assert window["warning"] is None


def test_one_ad_has_its_newest_row_and_incident(site):
    ad = site.get("/api/ad", ad_id="big-drop")
    assert ad["row"]["bucket"] == str(LAST_DAY)
    assert ad["row"]["ctr"] == pytest.approx(0.01, rel=0.1)
    assert ad["incident"]["drop"] == pytest.approx(0.5, abs=0.05)


def test_an_ad_without_a_complete_bucket_is_known_but_has_no_ctr(site):
    assert site.get("/api/ad", ad_id="no-clicks-yet")["row"] is None
    assert [row["complete"] for row in site.get("/api/window", ad_id="no-clicks-yet")["rows"]] == [False]
    assert site.ask("/api/ctr", ad_id="no-clicks-yet").status == 404


@pytest.mark.parametrize("path", ["/api/ads", "/api/ctr"])
def test_batches_keep_their_order_and_mark_unknown_ads(site, path):
    answer = site.get(path, {"ad_ids": ["steady", "nobody", 17, *ODD_IDS, "steady"]})
    assert ids(answer["ads"]) == ["steady", None, None, *ODD_IDS, "steady"]
    assert site.get(path, {"ad_ids": []}) == {"ads": []}


def test_the_ctr_at_a_time_is_the_forecast_for_its_bucket(site):
    at = datetime.combine(LAST_DAY + timedelta(2), time(13), UTC)  # A Saturday.
    expected = site.get("/api/window", ad_id="steady")["forecast"][1]["expected_ctr"]
    for written in (at.isoformat(), at.timestamp(), int(at.timestamp() * 1000)):
        answer = site.get("/api/ctr", ad_id="steady", at=written)
        assert answer == {"ad_id": "steady", "ctr": pytest.approx(expected, rel=1e-3), "age": 2, "stale": False}
        assert site.get("/api/ctr", {"ad_ids": ["steady"], "at": written})["ads"] == [answer]
    now = site.get("/api/ctr", ad_id="steady")
    assert now["age"] == pytest.approx((datetime.now(UTC).date() - LAST_DAY).days, abs=1)
    assert site.get("/api/ctr", ad_id="steady", at="2100-01-01T00:00Z")["stale"]


def test_open_incidents_go_by_clicks_lost_and_ended_ones_by_time(site):
    assert ids(site.get("/api/incidents")["incidents"]) == ["big-drop", "a-small-drop"]
    second = site.get("/api/incidents", offset=1, limit=1)
    assert (second["total"], ids(second["incidents"])) == (2, ["a-small-drop"])
    ended = site.get("/api/incidents", status="ended")["incidents"]
    assert [(each["ad_id"], each["status"]) for each in ended] == [("recovered", "recovered"), ("paused", "silent")]
    assert site.get("/api/window", ad_id="paused")["incidents"] == ended[1:]


def test_pages_cover_the_fleet_once(site):
    pages = [site.get("/api/ads", offset=offset, limit=7) for offset in range(0, 35, 7)]
    assert [ad_id for page in pages for ad_id in ids(page["ads"])] == AD_IDS
    assert {page["total"] for page in pages} == {len(AD_IDS)}


@pytest.mark.parametrize(
    ("text", "found"),
    [("DROP", ["a-small-drop", "big-drop"]), ("été", ["ÉTÉ"]), (".*", [".*["]), ("..", ["..", "a/b/../c"]), ("zz", [])],
)
def test_search_is_literal_and_ignores_case(site, text, found):
    assert ids(site.get("/api/ads", search=text)["ads"]) == found


@pytest.mark.parametrize("path", ["/api/ad", "/api/ctr", "/api/window"])
def test_any_id_can_be_asked_for(site, path):
    assert [site.get(path, ad_id=ad_id)["ad_id"] for ad_id in ODD_IDS] == ODD_IDS
    missing = site.ask(path, ad_id="nobody")
    assert missing.status == 404
    assert "'nobody'" in missing.json["detail"]


@pytest.mark.parametrize(
    ("path", "query", "named"),
    [
        ("/api/ad", {}, "ad_id"),
        ("/api/ad", {"ad_id": "x" * 513}, "512"),
        ("/api/ads", {"limit": 1001}, "limit"),
        ("/api/ads", {"offset": 10**30}, "offset"),
        ("/api/window", {"ad_id": "steady", "horizon": 401}, "horizon"),
        ("/api/incidents", {"status": "all"}, "'open' or 'ended'"),
        *[("/api/ctr", {"ad_id": "steady", "at": at}, "zone") for at in ("2026-03-06T10:00", "nan", "1e99", "soon")],
        ("/api/ads", {"body": {"ad_ids": ["a"] * 1001}}, "1000"),
        ("/api/ads", {"body": {"ad_ids": ["\ud800"]}}, "ad_ids.0"),
        ("/api/ctr", {"body": {"ad_ids": [], "time": 5}}, "time"),
        ("/api/ctr", {"body": b"{"}, "JSON"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(site, path, query, named):
    reply = site.ask(path, **query)
    assert reply.status == 422
    assert named in reply.json["detail"]


def test_answers_match_the_openapi_document(site):
    document = site.get("/openapi.json")
    operations = [(path, *each) for path, methods in document["paths"].items() for each in methods.items()]
    operations = [each for each in operations if each[0].startswith("/api/")]
    assert len(operations) >= 8
    for path, method, operation in operations:
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"] | document
        answer = site.get(
            path, {"ad_ids": ["big-drop", "nobody"]} if method == "post" else None, ad_id="big-drop", group="all"
        )
        jsonschema.validate(answer, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({}, schema)
