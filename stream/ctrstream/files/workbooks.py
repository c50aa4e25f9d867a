"""Excel workbooks. openpyxl reads the first rows, and all if calamine would drop long integers, padding or errors."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from ctronline.errors import InputError
from ctrstream.files.columns import Column, find_header, listed
from ctrstream.files.grids import HEAD_ROWS, Grid, Row, frame_of, located, rows_at_once
from ctrstream.files.limits import (
    MAX_COLUMNS,
    MAX_SHEET_ROW_BYTES,
    MAX_SHEET_ROWS,
    MAX_SHEETS,
    MAX_WORKBOOK_BYTES,
    check_columns,
    check_expansion,
)
from ctrstream.files.plain_sheets import plain_rows

_ROW_END = re.compile(rb"</(?:\w+:)?(?:row|sheetData)\s*>|<(?:\w+:)?row\b[^<>]*/>")
_ROWS_TAG = re.compile(rb"<(/?)(?:\w+:)?sheetData\s*(/?)>")
_EXACT_BELOW = 1e15  # Spreadsheets keep 15 digits of a number.


def workbook_grid(path: Path, columns: Sequence[Column], sheet_name: str) -> Grid:
    import openpyxl

    try:
        _check_size(path)
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),  # About styles and charts.
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)) as workbook,
        ):
            return _read_table(path, _candidates(workbook.worksheets, sheet_name), columns)
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part causes.
        raise InputError(f"it is not a whole .xlsx workbook ({str(error)[:200]}). Export it again.") from None


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(part.file_size for part in archive.infolist())  # `zipfile` reads no more than is declared.
        check_expansion(path.stat().st_size, unpacked)
        if unpacked > MAX_WORKBOOK_BYTES:
            raise InputError(f"it unpacks to more than {MAX_WORKBOOK_BYTES >> 20} MiB. Export it as CSV.")
        for part in archive.infolist():
            if part.file_size > MAX_SHEET_ROW_BYTES:
                with archive.open(part) as file:
                    _check_rows(file)


def _check_rows(xml: IO[bytes]) -> None:
    """A row that is too long leaves a whole block in which it does not end."""
    in_rows = False
    while block := xml.read(MAX_SHEET_ROW_BYTES // 2):
        if in_rows and not _ROW_END.search(block):
            raise InputError(f"one of its rows has far more than {MAX_COLUMNS:,} columns. Export fewer.")
        for closing_mark, empty_mark in _ROWS_TAG.findall(block) if b"sheetData" in block else ():
            in_rows = not (closing_mark or empty_mark)


def _candidates(sheets: Sequence[Any], name: str) -> list[Any]:
    if not name and len(sheets) > MAX_SHEETS:
        raise InputError(f"it has more than {MAX_SHEETS} sheets. Name one with --sheet.")
    if found := [sheet for sheet in sheets if (sheet.title == name if name else sheet.sheet_state == "visible")]:
        return found
    raise InputError(f"--sheet must name one of its sheets: {listed([sheet.title for sheet in sheets])}.")


def _read_table(path: Path, sheets: Sequence[Any], columns: Sequence[Column]) -> Grid:
    heads = {sheet: dict(_filled_rows(sheet, 1, HEAD_ROWS, MAX_COLUMNS + 1)) for sheet in sheets}
    headers = {sheet: find_header(list(head.values()), columns) for sheet, head in heads.items()}
    if len(tables := [sheet.title for sheet, header in headers.items() if header.complete]) > 1:
        raise InputError(f"the sheets {listed(tables)} each hold a table. Name one with --sheet.")
    sheet = max(headers, key=lambda sheet: headers[sheet].fit)
    (line, header), *below = list(heads[sheet].items())[headers[sheet].row :] or [(0, [])]
    check_columns(len(header))
    frames: list[pl.DataFrame] = []
    is_long = headers[sheet].complete and len(heads[sheet]) > HEAD_ROWS // 2
    if is_long and below and (plain := plain_rows(path, sheet.title, dict(below), len(header))) is not None:
        frames = list(plain.iter_slices(rows_at_once(len(header))))
    elif headers[sheet].complete:
        rows = _filled_rows(sheet, line + 1, MAX_SHEET_ROWS, len(header))
        while part := dict(islice(rows, rows_at_once(10 * len(header)))):
            frames.append(located(frame_of(list(part.values()), len(header)), pl.Series(list(part))))
    return Grid(header, [row for _, row in below], lambda: iter(frames))


def _filled_rows(sheet: Any, first: int, last: int, width: int) -> Iterator[tuple[int, Row]]:
    """Stating the bounds overrides the size that the sheet declares, which exporters often get wrong."""
    previous = None
    for line, cells in enumerate(sheet.iter_rows(first, last, 1, width), first):
        if cells is previous:  # The one tuple that stands for every missing row.
            continue
        previous, row = cells, ["" if cell.value is None else _text(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            yield line, row


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        bare = value.time() == time() and "h" not in cell.number_format.lower()
        return (value.date() if bare else value).isoformat()
    if isinstance(value, float) and value.is_integer():
        if abs(value) >= _EXACT_BELOW:
            return f"{value:.14E}"
        value = int(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return str(value)
