import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from ctronline.estimator import Estimator
from ctronline.models import make_engine
from ctrstream.pipeline import load_kernels
from devtools.servers import MissingProgramError, Redis
from tests import shared_kafka
from tests.deployment import CLIENTS, Deployment

pytest_plugins = ["tests.intent_logs"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail every test that would be skipped")
    parser.addoption("--chaos", action="store_true", help="run the long form of the fault suite")
    parser.addoption("--fault-seed", type=int, default=0, help="seed of the fault suite's events and timings")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    if call.excinfo and call.excinfo.errisinstance(MissingProgramError):
        call.excinfo = pytest.ExceptionInfo.from_exception(_as_skip(call.excinfo.value))
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipping is not allowed: {report.longrepr}"
    return report


def _as_skip(error):
    try:
        pytest.skip(str(error))
    except pytest.skip.Exception as skipped:
        return skipped


@pytest.fixture(autouse=True, scope="session")
def _no_settings_from_outside():
    for name in [name for name in os.environ if name.startswith("CTRONLINE_")]:
        del os.environ[name]


def pytest_sessionstart(session):
    if getattr(session.config.option, "numprocesses", 0):  # Compile once, not in every process at the same time.
        load_kernels(Estimator(make_engine("day")))


def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput"):
        shared_kafka.stop(session.config._tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def kafka(tmp_path_factory, worker_id):
    folder = tmp_path_factory.getbasetemp()
    return shared_kafka.find_or_start(folder if worker_id == "master" else folder.parent)


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("Install chromium. On Debian: apt install chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*quiet, "--no-first-run"])


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def deploy(kafka, redis, tmp_path):
    """Makes deployments, each under a prefix of its own, and ends their workers afterwards."""
    made = []

    def make(**settings):
        made.append(Deployment(tmp_path, **{"kafka": kafka.address, "redis": redis.url} | settings))
        return made[-1]

    yield make
    for deployment in made:
        deployment.close()
        for worker in deployment.workers:  # Shown if the test failed.
            print(f"--- {worker.log.name}\n{worker.log.read_text()[-3000:]}")
