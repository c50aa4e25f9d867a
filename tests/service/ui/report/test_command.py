import re

import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import ctronline
from ctrstream.cli import main
from ctrstream.ui.report import writer
from tests.service.ui.report.fleets import AWKWARD, days, events_of, run_report
from tests.service.ui.report.reading import Embedded


def test_writes_report_html_by_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    AWKWARD.write_csv("events.csv")
    assert CliRunner().invoke(main, ["report", "events.csv"]).exit_code == 0
    assert Embedded(tmp_path / "report.html").fleet["title"] == "events.csv"


def test_never_overwrites_its_input(tmp_path):
    result, _ = run_report(tmp_path, AWKWARD, "--out", str(tmp_path / "events.parquet"))
    assert "would overwrite" in result.output
    assert pl.read_parquet(tmp_path / "events.parquet").equals(AWKWARD)


def test_ads_without_a_usable_row_are_left_out(tmp_path):
    rows = [("future", "2099-01-01", 5, 1), ("a", "2025-01-01", 5, 1), ("b", "soon", 5, 1), ("c", "2025-01-01", 7, 1)]
    result, path = run_report(tmp_path, events_of(rows))
    page = Embedded(path)
    assert (result.exit_code, page.fleet["unusable"]) == (3, 2)
    assert page.table("history").select("ad_id", "impressions").rows() == [("a", 5), ("c", 7)]


@pytest.mark.parametrize(
    ("events", "flags", "message"),
    [
        (events_of([("a", "2099-01-01", 5, 1)]), (), "no usable events"),
        (pl.DataFrame({"ad_id": range(100_001), "timestamp": "2025-01-01", "type": "click"}), (), "up to 100,000 ads"),
        (
            pl.DataFrame({"ad_id": range(1000), "timestamp": "2025-01-01", "type": "click"}),
            ("--horizon", "5001"),
            "--horizon 5000 or less",
        ),
    ],
)
def test_a_refusal_keeps_the_old_page(tmp_path, events, flags, message):
    (tmp_path / "report.html").write_text("old")
    result, path = run_report(tmp_path, events, *flags)
    assert result.exit_code == 1
    assert message in result.output
    assert path.read_text() == "old"


def test_too_many_rows_shorten_the_charts_but_not_the_estimates(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_ROWS", 40)
    events = events_of(days("long", [(1000, day) for day in range(50)]) + days("short", [(10, 1)] * 3))
    result, path = run_report(tmp_path, events)
    page = Embedded(path)
    assert "charts of 1 ad show only the newest 20 days" in result.output
    assert_allclose(page.table("history")["ctr"], ctronline.estimate(events)["ctr"][30:], rtol=5e-4)
    assert page.ads["impressions"].to_list() == [50_000, 30]


def test_a_row_takes_few_bytes(reports):
    case, path = reports("day")
    assert path.stat().st_size < 25 * case.events.height


def test_the_policy_allows_only_the_pages_own_code(reports):
    policy = re.search(r'http-equiv="Content-Security-Policy" content="([^"]+)"', reports("day")[1].read_text("utf-8"))[
        1
    ]
    assert policy.startswith("default-src 'none';")
    sources = {source for directive in policy.split(";") for source in directive.split()[1:]}
    assert {source for source in sources if not source.startswith("'sha256-")} == {"'none'", "data:"}
