"""The demonstration, as a command and in the browser."""

import os
import pty
import re
import signal

from playwright.sync_api import expect

from ctrstream.ui.demo import LIVE_DAYS, Demo
from tests.service.ui.web.sites import announced_site, command


def test_without_a_terminal_it_ends_by_itself_with_a_summary():
    with command("demo", "--port", 0) as process:
        output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    raw, filtered, smoothed = map(float, re.findall(r"^(?:clicks|filtered|smoothed).*?([\d.]+)%", output, re.M))
    assert raw > filtered > smoothed
    assert int(re.search(r"recovered +(\d+)", output)[1]) > 0


def test_on_a_terminal_it_serves_until_interrupted():
    ours, theirs = pty.openpty()
    with (
        command("demo", "--port", 0, "--ads", 3, "--pace", 0.01, stdout=theirs) as process,
        os.fdopen(ours, encoding="utf-8") as terminal,
    ):
        os.close(theirs)
        site = announced_site(terminal)
        assert any("stays up until Ctrl-C" in line for line in terminal)
        assert site.get("/api/fleet")["ads"] == 3
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0


def test_the_counts_agree_with_the_store():
    demo = Demo(60, seed=1)
    silent = []
    for _ in range(LIVE_DAYS // 2):
        demo.stream()
        census = demo.service.ads.census()
        assert demo.incidents()["open"] == census.open_incidents
        silent.append(census.ads - census.active)
    assert silent[-1] < max(silent)  # Paused ads fall silent, and come back.


def test_it_tells_its_story_within_a_minute_at_the_usual_pace():
    demo = Demo(200, seed=0)
    for _ in range(40):
        demo.stream()
    groups = demo.service.groups
    told = {(each.group, each.signal, each.cause) for each in (*groups.open_incidents(), *groups.ended_incidents())}
    assert told >= {
        ("campaign=Spring sale", "drop", "rate"),
        ("campaign=Brand", "drop", "mix"),
        ("campaign=New arrivals", "volume", None),
        ("all", "drop", "rate"),
    }
    assert groups.delay.median_seconds > 0


def test_a_campaigns_drop_opens_while_one_watches_and_the_page_says_when_the_stream_ends(page):
    with command("demo", "--port", 0, "--ads", 40, "--pace", 0.05, "--seconds", 120) as process:
        page.goto(announced_site(process.stdout).url)
        expect(page.locator("#about")).to_contain_text("Simulated fleet")
        page.locator("#groups a", has_text="Spring sale").click()
        expect(page.locator("#stories")).to_contain_text("own CTRs moved")
        expect(page.locator("#status")).to_have_text("The stream has ended", timeout=100_000)
