"""The rows of an ordinary sheet, through calamine. It is many times faster than openpyxl, but drops some things."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import polars as pl

from ctrstream.files.grids import LINE, Row, frame_of, located

_BLOCK_BYTES = 4 << 20
_LOST = r"""\bt\s*=\s*["']e["']|v>\s*-?(?:\d{16}|[\d.]+[eE]\+?\d)|formatCode\s*=\s*["']00+["']"""
_CELL, _PLACE = r"<(?:\w+:)?c[\s/>]", r' r="[A-Z]{1,2}[0-9]{1,7}"'
_MOST_EMPTY = 4  # Cells for each filled one, since calamine makes room for the whole rectangle.
_FRACTION = r"^-?\d+\.\d+(?:e-\d+)?$|^-?\de-\d+$"  # The two round these differently, and none is a count.


def plain_rows(path: Path, sheet: str, head: Mapping[int, Row], width: int) -> pl.DataFrame | None:
    """From the first line of `head`, which openpyxl has read. None if calamine would not read the same."""
    import fastexcel

    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as part:
                if not _is_plain(part):
                    return None
    try:
        table = fastexcel.read_excel(path).load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    except fastexcel.FastExcelError:
        return None
    if table.width < width:
        return None
    expected = frame_of(list(head.values()), width).select(pl.all().replace("", None))
    texts = [_as_openpyxl(column, like) for column, like in zip(table, expected, strict=False)]
    rows = located(pl.DataFrame(texts), 1 + pl.int_range(table.height)).filter(
        pl.col(LINE) >= min(head), pl.any_horizontal(pl.col(expected.columns).is_not_null())
    )
    comparable = pl.col(expected.columns).str.replace(_FRACTION, "")
    is_same = rows[LINE].head(len(head)).to_list() == list(head)
    return rows if is_same and rows.head(len(head)).select(comparable).equals(expected.select(comparable)) else None


def _as_openpyxl(column: pl.Series, like: pl.Series) -> pl.Series:
    """A midnight is a bare date unless the column's first ones show their time."""
    if like.str.contains(r"^\d{4}-\d\d-\d\d").any():
        distinct = column.unique()
        texts = distinct.str.replace(r"^(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)", "${1}T${2}")
        if not like.str.contains(r"^\d{4}-\d\d-\d\d[T ]").any():
            texts = texts.str.strip_suffix("T00:00:00")
        column = column if like.str.contains(r"^\d{4}-\d\d-\d\d ").any() else column.replace_strict(distinct, texts)
    return column.replace("", None).alias(like.name)


def _is_plain(xml: IO[bytes]) -> bool:
    """Without errors, long integers, zero padding, or cells far from the others."""
    cells = rows = columns = 0
    for text in _blocks(xml):
        places = text.str.extract_all(_PLACE).explode().drop_nulls().str.strip_chars(' r="')
        if text.str.contains(_LOST).any() or text.str.count_matches(_CELL).sum() > len(places):
            return False
        if len(places):
            letters = places.str.strip_chars_end("0123456789").unique()
            columns = max(
                columns, *(26 * (ord(each[0]) - 64) * (len(each) - 1) + ord(each[-1]) - 64 for each in letters)
            )
            rows = max(rows, places.str.strip_chars_start("".join(letters)).cast(pl.Int64).max())  # type: ignore[assignment,type-var]
            cells += len(places)
    return rows * columns <= _MOST_EMPTY * cells + 1_000_000


def _blocks(xml: IO[bytes]) -> Iterator[pl.Series]:
    """Each ends before a tag."""
    left = b""
    while block := xml.read(_BLOCK_BYTES):
        whole, opening, rest = (left + block).rpartition(b"<")
        yield pl.Series([whole.decode(errors="replace")])
        left = (opening + rest)[:_BLOCK_BYTES]
