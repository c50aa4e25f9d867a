"""The page in headless Chromium."""

import json
import re
from datetime import date

import polars as pl
import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import expect

import ctronline
from ctrstream.ui.report import writer
from tests.service.ui.report.fleets import AWKWARD, days, events_of, run_report

ROWS = "#ads tbody tr"
pytestmark = pytest.mark.filterwarnings("ignore:The particle cloud collapsed")
each_case = pytest.mark.parametrize("name", ["day", "hour", "bootstrap"])


def choose(page, ad_id):
    page.fill("#search", ad_id)
    page.locator(ROWS).filter(has=page.get_by_text(ad_id, exact=True)).click()
    expect(page.locator("#ad-id")).to_have_text(ad_id)


def listed(page):
    return page.locator(f"{ROWS} bdi").all_text_contents()


def hover(page, chart, share):
    """The tip's text, at a share of the way along the x axis."""
    svg = page.locator(f"#{chart} > svg")
    svg.hover(position={"x": 56 + share * (svg.bounding_box()["width"] - 63), "y": 50})
    return page.inner_text(f"#{chart} .chart-tip")


@each_case
def test_the_browser_unpacks_the_librarys_numbers(reports, visit, name):
    case, path = reports(name)
    page, library = visit(path), ctronline.estimate(case.events, components=True, **case.options)
    script = """async (id) => {
        const { history } = await Data.series((await Data.fleet()).ads.find((ad) => ad.ad_id === id));
        return Object.fromEntries(Object.entries(history).map(([name, values]) => [name, [...values]]));
    }"""
    for ad_id in (library["ad_id"][0], "huge", "no clicks", "some without impressions"):
        shown, rows = page.evaluate(script, ad_id), library.filter(ad_id=ad_id)
        assert (shown["time"], shown["impressions"]) == (
            rows["bucket"].dt.epoch("ms").to_list(),
            rows["impressions"].to_list(),
        )
        for column in ("ctr", "ctr_low", "trend_ctr", "smoothed_ctr", "smoothed_high", "expected_high"):
            assert_allclose(shown[column], rows[column], rtol=5e-4, atol=1e-13)
        assert_allclose(shown["residual"], rows["residual"].to_numpy(), atol=5e-4 * rows["ctr"].max() + 1e-12)


@each_case
def test_awkward_ads_are_drawn(reports, visit, name):
    page = visit(reports(name)[1])
    for ad_id in AWKWARD["ad_id"].unique():
        choose(page, ad_id)
        for chart in ("ctr", "trend", "weekdays", *["hours"] * (name == "hour")):
            shapes = page.locator(f"#{chart} :is(.line, .bars)").evaluate_all(
                "all => all.map((path) => path.getBBox().width)"
            )
            has_effects = chart in ("ctr", "trend") or ad_id != "no impressions"
            assert (min(shapes, default=0) > 0) == has_effects, (ad_id, chart)
        assert page.locator("#ad text").evaluate_all("all => all.every((text) => text.getBBox().x >= 0)"), ad_id
        assert page.inner_text("#ad-figures dd >> nth=0").startswith(
            page.inner_text('[aria-current="true"] td >> nth=4')
        )
        assert "Filtered" in hover(page, "ctr", 0)
        assert not re.search("NaN|undefined|Infinity|null|false", page.inner_html("#ad").replace('"false"', "")), ad_id
    assert page.is_visible("#hours") == (name == "hour")


def test_odd_counts_are_explained_and_gaps_left_open(reports, visit):
    page = visit(reports("day")[1])
    choose(page, "no impressions")
    expect(page.locator("#ad-notice")).to_contain_text("has no impressions")
    choose(page, "clicks above impressions")
    expect(page.locator("#ad-notice")).to_contain_text("Clicks exceed impressions in 10 days")
    assert "250%" in hover(page, "ctr", 0)
    choose(page, "gaps")
    expect(page.locator("#ad-notice")).to_be_hidden()
    assert page.locator("#trend .line").first.get_attribute("d").count("M") == 5


def test_hover_gives_the_buckets_values(tmp_path, visit):
    events = events_of(days("a", [(20_000, 500)] * 10))
    page = visit(run_report(tmp_path, events, "--holidays", "2025-04-01")[1])
    first, ahead = ctronline.estimate(events).row(0, named=True), ctronline.forecast(events, 14).row(-1, named=True)
    tip = hover(page, "ctr", 0)
    assert tip.startswith("Tue 1 Apr 2025 · holiday")
    assert "500 / 20,000" in tip
    assert float(re.search(r"Filtered\s+([\d.]+)%", tip)[1]) == pytest.approx(100 * first["ctr"], abs=0.01)
    assert ahead["bucket"] == date(2025, 4, 24)
    assert hover(page, "ctr", 1).startswith("Thu 24 Apr 2025\nForecast")
    assert page.get_attribute('#ctr .marks[data-colour="yellow"]', "d").count("M") == 1


