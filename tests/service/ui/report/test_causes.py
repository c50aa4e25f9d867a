"""The report's groups, and what it must not misstate."""

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.service.ui.report.fleets import days, events_of, run_report
from tests.service.ui.report.test_page import choose, hover, listed
from tests.service.ui.web.test_following import EVENTS, LONG


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    labels = {"a": '{"team": "red"}', "b": '{"team": "redwood"}', "c": '{"subteam": "red"}'}
    rows = [row for ad_id in (*labels, *map(str, range(40))) for row in days(ad_id, [(100, 2)] * 3)]
    rows += days("no click", [(100, 0)] * 30) + days("Tuesdays", [(900, 20)] * 9, every=7)
    others = events_of(rows).with_columns(labels=pl.col("ad_id").replace_strict(labels, default=None))
    events = pl.concat([EVENTS, others], how="vertical_relaxed")
    return run_report(tmp_path_factory.mktemp("groups"), events, "--group-by", "campaign")[1]


def test_from_the_fleet_to_a_group_its_cause_and_its_ads(visit, path):
    page = visit(path)
    expect(page.locator("#ad-id")).to_have_text("Whole fleet")
    page.locator("#members a", has_text="spring").click()
    expect(page.locator("#incidents figcaption").first).to_contain_text("own CTRs moved")
    page.click("text=List its ads")
    assert sorted(listed(page)) == [f"{LONG}Broad", f"{LONG}Exact"]
    page.locator("#incidents a", has_text="Broad").click()
    expect(page.locator("#ad-id")).to_have_text(f"{LONG}Broad")


def test_a_link_finds_its_row_or_says_that_there_is_none(visit, path):
    page = visit(path)
    page.goto(f"{path.as_uri()}#ad=30")
    expect(page.locator('tr[aria-current="true"]')).to_be_in_viewport()
    page.goto(f"{path.as_uri()}#ad=gone")
    expect(page.locator("#notices")).to_contain_text("no ad called “gone”")
    expect(page.locator("#ad")).to_be_hidden()


def test_search_and_order_mean_what_they_say_and_outlast_a_reload(visit, path):
    page = visit(path)
    for _ in range(2):
        page.click("#ads th >> text=7 days")
    assert listed(page)[0].startswith(LONG)
    page.fill("#search", "cafe")
    assert listed(page) == ["café"]
    page.fill("#search", "team=red")
    page.click("#theme")
    page.press("#search", "Enter")
    expect(page.locator("#ad-id")).to_have_text("a")
    page.reload()
    expect(page.locator("#ads tbody bdi")).to_have_text(["a"])
    expect(page.locator('th[aria-sort="ascending"]')).to_have_text("7 days")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_effects_have_limits_and_only_where_the_ad_ran(visit, path):
    choose(page := visit(path), "Tuesdays")
    assert "no impressions" in hover(page, "weekdays", 0.05)
    assert "% to +" in hover(page, "weekdays", 0.2)
    assert page.get_attribute("#weekdays .bars", "d").count("M") == 1


def test_print_is_light_and_scales_the_whole_chart(visit, path):
    page = visit(path)
    page.click("#theme")
    page.emulate_media(media="print")
    expect(page.locator("#ad")).to_have_css("background-color", "rgb(255, 255, 255)")
    overhang = """(svg) => {
        svg.style.width = "400px";
        return svg.querySelector(".dashed").getBoundingClientRect().right - svg.getBoundingClientRect().right;
    }"""
    assert page.locator("#ctr > svg").evaluate(overhang) <= 0


def test_a_truncated_file_says_so(browser, path):
    (cut := path.with_name("cut.html")).write_bytes(path.read_bytes()[:-900])
    with browser.new_page() as page:
        page.goto(cut.as_uri())
        expect(page.locator("#notices")).to_contain_text("copy or download it again")
