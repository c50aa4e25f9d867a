import pytest
from playwright.sync_api import expect

from ctrstream.settings import Settings
from devtools.servers import Redis
from tests.service.ui.web.fleets import feed_redis
from tests.service.ui.web.sites import memory_site, redis_site

expect.set_options(timeout=30_000)


@pytest.fixture
def own_redis(tmp_path):
    """Empty, and a test may stop it."""
    with Redis(tmp_path) as server:
        yield server


@pytest.fixture(scope="module", params=["memory", "redis"])
def site(request, tmp_path_factory):
    """The known fleet, from each store."""
    if request.param == "memory":
        with memory_site() as running:
            yield running
    else:
        with Redis(tmp_path_factory.mktemp("redis")) as server, redis_site(server) as running:
            feed_redis(Settings(redis=server.url, redis_groups=5))
            yield running


@pytest.fixture
def page(browser):
    """Fails the test on any script error or breach of the Content-Security-Policy."""
    page, faults = browser.new_page(viewport={"width": 1360, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
    yield page
    page.close()
    assert [fault for fault in faults if not fault.startswith("Failed to load resource")] == []
