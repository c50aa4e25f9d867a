import csv
import gzip
import io
import random

import pytest

from ctrstream.files.limits import MAX_COLUMNS, MAX_LINE_CHARACTERS
from tests.service.files.file_cases import HEADER

ROW = ("a", "2024-01-01", 10, 1)


@pytest.mark.parametrize(
    "content",
    [
        "AD ID ; Timestamp ; IMPRESSIONS ; Clicks\n a ; 2024-01-01 ; 10 ; 1 \n",
        "sep=|\nclicks|impressions|timestamp|ad_id\n1|10|2024-01-01|a",
        'ad_id, timestamp, impressions, clicks\n"a", "2024-01-01", "10", "1"\n',
        "ad_id,timestamp,impressions,clicks,\na,2024-01-01,10,1\n",
        HEADER + "a,2024-01-01,10,1,\n",
        f"```csv\n{HEADER}\n   \na,2024-01-01,10,1\n,,,\n```\n\n",
        '"Title without an end\nad_id,timestamp,impressions,clicks,"Cost\n(USD)"\na,2024-01-01,10,1,5\n',
    ],
)
def test_layouts(read, content):
    assert read.clean(content) == [ROW]


@pytest.mark.usefixtures("_any_blocks")
def test_bad_rows_are_reported_by_their_true_line(read):
    lines = [
        *("Title", "", HEADER.strip(), '"two', 'lines",2024-01-01,10,1', ""),
        *("short,2024-01-01,10", "long,2024-01-01,1,200,", '"open,2024-01-01,10,1', "stray words"),
        *('27" screen,2024-01-01,10,1', ",,3,0", ",2024-01-01,5,0", "Total Fitness,,10,1", "a,2024-01-01,10,1"),
        "cut,2024-01-0",
    ]
    assert [row[0] for row in read("\n".join(lines))] == ["two\nlines", '27" screen', "a"]
    assert (read.lines, list(read.problems)) == ([4, 11, 15], [7, 8, 9, 10, 12, 13, 14, 16])


@pytest.mark.usefixtures("_any_blocks")
def test_random_rows_agree_with_what_was_written(read):
    generator = random.Random(1)
    for _ in range(15):
        out, good, bad = io.StringIO(), {}, []
        writer = csv.writer(out, lineterminator="\n", quoting=generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
        out.write(HEADER)
        for number in range(6):
            name = "x" + "".join(generator.choices('ab,,"\n é', k=generator.randrange(4))) + "y"
            row, line = [name, "2024-01-01", number, generator.choice(["", 1])], out.getvalue().count("\n") + 1
            if number and generator.random() < 0.2:
                writer.writerow(generator.choice([row[:3], [*row, 5]]))
                bad.append(line)
            else:
                writer.writerow(row)
                good[line] = (*row[:3], row[3] or None)
        rows = read(out.getvalue())
        assert (dict(zip(read.lines, rows, strict=True)), list(read.problems)) == (good, bad)


def test_the_widest_table_is_read(read):
    extra = ",x" * (MAX_COLUMNS - 4)
    assert read.clean(f"{HEADER.strip()}{extra}\n\na,2024-01-01,10,1{extra}\n") == [ROW]
    assert "2,000 columns" in read.refusal(f"{HEADER.strip()}{extra},x\n")


def test_limits_and_damage(read):
    assert "line is longer" in read.refusal(HEADER + "x" * (MAX_LINE_CHARACTERS + 1))
    assert "500 times" in read.refusal(gzip.compress(HEADER.encode() + b"\n" * (40 << 20)), "a.csv.gz")
    assert "gzip" in read.refusal(gzip.compress((HEADER + "a,2024-01-01,10,1\n").encode())[:-6], "a.csv.gz")
    assert "UTF-8" in read.refusal((HEADER + "café,2024-01-01,10,1\n").encode("cp1252"))
    assert "far fewer cells" in read.refusal(HEADER.strip() + ",x" * 1000 + "\n" + "y\n" * 3000)
    assert "empty" in read.refusal("")
    assert "Cannot read" in read.refusal("not parquet at all", "a.parquet")
    assert ".xlsx" in read.refusal("", "a.xls")
