"""The commands that need no server."""

import json
import subprocess
import sys
from datetime import date, timedelta

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import ctronline
from ctrstream.cli import main
from ctrstream.files import sorting
from ctrstream.settings import load_settings
from ctrstream.sources import files
from ctrstream.wire.messages import Row
from devtools.generated import generated_files

HEADER = "ad_id,timestamp,impressions,clicks\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize("kind", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("interval", ["day", "hour"])
def test_every_format_gives_the_librarys_rows(kind, interval):
    call(f"simulate --ads 5 --days 9 --interval {interval} --out events.{kind}")
    call(f"simulate --ads 5 --days 9 --interval {interval} --out same.parquet")
    assert "for 5 ads" in call(f"run events.{kind} --interval {interval} --lag 4 --out rows.{kind}")
    expected = ctronline.estimate(pl.read_parquet("same.parquet"), interval, lag=4)
    rows = {"csv": pl.read_csv, "parquet": pl.read_parquet, "jsonl": pl.read_ndjson}[kind](f"rows.{kind}")
    assert rows.columns == list(Row.__struct_fields__)
    if kind != "parquet":
        assert rows["bucket"].str.contains(r"^\d{4}-\d\d-\d\d" + ("$" if interval == "day" else r"T\d\d:00:00Z$")).all()
        rows = rows.with_columns(pl.col("bucket").str.strptime(expected.schema["bucket"])).cast(expected.schema)
    assert_frame_equal(rows, expected, check_exact=True)


def test_a_file_too_large_for_memory_gives_the_same_rows(monkeypatch, tmp_path):
    events = ctronline.simulate(ctronline.Fleet(30, 40)).sample(fraction=1, shuffle=True, seed=0)
    events.write_parquet("events.parquet")
    whole = files.read_chunks

    def in_pieces(path, settings):
        for chunk in whole(path, settings):
            for start in range(0, chunk.frame.height, 100):
                yield chunk._replace(frame=chunk.frame[start : start + 100], lines=chunk.lines[start : start + 100])

    monkeypatch.setattr(files, "read_chunks", in_pieces)
    monkeypatch.setattr(files, "_BATCH_EVENTS", 90)
    monkeypatch.setattr(sorting, "_BYTES_IN_MEMORY", 1000)
    call("run events.parquet --out rows.parquet")
    assert_frame_equal(pl.read_parquet("rows.parquet"), ctronline.estimate(events), check_exact=True)


def test_unusable_rows_are_named_by_line_and_the_rest_is_kept(tmp_path):
    rows = [
        "a,2026-01-01,10,1",
        ",2026-01-01,10,1",
        "a,2026-01-02,ten,1",
        f"a,{date.today() + timedelta(9)},10,1",
        "a,2026-01-03,10,20",
    ]
    (tmp_path / "events.csv").write_text(HEADER + "\n".join(rows))
    said = call("run events.csv --out rows.csv", status=3)
    assert all(f"events.csv, line {line}:" in said for line in (3, 4, 5))
    assert pl.read_csv("rows.csv")["clicks"].to_list() == [1, 20]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run events.csv --out events.csv", "overwrite"),
        ("run events.csv --out kept.csv --alerts ./kept.csv", "overwrite"),
        ("run events.csv --out rows.txt", "End its name"),
        ("run events.csv --out nowhere/rows.csv", "folder that exists"),
        ("run events.csv --out kept.csv --interval hour", "time of day"),
        ("run events.csv --out kept.csv --timezone Mars", "Unknown time zone"),
        ("run events.csv --out kept.csv --lag -1", "`lag`"),
        ("run events.csv --out kept.csv --model events.csv", "not a model file"),
        ("run events.csv --out kept.csv --particles 500", "--engine bootstrap"),
        ("run events.csv --out kept.csv --engine bootstrap --sigma-v -1", "sigmas.v"),
        ("backtest events.csv", "more than 7 buckets"),
        ("fit events.csv --grid", "as far apart as the horizon"),
    ],
)
def test_a_mistake_gets_a_message_and_spoils_no_file(tmp_path, line, cause):
    contents = {"events.csv": HEADER + "a,2026-01-01,10,1\n", "kept.csv": "mine"}
    for name, text in contents.items():
        (tmp_path / name).write_text(text)
    assert cause in call(line, status=1)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == contents


