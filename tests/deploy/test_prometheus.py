"""The rules under promtool, and the rules and dashboard in a real Prometheus that scrapes real workers."""

import json
import math
import re
import urllib.parse
import urllib.request
from functools import partial
from pathlib import Path

import yaml

from devtools.servers import Prometheus, free_port
from tests.deploy.files import DEPLOY, promtool, read_yaml, rules
from tests.deployment import wait_for
from tests.workloads import LAG, untidy_messages

CASES = Path(__file__).with_name("rule_cases.yml")
DASHBOARD = json.loads((DEPLOY / "grafana" / "dashboards" / "ctronline.json").read_text())


def test_the_configuration_is_valid():
    promtool("check", "config", DEPLOY / "prometheus" / "prometheus.yml")


def test_each_alert_fires_when_it_should_and_only_then():
    promtool("test", "rules", CASES)
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    fired = {check["alertname"] for check in checks if check["exp_alerts"]}
    assert fired == {rule["alert"] for rule in rules() if "alert" in rule}


def scraping(ports):
    """The shipped configuration, with these workers in place of Compose's, and quicker."""
    configuration = read_yaml("prometheus/prometheus.yml")
    del configuration["alerting"]
    configuration["global"] = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
    configuration["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in configuration["rule_files"]]
    configuration["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{port}" for port in ports]
    return yaml.safe_dump(configuration)


def ask(prometheus, path, **parameters):
    url = f"{prometheus.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
    with urllib.request.urlopen(url, timeout=10) as response:
        return json.load(response)["data"]


def has_data(prometheus, query, legend=""):
    """A number, in a series that has the labels which the legend shows."""
    return any(
        math.isfinite(float(series["value"][1])) and set(re.findall(r"{{(\w+)}}", legend)) <= series["metric"].keys()
        for series in ask(prometheus, "query", query=query)["result"]
    )


def test_the_dashboard_and_the_rules_find_their_data(deploy, tmp_path):
    messages, ports = untidy_messages(0), [free_port(), free_port()]
    deployment = deploy(lag=LAG, watch_ads=messages[0][0].decode())
    _, doomed = [deployment.worker(metrics_port=port) for port in ports]
    with Prometheus(tmp_path / "prometheus", scraping(ports)) as prometheus:
        wait_for(lambda: has_data(prometheus, "sum(up) == 2"), "both workers to be scraped")
        doomed.wait_until_reading().stop()  # So that there is an alert to list.
        half = len(messages) // 2
        deployment.send(messages[:half])
        wait_for(lambda: has_data(prometheus, "ctronline_stage_seconds_count"), "a first batch, for rates to start at")
        deployment.send(messages[half:])
        deployment.wait_until_read()

        variable = next(each for each in DASHBOARD["templating"]["list"] if each["name"] == "service")
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        (service,) = ask(prometheus, f"label/{label}/values", **{"match[]": selector})
        for panel in DASHBOARD["panels"]:
            for target in panel["targets"]:
                query = target["expr"].replace("$service", service).replace("$__rate_interval", "2m")
                legend = target.get("legendFormat", "")
                wait_for(partial(has_data, prometheus, query, legend), f"data for {query}", 30)

        for rule in rules():
            selectors = re.findall(r"\b(?:up|(?:service:)?ctronline_[\w:]+|process_\w+)\b(?:{.*?})?", rule["expr"])
            assert selectors, rule
            for selector in selectors:
                daily = selector.replace('interval="hour"', 'interval="day"')
                wait_for(partial(has_data, prometheus, daily), f"data for {daily}", 70)  # A recording rule runs later.
        loaded = [rule for group in ask(prometheus, "rules")["groups"] for rule in group["rules"]]
        assert [rule["health"] for rule in loaded] == ["ok"] * len(rules())
        assert has_data(prometheus, f'ALERTS{{alertname="CtrWorkerDown", instance="127.0.0.1:{ports[1]}"}}')
