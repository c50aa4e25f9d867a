"""What can be checked without a Docker engine: the resolved file, and its scripts run outside a container."""

import os
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from devtools.servers import free_port, is_listening
from tests.deploy.files import compose_services, run
from tests.deployment import wait_for


def outside_a_container(deployment, **changes):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return deployment.environment(**changes) | {"PATH": path}


def test_ports_are_published_on_loopback_only():
    assert {port["host_ip"] for each in compose_services().values() for port in each.get("ports", [])} == {"127.0.0.1"}


def test_kafka_advertises_the_port_that_is_published():
    kafka = compose_services(KAFKA_PORT="19999")["kafka"]
    (port,) = kafka["ports"]
    assert port["published"] == "19999"
    assert "HOST://127.0.0.1:19999" in kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"HOST://:{port['target']}" in kafka["environment"]["KAFKA_LISTENERS"]


def test_the_feed_counts_nothing_twice_however_often_it_starts(deploy, tmp_path):
    deployment, feed = deploy(), compose_services()["feed"]
    worker = deployment.worker()

    def start_feed():
        quick = ["--pace", "0", "--ads", "5"]
        run(*feed["entrypoint"], *feed["command"], *quick, cwd=tmp_path, env=outside_a_container(deployment))
        deployment.wait_until_read()
        return len(deployment.read("events"))

    (tmp_path / "first-day").write_text("2025-03-01\n")  # As left by a start on another day.
    sent = start_feed()
    assert max(bucket for _, bucket in deployment.rows()) == "2025-06-28"
    assert start_feed() == sent
    (tmp_path / "finished").unlink()  # As if it had been interrupted.
    assert start_feed() == 2 * sent
    assert worker.metric("events_total", outcome="accepted") == sent


@contextmanager
def page(deployment, folder, token=""):
    """Yields a function from a token to the status of an API request."""
    web, port = compose_services(CTRONLINE_TOKEN=token)["web"], free_port()
    environment = outside_a_container(deployment, port=port, token=web["environment"]["CTRONLINE_TOKEN"])

    def status(bearer):
        request = urllib.request.Request(f"http://127.0.0.1:{port}/api/fleet", None, {"Authorization": bearer})
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return response.status
        except urllib.error.HTTPError as error:
            return error.code

    with subprocess.Popen([*web["entrypoint"], *web["command"]], cwd=folder, env=environment) as process:
        try:
            wait_for(lambda: is_listening(port) or process.poll() is not None, "the page")
            yield status
        finally:
            process.terminate()


def test_the_page_gets_a_private_token_that_lasts(deploy, tmp_path, capfd):
    deployment, file = deploy(), tmp_path / "token"
    with page(deployment, tmp_path) as status:
        token = file.read_text().strip()
        assert (status("Bearer"), status(f"Bearer {token}")) == (401, 200)
    assert file.stat().st_mode & 0o077 == 0
    with page(deployment, tmp_path) as status:
        assert status(f"Bearer {token}") == 200
    with page(deployment, tmp_path, "chosen-by-the-operator") as status:
        assert (status(f"Bearer {token}"), status("Bearer chosen-by-the-operator")) == (401, 200)
    assert token not in "".join(capfd.readouterr())
