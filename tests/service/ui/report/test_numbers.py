"""What the page holds is what the library gives."""

from datetime import UTC, datetime

import polars as pl
import pytest
from numpy.testing import assert_allclose

import ctronline
from ctronline.api.incident_reports import IncidentReport, incidents_frame
from tests.service.ui.report.fleets import days, events_of, run_report
from tests.service.ui.report.reading import Embedded

RATES = ("ctr", "ctr_low", "ctr_high", "trend_ctr", "expected_low", "expected_high")
QUANTUM = 5e-4
pytestmark = pytest.mark.filterwarnings("ignore:The particle cloud collapsed")
each_case = pytest.mark.parametrize("name", ["day", "hour", "bootstrap"])


def assert_same(embedded, library, rates):
    library = library.sort("ad_id", "bucket")
    assert embedded["ad_id"].equals(library["ad_id"])
    assert embedded["minute"].equals(library["bucket"].dt.epoch("s") // 60)
    for name in rates:
        assert_allclose(embedded[name], library[name], rtol=QUANTUM, atol=1e-13, err_msg=name)


@each_case
def test_history(reports, name):
    case, path = reports(name)
    library = ctronline.estimate(case.events, components=True, **case.options).sort("ad_id", "bucket")
    embedded = Embedded(path).table("history")
    assert_same(embedded, library, (*RATES, "smoothed_ctr", "smoothed_low", "smoothed_high"))
    assert embedded.select("impressions", "clicks").equals(library.select("impressions", "clicks"))
    assert library["holiday_effect"].abs().max() > 0.01
    assert_allclose(embedded["holiday_effect"], library["holiday_effect"], atol=QUANTUM)
    observed = (pl.col("clicks") / pl.col("impressions")).clip(0, 1).cast(pl.Float32)
    outside = (pl.col("impressions") > 0) & ~observed.is_between("expected_low", "expected_high")
    assert embedded["unexpected"].to_list() == library.select(outside).to_series().to_list()


@each_case
def test_forecast(reports, name):
    case, path = reports(name)
    assert_same(Embedded(path).table("forecast"), ctronline.forecast(case.events, case.horizon, **case.options), RATES)


@each_case
def test_profile_has_the_last_rows_effects_at_its_place_in_the_week(reports, name):
    case, path = reports(name)
    last = ctronline.estimate(case.events, components=True, **case.options).group_by("ad_id").last()
    if name == "hour":
        local = pl.col("bucket").dt.convert_time_zone("Europe/Berlin")
        place = 24 * (local.dt.weekday().cast(int) - 1) + local.dt.hour()
    else:
        place = pl.col("bucket").dt.weekday().cast(int) - 1
    profiles = Embedded(path).table("profile").with_columns(place=pl.int_range(pl.len()).over("ad_id"))
    both = last.with_columns(place=place).join(profiles, ["ad_id", "place"])
    assert both.height == last.height
    for effect in ("weekday_effect", "hour_effect"):
        assert_allclose(both[f"{effect}_right"], both[effect], atol=QUANTUM)


@each_case
def test_incidents_are_in_their_ads_block(reports, name):
    case, path = reports(name)
    page, library = Embedded(path), ctronline.incidents(case.events, **case.options)
    found = [(number, each) for number, block in enumerate(page.blocks) for each in block["incidents"] if each["ad_id"]]
    assert found
    assert (
        incidents_frame([IncidentReport(**each) for _, each in found])
        .sort("incident_id")
        .equals(library.sort("incident_id"))
    )
    assert {(each["ad_id"], number) for number, each in found} <= set(page.ads.select("ad_id", "block").rows())
    assert (
        page.ads["clicks_lost"].sum()
        == library.filter(pl.col("status") != "withdrawn", signal="drop")["clicks_lost"].sum()
    )
    assert set(page.ads.filter("open")["ad_id"]) == set(library.filter(status="open")["ad_id"])


def test_fleet_table(reports):
    case, path = reports("day")
    page, library = Embedded(path), ctronline.estimate(case.events, **case.options)
    assert len(page.blocks) > 1
    rows = library.filter(ad_id="no clicks")
    ad = page.ads.row(by_predicate=pl.col("ad_id") == "no clicks", named=True)
    assert (ad["impressions"], ad["clicks"], ad["rows"]) == (30 * 10**9, 0, 30)
    assert ad["ctr"] == pytest.approx(rows["ctr"][-1], rel=1e-5)
    assert ad["change"] is None
    rows, ad = library.filter(ad_id="huge"), page.ads.row(by_predicate=pl.col("ad_id") == "huge", named=True)
    assert ad["change"] == pytest.approx(rows["trend_ctr"][-1] / rows["trend_ctr"][-8] - 1, rel=1e-4)
    assert page.ads.filter(pl.col("ctr").is_null())["ad_id"].to_list() == ["no impressions"]
    assert page.ads.filter(ad_id="gaps")["change"].item() is None


@pytest.mark.parametrize(("name", "start"), [("day", (2025, 4, 18)), ("hour", (2025, 4, 17, 22))])
def test_good_friday_is_a_holiday_from_local_midnight(reports, name, start):
    minute = datetime(*start, tzinfo=UTC).timestamp() // 60
    assert Embedded(reports(name)[1]).fleet["calendars"][0]["holidays"][0] == [minute, minute + 24 * 60]


def test_ads_of_several_batches_keep_their_own_rows(tmp_path):
    events = events_of([row for ad in range(5000) for row in days(f"{ad:04}", [(ad, 0)])])
    rows = Embedded(run_report(tmp_path, events)[1]).table("history")
    assert rows["impressions"].to_list() == list(range(5000))
