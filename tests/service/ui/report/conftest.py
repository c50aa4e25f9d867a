import pytest

from tests.service.ui.report.fleets import case, run_report


@pytest.fixture(scope="session")
def reports(tmp_path_factory):
    """Gives a case and its page, made once."""
    made = {}

    def get(name):
        if name not in made:
            chosen = case(name)
            result, path = run_report(tmp_path_factory.mktemp(name), chosen.events, *chosen.flags)
            assert result.exit_code == 0, result.output
            made[name] = chosen, path
        return made[name]

    return get


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if it logs an error or asks for anything but itself."""
    context = browser.new_context(
        viewport={"width": 1440, "height": 1000}, timezone_id="America/Los_Angeles", offline=True
    )
    faults = []

    def open_page(path):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("#ctr .line", state="attached")
        return page

    yield open_page
    context.close()
    assert not faults
