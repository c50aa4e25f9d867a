"""The page in headless Chromium."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from ctrstream.settings import Settings
from tests.service.ui.web.fleets import AD_IDS, MARKUP, ODD_IDS, feed_redis, history, hourly_history
from tests.service.ui.web.sites import TOKEN, memory_site, redis_site


@pytest.fixture(scope="module")
def site():
    with memory_site() as running:
        yield running


def show(page, site, ad_id):
    page.goto(f"{site.url}#{urlencode({'ad': ad_id})}")
    expect(page.locator("#ad-name bdi")).to_have_attribute("title", ad_id)


def test_it_opens_on_the_whole_fleet_and_loads_only_from_its_server(page, site):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(site.url)
    expect(page.locator("#ad-name")).to_have_text("Whole fleet")
    expect(page.locator("#open .name bdi")).to_have_text(["big-drop", "a-small-drop"])
    expect(page.locator("#open .labels")).to_have_text("campaign: <i>spring</i>")
    expect(page.locator("#ended .tag")).to_have_text(["Recovered", "Fell silent"])
    expect(page.locator("#chart .points circle")).to_have_count(29)
    for part, colour in (
        ("line", "blue"),
        ("band", "blue"),
        ("line", "orange"),
        ("line", "purple"),
        ("band", "purple"),
    ):
        expect(page.locator(f'#chart .{part}[data-colour="{colour}"]')).to_be_visible()
    assert all(url.startswith(site.url) for url in requested)


def test_the_incident_mark_covers_the_fallen_points(page, site):
    show(page, site, "big-drop")
    mark = page.locator("#chart .episode rect").bounding_box()
    dots = [dot.bounding_box() for dot in page.locator("#chart circle").all()]
    assert [mark["x"] < dot["x"] < mark["x"] + mark["width"] for dot in dots] == [False] * 24 + [True] * 5
    assert min(dot["y"] for dot in dots[24:]) > max(dot["y"] for dot in dots[:24])


def test_pointer_and_keys_show_a_buckets_values(page, site):
    show(page, site, "steady")
    page.locator("#chart circle").last.hover(force=True)
    row = site.get("/api/ad", ad_id="steady")["row"]
    for text in ("Thu, Mar 5, 2026", f"{row['clicks']:,} of 50,000", f"Filtered{row['ctr']:.2%}"):
        expect(page.locator(".chart-tip")).to_contain_text(text)
    page.locator("#chart > svg").press("ArrowRight")
    expect(page.locator(".chart-tip")).to_contain_text("Fri, Mar 6, 2026Forecast")


def test_an_incident_has_a_label_and_a_line_where_it_opened(page, site):
    show(page, site, "big-drop")
    window = site.get("/api/window", ad_id="big-drop")
    (incident,) = window["incidents"]
    expect(page.locator('.episode[data-colour="red"] text')).to_have_text(f"\N{MINUS SIGN}{incident['drop']:.0%} open")
    dot = page.locator("#chart circle").nth([row["bucket"] for row in window["rows"]].index(incident["opened"]))
    line = page.locator(".episode line")
    assert float(line.get_attribute("x1")) == pytest.approx(float(dot.get_attribute("cx")), abs=0.5)
    show(page, site, "recovered")
    expect(page.locator('.episode[data-colour="grey"] text')).to_contain_text("recovered")


def test_a_refresh_keeps_the_tip_the_legend_and_the_focus(page, site):
    def with_other_clicks(route):
        window = route.fetch().json()
        window["rows"][-1]["clicks"] = 987
        route.fulfill(json=window)

    show(page, site, "steady")
    entry = page.get_by_role("button", name="Smoothed")
    entry.click()
    page.locator("#chart circle").last.hover(force=True)
    expect(page.locator(".chart-tip")).not_to_contain_text("987 of")
    page.route("**/api/window?*", with_other_clicks)
    expect(page.locator(".chart-tip")).to_contain_text("987 of 50,000")
    expect(page.locator(".chart-tip")).to_be_visible()
    expect(entry).to_have_attribute("aria-pressed", "false")
    expect(entry).to_be_focused()
    expect(page.locator('.line[data-colour="orange"]')).to_have_count(0)
    page.unroute_all(behavior="wait")


def test_a_touch_leaves_the_tip_until_one_elsewhere(browser, site):
    with browser.new_page(has_touch=True) as page:
        show(page, site, "steady")
        page.tap("#chart > svg")
        expect(page.locator(".chart-tip")).to_contain_text("Observed")
        expect(page.locator(".chart-tip")).to_be_visible()
        page.tap("#ad-name")
        expect(page.locator(".chart-tip")).to_be_hidden()


def test_paging_and_search(page, site):
    page.goto(site.url)
    page.locator("#fleet").get_by_label("Next page").click()
    expect(page.locator("#fleet .pager span")).to_contain_text(f"{len(AD_IDS)} of {len(AD_IDS)}")
    page.fill("#search", "DROP")
    expect(page.locator("#fleet tbody bdi")).to_have_text(["a-small-drop", "big-drop"])
    page.fill("#search", "no such ad")
    expect(page.locator("#fleet .nothing")).to_be_visible()


def test_odd_ids_are_found_linked_and_shown_as_text(page, site):
    page.goto(site.url)
    for ad_id in ODD_IDS:
        page.fill("#search", ad_id.split("\n")[0])
        name = page.locator("#fleet tbody bdi").first
        expect(name).to_have_attribute("title", ad_id)
        name.click()
        expect(page.locator("#ad-name bdi")).to_have_attribute("title", ad_id)
        assert page.locator("#ad-name").text_content() == ad_id
        expect(page.locator("#chart circle")).to_have_count(29)
        expect(page.locator("main img")).to_have_count(0)


def test_an_unknown_ad_and_one_with_a_single_incomplete_bucket(page, site):
    show(page, site, f"{MARKUP}?")
    expect(page.locator("#ad-notice")).to_contain_text(f"There is no ad '{MARKUP}?'")
    show(page, site, "no-clicks-yet")
    expect(page.locator("#chart .incomplete > *")).to_have_count(1)
    assert "NaN" not in page.inner_html("main")


def test_a_narrow_screen_needs_no_sideways_scrolling(page, site):
    page.set_viewport_size({"width": 340, "height": 700})
    show(page, site, "x" * 512)
    page.hover("#chart > svg")
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    tooltip = page.locator(".chart-tip").bounding_box()
    assert 0 <= tooltip["x"] <= 340 - tooltip["width"]


def test_it_follows_the_systems_colour_scheme(page, site):
    page.goto(site.url)
    for scheme, bright in (("light", True), ("dark", False)):
        page.emulate_media(color_scheme=scheme)
        red = re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]
        assert (int(red) > 128) == bright


def test_hours_are_shown_in_the_fleets_zone(page):
    with memory_site(hourly_history("a"), interval="hour", timezone="Asia/Tokyo") as hourly:
        show(page, hourly, "a")
        expect(page.locator("#ad-state")).to_contain_text("Jan 13, 16:00 GMT+9")
        expect(page.locator("#chart .x-axis text", has_text="Jan 12")).to_be_visible()


def test_it_asks_for_the_token(page):
    with memory_site(token=TOKEN) as locked:
        page.goto(locked.url)
        page.fill("#token", "wrong")
        page.press("#token", "Enter")
        expect(page.locator("#refused")).to_be_visible()
        page.fill("#token", TOKEN)
        page.press("#token", "Enter")
        expect(page.locator("#ad-name")).to_have_text("Whole fleet")
        page.reload()
        expect(page.locator("#ad-name")).to_have_text("Whole fleet")
        assert TOKEN not in page.url


def test_it_goes_from_empty_to_live_to_down_and_back_without_a_reload(page, own_redis):
    with redis_site(own_redis) as live:
        page.goto(live.url)
        expect(page.locator("#no-worker")).to_be_visible()
        feed_redis(Settings(redis=own_redis.url), history("first"))
        expect(page.locator("#fleet tbody bdi")).to_have_text("first")
        own_redis.kill()
        expect(page.locator("#problem")).to_contain_text(f"Redis at {own_redis.address}")
        expect(page.locator("#status")).to_have_text("Not live")
        own_redis.start()
        expect(page.locator("#problem")).to_be_hidden()
