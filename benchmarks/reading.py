"""Files as people have them, read into events."""

from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import openpyxl
import polars as pl

from benchmarks.data import fleets
from benchmarks.harness import Figure, Run, quickest, speed_up
from ctrstream.files import workbooks
from ctrstream.settings import Settings
from ctrstream.sources.files import FileSource


def _seconds(path: Path, repeats: int = 3) -> float:
    return quickest(lambda: FileSource([path], Settings()), repeats)


def platform_files(run: Run) -> Iterator[Figure]:
    events = pl.concat(fleets(run, 5000, 200))
    events.write_csv(plain := run.folder / "plain.csv")
    thousands = pl.col("impressions", "clicks").cast(pl.String).str.replace(r"(\d)(\d{3})$", "$1,$2")
    spelled = events.with_columns(
        thousands.str.replace(r"(\d)(\d{3},)", "$1,$2"), pl.col("timestamp").dt.strftime("%b %-d, %Y")
    ).rename({"ad_id": "Campaign", "timestamp": "Day", "impressions": "Impr.", "clicks": "Clicks"})
    (export := run.folder / "export.csv").write_text(
        f"Campaign report\nAll time\n{spelled.write_csv()}Total: Account, --,1,1\n"
    )
    seconds = _seconds(export), _seconds(plain)
    detail = " against ".join(f"{each / events.height * 1e6:.2f} us" for each in seconds)
    yield Figure(
        "Reading CSV as Google Ads spells it, over plain CSV", seconds[0] / seconds[1], "x", at_most=2, detail=detail
    )

    book, rows = openpyxl.Workbook(), events.head(100_000)
    for row in (rows.columns, *rows.iter_rows()):
        book.active.append(row)
    book.save(sheet := run.folder / "events.xlsx")
    with mock.patch.object(workbooks, "plain_rows", return_value=None):
        slow = _seconds(sheet, 1)
    yield speed_up("Reading xlsx, against openpyxl alone", _seconds(sheet) / rows.height, slow / rows.height, 5)