def test_ids_stay_exact_but_no_spreadsheet_runs_one(tmp_path):
    ids = ["007", "12345678901234567890", "-5", "広告", '=HYPERLINK("x")', "@a"]
    pl.DataFrame({"ad_id": ids, "timestamp": "2026-01-01", "impressions": 9, "clicks": 1}).write_csv("events.csv")
    call("run events.csv --out rows.csv"), call("run events.csv --out rows.jsonl")
    assert pl.read_ndjson("rows.jsonl")["ad_id"].to_list() == ids
    assert pl.read_csv("rows.csv", infer_schema=False)["ad_id"].to_list() == ids[:4] + [f"'{each}" for each in ids[4:]]


def test_alerts_carry_their_labels(tmp_path):
    days = [
        {"ad_id": "a", "timestamp": f"2026-01-{day:02}", "impressions": 9000, "clicks": 200 * (day < 20)}
        for day in range(1, 21)
    ]
    days[3]["labels"] = {"country": "JP", "campaign": 7}
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, days)))
    assert "1 incident" in call("run events.jsonl --out rows.csv --alerts alerts.jsonl")
    incident = json.loads((tmp_path / "alerts.jsonl").read_text())
    assert (incident["onset"], incident["labels"]) == ("2026-01-20", {"country": "JP", "campaign": "7"})
    call("run events.jsonl --out rows.csv --alerts none.csv --min-lost-clicks 1000")
    assert pl.read_csv("none.csv").shape == (0, len(incident))


def test_fitting_forecasting_and_backtesting():
    call("simulate --ads 12 --days 40 --out events.parquet")
    events = pl.read_parquet("events.parquet")
    assert "that the fit did not see" in call("fit events.parquet --out fleet.json")
    call("forecast events.parquet --horizon 3 --model fleet.json --out ahead.parquet")
    assert_frame_equal(pl.read_parquet("ahead.parquet"), ctronline.forecast(events, 3, model=ctronline.fit(events)))
    assert "ad-12" in call("fit events.parquet --grid --horizon 2 --out grid.json --table sigmas.parquet")
    assert_frame_equal(pl.read_parquet("sigmas.parquet"), ctronline.fit_grid(events, horizon=2))
    assert "collapsed" in call("run events.parquet --model grid.json --particles 50 --components --out rows.csv")
    assert "holiday_effect" in pl.read_csv("rows.csv").columns
    assert "last 28 days" in call("backtest events.parquet --out scores.parquet")
    assert_frame_equal(pl.read_parquet("scores.parquet"), ctronline.backtest(events))


def test_flags_win_over_the_environment_which_wins_over_the_file(tmp_path, monkeypatch):
    file = tmp_path / "ctr.toml"
    file.write_text('lag = 1\nprefix = "file"\ncountry = "JP"\nholidays = [2026-12-24]\n[calendars.us]\ncountry = "US"')
    monkeypatch.setenv("CTRONLINE_LAG", "2")
    monkeypatch.setenv("CTRONLINE_PREFIX", "environment")
    monkeypatch.setenv("CTRONLINE_KAFKA_PASSWORD", "secret")
    settings = load_settings({"lag": "3", "prefix": None}, file)
    assert (settings.lag, settings.topic("events"), settings.country) == (3, "environment.events", "JP")
    assert (settings.holidays, settings.calendars["us"].country) == ((date(2026, 12, 24),), "US")
    assert "secret" not in repr(settings)
    file.write_text("lagg = 1")
    with pytest.raises(ctronline.InputError, match="lagg"):
        load_settings({}, file)


def test_help_loads_nothing_heavy():
    code = (
        "import sys, ctrstream.cli; print({'numba', 'numpy', 'polars', 'redis', 'kafka', 'fastapi'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_the_generated_files_are_current():
    assert {path: path.read_bytes() for path in generated_files()} == generated_files()
