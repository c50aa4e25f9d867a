"""Every command, flag, variable and alert that the deployment's files name exists."""

import re

import click
import pytest

from ctrstream.cli import main
from ctrstream.settings import ENVIRONMENT_PREFIX, Settings, load_settings
from tests.deploy.files import DEPLOY, ROOT, compose_services, manifests, read_yaml, rules

VARIABLES = {ENVIRONMENT_PREFIX + name.upper() for name in [*Settings.__struct_fields__, "config"]}
DOCS = ROOT / "docs" / "deployment.md"


def settings_of(arguments, environment, monkeypatch):
    """Parses a container's command line and variables as the command would, without running it."""
    name, *flags = arguments
    given = main.commands[name].make_context(name, flags).params
    with monkeypatch.context() as patch:
        for variable, value in environment.items():
            patch.setenv(variable, value)
        return load_settings({flag: value for flag, value in given.items() if flag in Settings.__struct_fields__})


def test_variables_are_settings():
    files = [ROOT / "docker-compose.yml", DOCS, *(path for path in DEPLOY.rglob("*") if path.is_file())]
    named = {name for path in files for name in re.findall(r"CTRONLINE_[A-Z_]+", path.read_text())}
    assert "CTRONLINE_KAFKA" in named
    assert named <= VARIABLES


def test_an_unknown_flag_would_be_noticed(monkeypatch):
    with pytest.raises(click.NoSuchOption):
        settings_of(["worker", "--metric-host", "::"], {}, monkeypatch)


@pytest.mark.parametrize("name", ["worker-1", "worker-2"])
def test_compose_workers_are_where_prometheus_looks(name, monkeypatch):
    service = compose_services()[name]
    settings = settings_of(service["command"], service["environment"], monkeypatch)
    prometheus = read_yaml("prometheus/prometheus.yml")
    (scraped,) = prometheus["scrape_configs"][0]["static_configs"]
    assert settings.metrics_host == "0.0.0.0"
    assert f"{name}:{settings.metrics_port}" in scraped["targets"]
    assert scraped["labels"] == {"service": settings.prefix, "interval": settings.interval}
    (alertmanagers,) = prometheus["alerting"]["alertmanagers"][0]["static_configs"]
    assert list(settings.alertmanager) == [f"http://{address}" for address in alertmanagers["targets"]]


def test_compose_feeds_kafka_at_an_advertised_address(monkeypatch):
    services = compose_services()
    settings = settings_of(services["feed"]["command"], services["feed"]["environment"], monkeypatch)
    assert f"://{settings.kafka}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_compose_publishes_the_port_of_the_page(monkeypatch):
    web = compose_services()["web"]
    settings = settings_of(web["command"], web["environment"], monkeypatch)
    assert (settings.host, settings.port) == ("0.0.0.0", web["ports"][0]["target"])


def manifest(kind, name):
    (found,) = [each["spec"] for each in manifests() if (each["kind"], each["metadata"]["name"]) == (kind, name)]
    return found


def pod_settings(name, monkeypatch):
    (generator,) = read_yaml("kubernetes/kustomization.yaml")["configMapGenerator"]
    (container,) = manifest("Deployment", name)["template"]["spec"]["containers"]
    assert {"configMapRef": {"name": generator["name"]}} in container["envFrom"]
    return settings_of(container["args"], dict(each.split("=", 1) for each in generator["literals"]), monkeypatch)


@pytest.mark.parametrize(("name", "start"), [("ctronline-worker", "metrics_"), ("ctronline-web", "")])
def test_pods_listen_where_their_probes_ask(name, start, monkeypatch):
    settings = pod_settings(name, monkeypatch)
    (container,) = manifest("Deployment", name)["template"]["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert getattr(settings, f"{start}host") == "0.0.0.0"
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert ports[container[probe]["httpGet"]["port"]] == getattr(settings, f"{start}port")


def test_scaling_and_monitoring_follow_the_workers_settings(monkeypatch):
    settings, scaling = pod_settings("ctronline-worker", monkeypatch), manifest("ScaledObject", "ctronline-worker")
    watched = scaling["triggers"][0]["metadata"]
    assert watched["bootstrapServers"] == settings.kafka
    assert (watched["topic"], watched["consumerGroup"]) == (settings.topic("events"), settings.consumer_group)
    assert scaling["maxReplicaCount"] <= settings.partitions
    (endpoint,) = manifest("PodMonitor", "ctronline-worker")["podMetricsEndpoints"]
    labels = {each["targetLabel"]: each["replacement"] for each in endpoint["relabelings"] if "replacement" in each}
    assert labels == {"job": "ctronline", "service": settings.prefix, "interval": settings.interval}


def test_every_alert_is_documented_and_every_routed_one_exists():
    alerts = {rule["alert"] for rule in rules() if "alert" in rule} | {"CtrDrop", "CtrSpike", "CtrFleetDrop"}
    alerts |= {"CtrGroupDrop", "CtrGroupSpike", "CtrVolumeDrop", "CtrMixShift"}
    assert set(re.findall(r"^\| `(Ctr\w+)`", DOCS.read_text(), re.MULTILINE)) == alerts
    assert set(re.findall(r"Ctr\w+", (DEPLOY / "alertmanager" / "alertmanager.yml").read_text())) <= alerts
