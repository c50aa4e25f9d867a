import gzip
import io
import zipfile
from datetime import date, datetime

import openpyxl
import polars as pl
import pytest
from click.testing import CliRunner

from ctrstream.cli import main
from ctrstream.files import workbooks

HEADINGS = ["Ad ID", "Day", "Impressions", "Link clicks"]


def workbook(formats=(), **sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for place, number_format in formats:
            sheet[place].number_format = number_format
    book.save(content)
    return content.getvalue()


def edited(content, old, new):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return out.getvalue()


def test_a_workbook_keeps_ids_dates_and_lines(read):
    rows = [
        *(["Report"], [], HEADINGS, [None, None, 99999, 99]),
        ["007", date(2024, 2, 1), 9380, None],
        ["12345678901234567890", "Feb 2, 2024", "1,366", 2.0],
        [8, datetime(2024, 2, 3), 10, 1],
        [424242, datetime(2024, 2, 3, 13), 10, 1],
        [1.2345678901234567e19, date(2024, 2, 1), 10, 1],
        ["a", date(2024, 2, 1), "#N/A", 1],
    ]
    content = edited(workbook([("A7", "000")], Data=rows), b"424242", b"12345678901234567891")
    assert read(edited(content, b'ref="A1:D10"', b'ref="A1"'), "a.xlsx") == [
        ("007", "2024-02-01", 9380, 0),
        ("12345678901234567890", "2024-02-02", 1366, 2),
        ("008", "2024-02-03T00:00:00", 10, 1),
        ("12345678901234567891", "2024-02-03T13:00:00", 10, 1),
    ]
    assert list(read.problems) == [9, 10]


def test_two_sheets_with_tables_need_a_choice(read):
    content = workbook(One=[HEADINGS, ["a", "2024-02-01", 1, 0]], Two=[HEADINGS, ["b", "2024-02-01", 2, 0]])
    assert "--sheet" in read.refusal(content, "a.xlsx")
    assert "'One', 'Two'" in read.refusal(content, "a.xlsx", sheet="Three")
    assert read.clean(content, "a.xlsx", sheet="Two") == [("b", "2024-02-01", 2, 0)]


def test_damaged_and_swollen_workbooks(read):
    content = workbook(One=[HEADINGS, ["a", "2024-02-01", 1, 0]])
    assert "not a whole .xlsx" in read.refusal(content[:-50], "a.xlsx")
    assert "not a whole .xlsx" in read.refusal(edited(content, b"</sheetData>", b"<row>"), "a.xlsx")
    assert "500 times" in read.refusal(edited(content, b"</row>", b"</row>" + b" " * (20 << 20)), "a.xlsx")
    far = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'
    assert read.clean(edited(content, b"</sheetData>", far), "a.xlsx") == [("a", "2024-02-01", 1, 0)]


def test_parquet_keeps_types_and_has_paths(read, tmp_path):
    pl.DataFrame(
        {
            "ad": [{"id": 7}, {"id": 8}, {"id": None}],
            "Date": [date(2024, 2, 1), date(2024, 2, 1), None],
            "hour": [3, 4, None],
            "impressions": [10.0, 20.0, 30.0],
            "clicks": [1.0, float("nan"), 1.0],
            "mode": pl.Series(["add", None, None], dtype=pl.Categorical),
            "event_id": [1, 2, None],
            "tags": [[1], [], []],
        }
    ).write_parquet(tmp_path / "a.parquet")
    rows = read.clean(None, "a.parquet", ad_id_field="ad.id")
    assert rows == [("7", "2024-02-01T03:00:00", 10, 1), ("8", "2024-02-01T04:00:00", 20, 0)]
    assert read.frames[0]["event_id"].to_list() == ["1", "2"]


@pytest.mark.usefixtures("_any_blocks")
def test_json_lines(read):
    event = b'{"ad": {"id": 7}, "timestamp": "2024-02-01", "n": 5}\r\n'
    content = gzip.compress(b"\xef\xbb\xbf" + event + b"\n" + event.replace(b"7", b'"\xff"') + event)
    assert read(content, "a.jsonl.gz", ad_id_field="ad.id", impressions_field="n") == [("7", "2024-02-01", 5, None)] * 2
    assert (read.lines, list(read.problems)) == ([1, 4], [3])
    assert "--clicks-field" in read.refusal(content, "a.jsonl.gz", ad_id_field="ad.id", clicks_field="typo")


@pytest.mark.parametrize("interval", ["day", "hour"])
def test_simulated_files_read_back_alike(tmp_path, interval):
    results = set()
    for name in ("a.csv", "a.parquet", "a.jsonl"):
        path, out = str(tmp_path / name), tmp_path / "out.csv"
        for command in (["simulate", "--ads", "3", "--days", "4", "--out", path], ["run", path, "--out", str(out)]):
            assert CliRunner().invoke(main, [*command, "--interval", interval]).exit_code == 0
        results.add(out.read_text())
    assert len(results) == 1
    assert pl.read_csv(out)["impressions"].sum() == pl.read_csv(tmp_path / "a.csv")["impressions"].sum() > 0


@pytest.mark.parametrize("start", [date(2024, 2, 1), datetime(2024, 2, 1), "2024-02-01 00:00:00"])
@pytest.mark.parametrize("odd", [None, "error", "long id", "padded", "far"])
def test_a_long_sheet_reads_the_same_by_either_library(read, monkeypatch, start, odd):
    rows = [[n % 7 if n % 2 else f"ad {n}", start, 1000 + n, n % 5 or None, n / 7] for n in range(300)]
    rows[250][2], rows[251][0], rows[260] = "#N/A" if odd == "error" else 5, 424242, []
    content = workbook([("A280", "000")] * (odd == "padded"), Data=[["Report"], [], [*HEADINGS, "CTR"], *rows])
    content = edited(content, b"424242", b"12345678901234567891" if odd == "long id" else b"424242")
    if odd == "far":
        content = edited(
            content, b"</row></sheetData>", b'</row><row r="999999"><c r="ZZ999999"><v>1</v></c></row></sheetData>'
        )
    taken, original = [], workbooks.plain_rows
    monkeypatch.setattr(workbooks, "plain_rows", lambda *given: taken.append(original(*given)) or taken[-1])
    quick = read(content, "a.xlsx"), read.lines, read.problems
    assert (taken[0] is None) == bool(odd)
    monkeypatch.setattr(workbooks, "plain_rows", lambda *given: None)
    assert quick == (read(content, "a.xlsx"), read.lines, read.problems)