def test_hours_are_on_the_ads_clock_through_a_change(tmp_path, visit):
    events = events_of([("a", f"2025-03-30T0{hour}:00:00Z", 100, 1) for hour in range(3)])
    page = visit(run_report(tmp_path, events, "--interval", "hour", "--timezone", "Europe/Berlin", "--horizon", "1")[1])
    clocks = [re.search(r"30 Mar 2025, (\d\d):00", hover(page, "ctr", share))[1] for share in (0.1, 0.4, 0.6, 0.9)]
    assert clocks == ["01", "03", "04", "05"]
    ticks = page.locator('#ctr text[text-anchor="middle"]').all_text_contents()
    assert ticks == ["01:00", "03:00", "04:00", "05:00"]


def test_sorting_searching_and_paging(reports, visit):
    case, path = reports("day")
    page = visit(path)
    totals = case.events.group_by("ad_id").agg(pl.sum("impressions")).sort("impressions", descending=True)["ad_id"]
    assert listed(page) == totals[:50].to_list()
    page.click("#next")
    assert listed(page) == totals[50:100].to_list()
    page.click("#ads th >> text=Impr.")
    assert listed(page)[0] == "no impressions"
    page.fill("#search", "IMPRESSIONS")
    for _ in range(2):  # An ad without a value comes last in either direction.
        page.click("#ads th >> text=CTR")
        assert listed(page)[2:] == ["no impressions"]
    page.fill("#search", "nothing like it")
    expect(page.locator("#shown")).to_have_text("No ad matches.")


def test_incidents_can_be_found_and_zoomed_to(reports, visit):
    case, path = reports("day")
    page, incidents = visit(path), ctronline.incidents(case.events, **case.options)
    page.select_option("#filter", "open")
    assert set(listed(page)) == set(incidents.filter(status="open")["ad_id"])
    choose(page, ad_id := listed(page)[0])
    own = incidents.filter(ad_id=ad_id).sort("onset", descending=True)
    assert sorted(page.locator("#incidents li > p b").all_text_contents()) == sorted(
        f"{n:,} clicks lost" if n > 0 else f"{-n:,} extra clicks" for n in own["clicks_lost"]
    )
    before = hover(page, "trend", 0)
    page.locator("#incidents button").first.click()
    assert hover(page, "trend", 0) != before
    page.click("#unzoom")
    assert hover(page, "trend", 0) == before


def test_dragging_zooms_every_timeline(reports, visit):
    page = visit(reports("day")[1])
    choose(page, "no clicks")
    box = page.locator("#ctr > svg").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 50)
    page.mouse.up()
    assert not hover(page, "residuals", 0).startswith("Tue 1 Apr")
    page.dblclick("#ctr > svg")
    assert hover(page, "residuals", 0).startswith("Tue 1 Apr")


def test_keys_and_the_back_button_change_the_ad(reports, visit):
    page = visit(reports("day")[1])
    page.locator(ROWS).first.press("ArrowDown")
    expect(page.locator("#ad-id")).to_have_text(listed(page)[1])
    page.keyboard.press("Enter")
    expect(page.locator("#ctr > svg")).to_be_focused()
    page.go_back()
    expect(page.locator("#ad-id")).to_have_text("Whole fleet")


def test_ids_and_labels_stay_text(tmp_path, visit):
    ids = [
        "</script><script>document.title='x'</script>",
        "<img src=x onerror=alert(1)>",
        "<!--<script>",
        "$script ${a}",
    ]
    ids += ["__proto__", "a&amp;b #c=%zz+d", "広告 🎯", "إعلان \u202e1", "two\nlines\u2028\0", "\"'`\\"]
    events = events_of([row for ad_id in ids for row in days(ad_id, [(100, 1)])])
    page = visit(run_report(tmp_path, events.with_columns(labels=pl.lit(json.dumps({"team": "<b>red</b>"}))))[1])
    assert listed(page) == ids
    for index, ad_id in enumerate(ids):
        page.locator(ROWS).nth(index).click()
        expect(page.locator("#ad-id")).to_have_js_property("textContent", ad_id)
    expect(page.locator("#trail")).to_contain_text("team: <b>red</b>")
    assert page.locator("img, bdi *").count() == 0
    assert page.title() == "CTR report: events.parquet"


def test_the_page_says_what_is_missing_or_doubtful(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(writer, "MAX_ROWS", 20)
    events = events_of(days("a", [(10**8, 10**6), (10**8, 10**7)] * 15) + days("", [(1, 1)]))
    page = visit(run_report(tmp_path, events, "--engine", "bootstrap", "--particles", "128", "--horizon", "1")[1])
    expect(page.locator("#notices")).to_contain_text("1 row of the file could not be used")
    expect(page.locator("#notices")).to_contain_text("cloud collapsed")
    expect(page.locator("#ad-notice")).to_contain_text("only the newest")


def test_the_theme_follows_the_system_until_switched(reports, visit):
    page = visit(reports("bootstrap")[1])
    expect(page.locator("#ad")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("#ad")).not_to_have_css("background-color", "rgb(255, 255, 255)")
    page.click("#theme")
    expect(page.locator("#ad")).to_have_css("background-color", "rgb(255, 255, 255)")
