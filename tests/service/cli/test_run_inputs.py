"""What `run` makes of blanks, segments, long periods, labels and files that swell."""

import json
import os
import subprocess
import sys
import zipfile
from datetime import date
from itertools import pairwise

import openpyxl
import polars as pl
import pytest
from click.testing import CliRunner

import ctronline
from ctrstream.cli import main


@pytest.fixture
def run(tmp_path):
    def call(content, *flags, name="in.csv", status=0):
        (tmp_path / name).write_text(content)
        arguments = ["run", tmp_path / name, "--out", tmp_path / "out.csv", "--alerts", tmp_path / "alerts.csv", *flags]
        done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output if status else (pl.read_csv(tmp_path / "out.csv"), pl.read_csv(tmp_path / "alerts.csv"))

    return call


def broken_ad(last=0.0):
    return pl.DataFrame(
        {
            "ad_id": "a",
            "timestamp": pl.date_range(date(2026, 1, 1), date(2026, 1, 20), eager=True),
            "impressions": 50_000,
            "clicks": [1000.0] * 19 + [last],
        }
    )


@pytest.mark.parametrize("blank", [None, float("nan")])
def test_a_blank_count_is_missing_in_events_and_zero_in_an_export(run, blank):
    events = broken_ad(blank)
    rows, incidents = run(events.write_csv())
    assert (rows["complete"][-1], incidents.height) == (False, 0)
    assert ctronline.incidents(events).is_empty()
    assert run(events.fill_nan(None).rename({"timestamp": "Day"}).write_csv())[1]["drop"].to_list() == [1]


@pytest.mark.parametrize(
    ("rows", "total"),
    [
        ("Device,Cost|Mobile,$1.50,400,4|Tablet,$2,100,1", (500, 5)),
        ("Device,Cost|Mobile,$1.50,400,4|Tablet,$2,100,1|Mobile,$1.70,450,6", (550, 7)),
        ("Exported,CTR|2026-03-14 10:00,1%,400,4|2026-03-15 10:00,1.2%,450,6", (450, 6)),
        ("Site ID,Age|17,18-24,400,4|18,18-24,100,1|18,65+,100,1", (600, 6)),
    ],
)
def test_the_mode_replace_sums_each_segments_last_row(run, rows, total):
    more, *rows = rows.split("|")
    lines = [f"Day,Campaign,{more},Impr.,Clicks", *(f"2026-03-13,Kite,{row}" for row in rows)]
    assert run("\n".join(lines), "--mode", "replace")[0]["impressions", "clicks"].rows() == [total]


def test_the_mode_replace_sums_a_days_hours(run):
    content = "Day,Hour,Impr.,Clicks\n" + "".join(f"2026-03-13,{hour},100,2\n" for hour in [*range(24), 5])
    assert run(content, "--mode", "replace")[0]["impressions", "clicks"].rows() == [(2400, 48)]


@pytest.mark.parametrize(
    ("start", "end"),
    [("Début des rapports", "Fin des rapports"), ("date_start", "date_stop"), ("Berichtsende", "Berichtsbeginn")],
)
@pytest.mark.parametrize("last", ["2026-03-31", "2026-01-02"])
def test_rows_that_span_days_are_refused_under_any_heading(run, start, end, last):
    content = f"{start},{end},Ad,Impressions,Clicks\n2026-01-01,{last},a,9000,90\n2026-01-01,{last},b,600,3\n"
    assert "covers several days" in run(content, "--timestamp-field", start, status=1)


@pytest.mark.parametrize(
    "times", [("2026-01-01", "2026-01-02", "2026-01-03"), ("2026-01-01T23:00", "2026-01-02T00:00", "2026-01-02T01:00")]
)
def test_periods_that_exclude_their_ends_are_read(run, times):
    content = "start,end,Impressions,Clicks\n" + "".join(f"{start},{end},100,2\n" for start, end in pairwise(times))
    assert run(content, "--timestamp-field", "start")[0]["impressions"].to_list() == [100, 100]


def test_labels_from_columns_and_paths(run):
    events = broken_ad().cast({"clicks": pl.Int64})
    table = events.with_columns(pl.lit("Été").alias("Ad set"), more=pl.lit('{"team": "red"}'))
    nested = events.with_columns(a=pl.struct(b=pl.lit("x")), c=pl.struct(d=pl.lit(7)))
    assert json.loads(run(table.write_csv(), "--labels-field", "Ad set,more,ad_id")[1]["labels"][0]) == {
        "Ad_set": "Été",
        "team": "red",
        "ad_id": "a",
    }
    assert json.loads(
        run(nested.write_ndjson(), "--labels-field", "a.b,c.d,ad_id", name="in.jsonl")[1]["labels"][0]
    ) == {"a_b": "x", "c_d": "7", "ad_id": "a"}
    assert "--labels-field" in run(nested.write_ndjson(), "--labels-field", "a.typo", name="in.jsonl", status=1)


def swollen_parquet(path):
    rows = pl.DataFrame({"timestamp": "2026-01-01", "impressions": [5] * 100_000, "clicks": 1})
    rows.with_columns(ad_id=pl.lit("x" * (1 << 20), pl.Categorical)).write_parquet(path, statistics=False)


def swollen_workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["ad_id", "timestamp", "impressions", "clicks"])
    book.save(sound := path.with_name("sound.xlsx"))
    with zipfile.ZipFile(sound) as parts, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in parts.namelist():
            archive.writestr(
                name, parts.read(name).replace(b"</sheetData>", b"<row>%s</row></sheetData>" % (b"<c/>" * 3_900_000))
            )


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [("a.parquet", swollen_parquet, "unpacks to over"), ("a.xlsx", swollen_workbook, "columns")],
)
def test_small_files_that_swell_are_refused_in_little_memory(tmp_path, name, make, reason):
    make(tmp_path / name)
    with subprocess.Popen(
        [sys.executable, "-m", "ctrstream", "run", tmp_path / name, "--out", tmp_path / "out.csv"],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        message = process.stderr.readline()
        peak = os.wait4(process.pid, 0)[2].ru_maxrss
    assert reason in message
    assert peak < 900_000  # Kilobytes, as the child may count our own too. Read whole, each takes over 1,400,000.
