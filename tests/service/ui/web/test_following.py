"""The live page while things move: from the fleet to a cause, and never misleading."""

import json
import re
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from playwright.sync_api import expect

from ctrstream.ui.web.following import RedisFleet
from tests.service.ui.web.fleets import history
from tests.service.ui.web.sites import memory_site, site_of
from tests.service.ui.web.test_page import show

LONG = "Search | Brand | Spring 2026 | UK | "
EVENTS = pl.concat(
    [
        *(history(f"{LONG}{end}", halved=range(55, 60), labels='{"campaign": "spring"}') for end in ("Exact", "Broad")),
        *(history(f"calm-{number}", 500_000, labels='{"campaign": "calm"}') for number in range(9)),
        history("café", halved=range(15, 21)),
        history("paused", 5000, days=40),
    ]
)


@pytest.fixture(scope="module")
def site():
    with memory_site(EVENTS, group_by=("campaign",)) as running:
        yield running


def change_answers(page, path, change):
    """Returns once the page has asked twice, and so has shown the first answer."""

    def changed(route):
        change(answer := route.fetch().json())
        route.fulfill(json=answer)

    page.route(f"**/api/{path}*", changed)
    for _ in range(2):
        with page.expect_response(f"**/api/{path}*"):
            page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        page.wait_for_timeout(300)
    page.unroute_all(behavior="wait")


def test_from_the_fleet_to_a_group_its_cause_and_a_contributor(page, site):
    page.goto(site.url)
    page.locator("#groups a", has_text="campaign: spring").click()
    expect(page.locator("#stories figcaption").first).to_contain_text("own CTRs moved")
    rate, mix = (each.bounding_box()["width"] for each in page.locator("#stories rect").all()[:2])
    assert rate > 20 * mix
    expect(page.locator("#fleet tbody bdi")).to_have_text([f"{LONG}Broad", f"{LONG}Exact"])
    page.locator("#stories a", has_text="Exact").click()
    expect(page.locator("#trail a")).to_have_text(["Whole fleet", "campaign: spring"])
    is_cut = "all => all.some((each) => each.scrollWidth > each.clientWidth || each.scrollHeight > each.clientHeight)"
    assert not page.locator(".name bdi").evaluate_all(is_cut)


def test_a_picked_day_stays_while_the_chart_moves_on(page, site):
    show(page, site, "calm-1")
    for _ in range(4):
        page.locator("#chart > svg").press("ArrowLeft")
    picked = page.inner_text(".chart-tip strong")
    change_answers(page, "window", lambda window: window.update(rows=window["rows"][5:]))
    assert page.inner_text(".chart-tip strong") == picked == "Mon, Mar 2, 2026"


@pytest.mark.parametrize("change", [list.reverse, list.clear])
@pytest.mark.parametrize("by_key", [True, False])
def test_an_incident_that_is_aimed_at_stays_in_its_place(page, site, by_key, change):
    page.goto(site.url)
    aimed = page.locator("#open a").last
    name = aimed.locator("bdi").first.inner_text()
    aimed.focus() if by_key else aimed.hover()
    change_answers(page, "incidents?status=open", lambda answer: change(answer["incidents"]))
    page.keyboard.press("Enter") if by_key else (page.mouse.down(), page.mouse.up())
    expect(page.locator("#ad-name")).to_have_text(name)


def test_the_last_page_keeps_the_focus_and_enter_goes_from_search_to_chart(page, site):
    page.goto(site.url)
    (onward := page.locator("#fleet").get_by_label("Next page")).press("Enter")
    expect(onward).to_be_disabled()
    expect(onward).to_be_focused()
    page.fill("#search", "  cafe ")
    page.press("#search", "Enter")
    expect(page.locator("#ad-name")).to_have_text("café")
    expect(page.locator("#chart > svg")).to_be_focused()
    expect(page.locator("#stories li")).to_contain_text(re.compile(r"before this chart.*Recovered on Jan \d+"))


def test_silent_ads_are_listed_and_say_so(page, site):
    page.goto(site.url)
    page.click("#to-silent")
    expect(page.locator("#fleet tbody a")).to_have_text(["pausedSilent"])
    page.click("#fleet tbody a")
    expect(page.locator("#ad-notice")).to_contain_text("no events since Fri, Feb 13")


@pytest.mark.parametrize(
    "answer", [lambda route: route.fulfill(status=500), lambda route: None], ids=["fails", "hangs"]
)
def test_without_the_charts_answer_it_is_not_live_and_shows_no_other_ads_chart(page, site, answer):
    page.set_viewport_size({"width": 1100, "height": 500})
    show(page, site, "calm-1")
    expect(page.locator("#status")).to_have_text("Live")
    page.route("**/api/window?*", answer)
    page.locator("#fleet a", has_text="calm-2").click()
    expect(page.locator("#chart")).to_be_hidden()
    expect(page.locator("#status")).to_have_text("Not live", timeout=10_000)
    page.locator("#fleet .pager").scroll_into_view_if_needed()
    expect(page.locator("#problem")).to_be_in_viewport()
    expect(page.locator("#freshness")).to_contain_text("Data came")


def test_on_a_phone_a_tap_on_the_chosen_incident_goes_to_its_chart(browser, site):
    with browser.new_page(has_touch=True, is_mobile=True, viewport={"width": 390, "height": 600}) as page:
        page.goto(site.url)
        for _ in range(2):
            page.locator("#fleet tbody").scroll_into_view_if_needed()
            page.locator("#open a").first.tap()
            expect(page.locator("#ad-name")).to_be_in_viewport()
        page.goto(site.url)
        expect(page.locator("#fleet .pager")).to_be_visible()
        assert (
            min(page.locator("#fleet .pager button").first.bounding_box()[side] for side in ("width", "height")) >= 44
        )


def test_raw_events_from_a_worker_show_each_figure_with_its_own_day(page, deploy):
    deployment, now = deploy(kafka_client="confluent"), datetime.now(UTC)
    days = [now - timedelta(back) for back in (2, 1, 0)]
    kinds = [["impression"] * size + ["click"] * 3 for size in (100, 200, 30)]
    events = [
        {"ad_id": "a", "timestamp": day.isoformat(), "type": kind}
        for day, own in zip(days, kinds, strict=True)
        for kind in own
    ]
    deployment.send([(b"a", json.dumps(event).encode()) for event in events])
    deployment.worker()
    deployment.wait_until_read()
    with site_of(RedisFleet(deployment.settings, cache_seconds=0)) as site:
        show(page, site, "a")
        yesterday, today = (f"{day:%b} {day.day}" for day in days[1:])
        expect(page.locator("#ad-figures > div").first).to_contain_text(f"CTR, {yesterday}")
        expect(page.locator("#ad-figures > div").nth(1)).to_contain_text(f"Observed so far, {today}10.0%3 of 30")
        expect(page.locator("#status")).to_have_text("Live")
        expect(page.locator("#freshness")).to_contain_text("second")
