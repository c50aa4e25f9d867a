"""The demonstration, as a command and in the browser."""

import os
import pty
import re
import signal

from playwright.sync_api import expect

from ctrstream.ui.demo import HISTORY_DAYS, LIVE_DAYS, Demo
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
    demo.stream(HISTORY_DAYS)
    silent = []
    for _ in range(LIVE_DAYS):
        demo.stream()
        census = demo.store.census()
        assert demo.incidents()["open"] == census.open_incidents
        silent.append(census.ads - census.active)
    assert silent[-1] < max(silent)  # Paused ads fall silent, and come back.


def test_a_drop_opens_and_recovers_while_one_watches(page):
    with command("demo", "--port", 0, "--pace", 0.3, "--seconds", 120) as process:
        page.goto(announced_site(process.stdout).url)
        expect(page.locator("#about")).to_contain_text("Simulated fleet")
        expect(page.locator("#chart circle").first).to_be_visible()
        date = page.inner_text("#ad-state .muted")
        at_first, opened = set(page.locator("#open .name bdi, #ended .name bdi").all_inner_texts()), set()
        for _ in range(200):
            opened |= set(page.locator("#open .name bdi").all_inner_texts()) - at_first
            if recovered := opened & set(page.locator("#ended .name:has(.recovered) bdi").all_inner_texts()):
                break
            page.wait_for_timeout(250)
        assert recovered
        expect(page.locator("#ad-state .muted")).not_to_have_text(date)
