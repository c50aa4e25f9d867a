"""Incidents in a real Alertmanager."""

import json
import re
import threading
import time
import urllib.request
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ctrstream.alerts import alertmanager as sending
from ctrstream.errors import UnavailableError
from devtools.servers import Alertmanager
from tests.deployment import wait_for
from tests.workloads import message

TODAY = datetime.now(UTC).date()


@pytest.fixture
def alertmanager(tmp_path):
    with Alertmanager(tmp_path / "alertmanager", "route: {receiver: nobody}\nreceivers: [{name: nobody}]") as server:
        yield server


def firing(server):
    with urllib.request.urlopen(f"{server.url}/api/v2/alerts", timeout=10) as response:
        return json.load(response)


def history(ad_id, broken, ended=TODAY, **fields):
    return [
        message(ad_id, ended - timedelta(ago), impressions=50_000, clicks=0 if broken and ago == 1 else 1000, **fields)
        for ago in range(20, 0, -1)
    ]


def test_an_alert_has_its_labels_outlives_its_worker_and_resolves(deploy, alertmanager):
    deployment = deploy(alertmanager=alertmanager.url, alert_refresh=3)
    worker, labels = deployment.worker(), {"campaign": "spring", "alertname": "Mine"}
    old = history("old", True, ended=TODAY - timedelta(30))
    deployment.send(history('a "b"', True, labels=labels) + history("fine", False) + old)
    (alert,) = wait_for(lambda: firing(alertmanager), "the alert")
    assert alert["labels"] == {
        "alertname": "CtrDrop",
        "ad_id": 'a "b"',
        "campaign": "spring",
        "service": deployment.settings.prefix,
        "severity": "warning",
    }
    assert "down 100%" in alert["annotations"]["summary"]
    assert len(deployment.read("alerts")) == 2  # The old one is on the topic, but pages nobody.

    deployment.worker().wait_until_reading()
    worker.kill()
    until = time.monotonic() + 18  # Longer than an alert lasts without a refresh.
    while time.monotonic() < until:
        assert [each["startsAt"] for each in firing(alertmanager)] == [alert["startsAt"]]
        time.sleep(0.5)
    deployment.send([message('a "b"', TODAY - timedelta(1), impressions=50_000, clicks=1000, mode="replace")])
    wait_for(lambda: not firing(alertmanager), "the alert to resolve", seconds=10)


def test_a_broken_tracker_is_one_alert_even_if_alertmanager_was_down(deploy, alertmanager):
    deployment = deploy(alertmanager=alertmanager.url, alert_refresh=1)
    alertmanager.kill()
    worker = deployment.worker()
    deployment.send([each for number in range(40) for each in history(f"ad{number}", True)])
    wait_for(lambda: worker.metric("alertmanager_posts_total", result="failed") > 0, "a failed delivery")
    deployment.wait_until_read()
    alertmanager.start()
    (alert,) = wait_for(lambda: firing(alertmanager), "the alert")
    assert alert["labels"]["alertname"] == "CtrFleetDrop"
    assert "whole fleet's CTR is down 100%" in alert["annotations"]["summary"]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308, 200])
def test_a_redirect_or_a_login_page_is_no_delivery(status):
    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.send_response(status if self.command == "POST" else 200)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Type", "text/html" if status == 200 else "application/json")
            self.end_headers()

        do_GET = do_POST  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with pytest.raises(UnavailableError, match="web page" if status == 200 else "redirects"):
            sending.Alertmanager(f"http://127.0.0.1:{server.server_port}", 5).post([{}])
        server.shutdown()


def test_a_spike_is_an_alert_of_lower_severity_and_can_turn_into_a_drop(deploy, alertmanager):
    deployment = deploy(alertmanager=alertmanager.url, alert_refresh=1)
    deployment.worker()
    deployment.send(
        [
            message("a", TODAY - timedelta(ago), impressions=50_000, clicks=3000 if ago < 4 else 1000)
            for ago in range(30, 1, -1)
        ]
    )
    (alert,) = wait_for(lambda: firing(alertmanager), "the alert")
    assert (alert["labels"]["alertname"], alert["labels"]["severity"]) == ("CtrSpike", "info")
    assert re.fullmatch(r"CTR is up (19|20)\d% since .*\. [34],\d+ extra clicks\.", alert["annotations"]["summary"])
    deployment.send([message("a", TODAY - timedelta(1), impressions=50_000, clicks=0)])
    wait_for(lambda: "CtrDrop" in [each["labels"]["alertname"] for each in firing(alertmanager)], "the drop's alert")
    deployment.wait_until_read()
    assert {each["signal"] for each in deployment.read("alerts")} == {"drop", "spike"}
