"""The shipped routes in a real Alertmanager, with a webhook in place of people."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import numpy as np
import polars as pl
import pytest
import yaml

from ctrstream.alerts.alertmanager import Alertmanager as Client
from devtools.servers import Alertmanager
from tests.deploy.files import read_yaml
from tests.deployment import wait_for
from tests.service.alerts.test_paging import firing, history

SECONDS = {"s": 1, "m": 60, "h": 3600}
SPEED = 60


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def alertmanager(webhook, tmp_path):
    configuration, url = read_yaml("alertmanager/alertmanager.yml"), f"http://127.0.0.1:{webhook.server_port}"
    configuration["receivers"] = [
        {"name": receiver["name"], "webhook_configs": [{"url": url}]} for receiver in configuration["receivers"]
    ]
    for route in (configuration["route"], *configuration["route"]["routes"]):
        for timer in route.keys() & {"group_wait", "group_interval"}:
            route[timer] = f"{int(route[timer][:-1]) * SECONDS[route[timer][-1]] * 1000 // SPEED}ms"
    with Alertmanager(tmp_path / "alertmanager", yaml.safe_dump(configuration)) as server:
        yield server


def post(alertmanager, name, service="ctr", each=({},)):
    Client(alertmanager.url, 10).post([{"labels": {"alertname": name, "service": service} | more} for more in each])


def notifications(alertmanager, webhook):
    """Once all that are due have come: a drop of another service, posted now, waits longest of all."""
    last = f"last-{time.monotonic_ns()}"
    time.sleep(0.5)  # Two timers that end together may be served in either order.
    post(alertmanager, "CtrDrop", last)
    wait_for(lambda: any(each["groupLabels"]["service"] == last for each in webhook.received), "a notification")
    return sorted(
        (each["receiver"], each["groupLabels"]["alertname"], len(each["alerts"]))
        for each in webhook.received
        if not each["groupLabels"]["service"].startswith("last-")
    )


def ads(count):
    return [{"ad_id": f"ad{number}", "campaign": f"c{number}", "severity": "critical"} for number in range(count)]


def test_drops_are_one_notification_whatever_their_labels(alertmanager, webhook):
    post(alertmanager, "CtrDrop", each=ads(8))
    assert notifications(alertmanager, webhook) == [("ad-operations", "CtrDrop", 8)]


def test_the_fleets_alert_stands_for_ads_that_came_before_it(alertmanager, webhook):
    post(alertmanager, "CtrDrop", each=ads(8))
    post(alertmanager, "CtrDrop", "another", each=ads(2))
    post(alertmanager, "CtrFleetDrop")
    expected = [("ad-operations", "CtrDrop", 2), ("ad-operations", "CtrFleetDrop", 1)]
    assert notifications(alertmanager, webhook) == expected


@pytest.mark.parametrize(("cause", "effect"), [("CtrNoWorkers", "CtrWorkerDown"), ("CtrStepsFailing", "CtrLagGrowing")])
def test_a_cause_stands_for_its_effects(alertmanager, webhook, cause, effect):
    post(alertmanager, cause)
    post(alertmanager, effect)
    post(alertmanager, "CtrManyRejections")
    assert notifications(alertmanager, webhook) == [("platform", "CtrManyRejections", 1), ("platform", cause, 1)]


def test_a_workers_broken_tracker_is_one_notification_and_mutes_earlier_drops(deploy, alertmanager, webhook):
    deployment = deploy(alertmanager=alertmanager.url, alert_refresh=2)
    deployment.send(history("early", True, labels={"campaign": "spring"}))
    deployment.worker()
    wait_for(lambda: webhook.received, "the first drop")
    deployment.send(
        [each for number in range(40) for each in history(f"ad{number}", True, labels={"campaign": number % 4})]
    )
    wait_for(lambda: len(webhook.received) > 1, "the fleet's alert")
    expected = [("ad-operations", "CtrDrop", 1), ("ad-operations", "CtrFleetDrop", 1)]
    assert notifications(alertmanager, webhook) == expected
    (early,) = [alert for alert in firing(alertmanager) if alert["labels"].get("ad_id") == "early"]
    assert early["status"]["state"] == "suppressed"


def story(name):
    """Nine days of hours, which end with the last whole one. A long tail of ads, and a campaign of 200 tiny ones."""
    random, (hour, ad) = np.random.default_rng(1), np.indices((220, 260)).reshape(2, -1)
    campaign, late = np.where(ad < 200, "tiny", np.where(ad < 206, "moving", "large")), hour >= 214
    volume, ctr = (
        np.where(ad < 200, 30, np.where(ad < 206, 2000, 40_000 / np.maximum(ad - 205, 1))),
        np.where(ad == 200, 0.002, 0.02),
    )
    if name == "tiny ads halve":
        ctr = np.where(late & (campaign == "tiny"), ctr / 2, ctr)
    elif name == "budget moves":
        volume = np.where(late & (campaign == "moving"), np.where(ad == 200, 10_000, 400), volume)
    elif name == "all clicks stop":
        ctr = ctr * (hour < 217)
    else:
        volume = volume * ~(late & (campaign == "moving"))
    impressions, first = random.poisson(volume), time.time() // 3600 - 220
    columns = {"ad_id": ad, "timestamp": (3600 * (first + hour)).astype(int), "impressions": impressions}
    frame = pl.DataFrame(columns | {"clicks": random.binomial(impressions, ctr), "campaign": campaign}).filter(
        impressions > 0
    )
    events = frame.with_columns(labels=pl.struct("campaign")).iter_slices(2000)
    return [(None, part.write_json().encode()) for part in events]


@pytest.mark.parametrize(
    ("name", "incident", "page"),
    [
        ("tiny ads halve", ("campaign=tiny", "drop", "rate"), "CtrGroupDrop"),
        ("budget moves", ("campaign=moving", "drop", "mix"), None),
        ("all clicks stop", ("all", "drop", "rate"), "CtrFleetDrop"),
        ("a campaign stops", ("campaign=moving", "volume", None), "CtrVolumeDrop"),
    ],
)
def test_one_cause_is_one_page(deploy, alertmanager, webhook, name, incident, page):
    deployment = deploy(interval="hour", partitions=1, alertmanager=alertmanager.url, alert_refresh=1)
    deployment.send(story(name))
    worker = deployment.worker()
    wait_for(
        lambda: (
            incident
            in [(each["group"], each["signal"], each["cause"]) for each in deployment.group_incidents().values()]
        ),
        "the incident",
    )
    if page:
        (alert,) = wait_for(lambda: firing(alertmanager), "the alert")
        assert alert["annotations"].get("cause") == incident[2]
        assert alert["generatorURL"] == f"http://127.0.0.1:8050/#{urlencode({'group': incident[0]})}"
    else:
        time.sleep(4)
    assert notifications(alertmanager, webhook) == [("ad-operations", page, 1)] * bool(page)
    if not page:
        worker.stop()
        deployment.worker(mix_alerts="on")
        (alert,) = wait_for(
            lambda: [each for each in firing(alertmanager) if "group" in each["labels"]], "the alert that was asked for"
        )
        assert (alert["labels"]["alertname"], alert["annotations"]["contributors"][:3]) == ("CtrMixShift", "200")
