import json
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from ctronline.intent import METHODS, model_from_bytes, model_to_bytes
from ctrstream.cli import main

REPORT = """Search terms report
"January 1, 2027 - January 31, 2027"
Search term\tMatch type\tCampaign\tClicks\tImpr.\tCTR
total\tExact match\tTotal\t90\t"9,380"\t0.96%
Red shoes\tBroad match\tShoes\t2\t20\t10.00%
red shoes\tPhrase match\tSale\t --\t5\t0.00%
total: war\tBroad match\tGames\t0\t7\t0.00%
Total: Search terms\t --\t --\t92\t"9,412"\t0.98%
Total: Other search terms\t --\t --\t10\t100\t10.00%
 --\tTotal: Account\t --\t102\t"9,512"\t1.07%
"""


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def predict(model):
    def run(name, text, status=0, flags=""):
        Path("model.json").write_bytes(model_to_bytes(model))
        Path(name).write_text(text)
        intent(f"predict {name} --model model.json --out out.csv {flags}", status)
        return pl.read_csv("out.csv", schema_overrides={"query": pl.String})

    return run


def intent(arguments, status=0):
    result = CliRunner().invoke(main, ["intent", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def learned():
    log = model_from_bytes(Path("model.json").read_bytes()).log
    return dict(zip(log.keys, zip(*log.counts, strict=True), strict=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_search_terms_report(encoding):
    Path("report.csv").write_text(REPORT, encoding)
    intent("train report.csv --out model.json")
    assert learned() == {"total": (9380, 90), "red shoes": (25, 2), "total war": (7, 0)}
    intent("predict report.csv --model model.json --out out.csv")
    assert pl.read_csv("out.csv")["query"].to_list() == ["total", "Red shoes", "red shoes", "total: war"]


def test_a_spreadsheets_total_is_skipped():
    Path("log.csv").write_text("query,impressions,clicks\na,5,1\nb,6,0\nTotal,11,1\n")
    intent("train log.csv --out model.json")
    assert learned() == {"a": (5, 1), "b": (6, 0)}


def test_unusable_rows_are_reported_and_the_rest_learned():
    Path("log.csv").write_text(f"query,impressions,clicks\na,5,1\n,2,0\nb,x,0\nc,-1,0\n{'d' * 3000},1,0\ne,9,0\n")
    output = intent("train log.csv --out model.json", 3)
    for reason in ("3: the query is empty", "4: impressions must be", "5: counts must be", "6: the query is longer"):
        assert f"log.csv, line {reason}" in output
    assert learned() == {"a": (5, 1), "e": (9, 0)}


def test_json_lines_with_mapped_fields():
    rows = [{"s": {"text": "a"}, "impressions": "5", "clicks": 1}, [], {"s": {"text": 7}, "impressions": 2}]
    Path("log.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    assert "--query-field" in intent("train log.jsonl --out model.json", 1)
    assert "line 3: the line is not a JSON object" in intent("train log.jsonl --out model.json --query-field s.text", 3)
    assert learned() == {"a": (5, 1), "7": (2, 0)}


def test_continuing_in_place():
    Path("log.csv").write_text("query,impressions,clicks\na,5,1\nb,6,0\n")
    intent("train log.csv --out model.json --method bayes --threshold 0.1")
    assert "0.1 up, as chosen" in intent("train log.csv --model model.json --out model.json")
    assert "uses the method bayes" in intent("train log.csv --model model.json --out model.json --method rank", 1)
    assert "probability from 0 to 1" in intent("train log.csv --model model.json --out model.json --threshold nan", 1)
    assert learned() == {"a": (10, 2), "b": (12, 0)}


@pytest.mark.parametrize("method", METHODS)
def test_training_says_what_the_threshold_loses(method, seen):
    seen.write_parquet("log.parquet")
    output = intent(f"train log.parquet --out model.json --method {method}")
    lost = float(output.split("loses ")[1].split("%")[0])
    assert (lost <= 1) == (method == "logistic")


def test_logs_that_teach_nothing():
    Path("log.csv").write_text("query,impressions,clicks\na,5,0\nb,6,0\n")
    assert "No search had an ad click" in intent("train log.csv --out model.json")
    assert "with and without an ad click" in intent("evaluate log.csv --splits 2", 1)
    Path("log.csv").write_text("query,impressions,clicks\n")
    assert "no usable row" in intent("train log.csv --out model.json", 1)
    assert learned() == {"a": (5, 0), "b": (6, 0)}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("one.csv", 'query\ntotal\n007\n""\nquery\n"a, b"\n007\nTotal\n\n'),
        ("two.csv", 'query,clicks\ntotal,\n007,x\n,1\nquery,1\n,\nquery,clicks\n"a, b",\n007,\nTotal,\n'),
        (
            "in.jsonl",
            "\n".join(json.dumps({"query": q}) for q in ["total", "007", "", "query", "a, b", "007", "Total"]),
        ),
    ],
)
def test_predict_gives_a_row_for_each_row(name, text, predict, model):
    queries, rows = ["total", "007", "", "query", "a, b", "007", "Total"], predict(name, text)
    assert rows.columns == ["query", "probability", "show_ads"]
    assert rows["query"].fill_null("").to_list() == queries
    assert rows[:, 1:].equals(model.predict(queries))


def test_predict_keeps_the_place_of_a_bad_row_and_defuses_formulas(predict):
    rows = predict("in.csv", f"query\n=1+1\n{'a' * 3000}\nb\n", 3, "--threshold 1")
    assert (rows["query"][0], rows["show_ads"].to_list()) == ("'=1+1", [False, None, False])


def test_predict_without_rows_and_over_its_inputs(predict):
    assert predict("in.csv", "query\n").shape == (0, 3)
    for out in ("in.csv", "model.json"):
        assert "would overwrite" in intent(f"predict in.csv --model model.json --out {out}", 1)
    assert "not a model file" in intent("predict in.csv --model in.csv --out out.csv", 1)


def test_evaluate(seen):
    seen[:1500].write_csv("log.csv")
    output = intent("evaluate log.csv --splits 2")
    assert [line.split()[0] for line in output.splitlines()[4:7]] == list(METHODS)
    assert output.count("Impressions saved") == 2


def test_events_by_local_day():
    Path("log.csv").write_text(
        "timestamp,query,impressions,clicks,organic clicks\n"
        "2027-01-05T14:00:00Z,a,10,1,4\n2027-01-05T16:00:00Z,a,20,2,5\n2027-01-06,total,300,3,6\n2027-13-45,a,1,1,1\n"
    )
    assert "line 5: timestamp must be" in intent("events log.csv --out events.csv --timezone Asia/Tokyo", 3)
    assert pl.read_csv("events.csv").rows() == [
        ("intent:searches", "2027-01-05", 10, 1),
        ("intent:clicks", "2027-01-05", 5, 1),
        ("intent:searches", "2027-01-06", 320, 5),
        ("intent:clicks", "2027-01-06", 16, 5),
    ]


def test_the_filter_alerts_on_the_share():
    clicks = np.random.default_rng(0).binomial(50_000, [0.05] * 60 + [0.02] * 6)
    days = [date(2024, 1, 1) + timedelta(day) for day in range(66)]
    pl.DataFrame({"timestamp": days, "query": "a", "impressions": 50_000, "clicks": clicks}).write_ndjson("log.jsonl")
    intent("events log.jsonl --out events.csv")
    CliRunner().invoke(main, ["run", "events.csv", "--out", "out.csv", "--alerts", "alerts.csv"])
    assert pl.read_csv("alerts.csv").select("ad_id", "onset").rows() == [("intent:searches", "2024-03-01")]


def test_help_imports_nothing_heavy():
    code = "import sys, ctrstream.cli; sys.exit(bool({'numpy', 'polars', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
