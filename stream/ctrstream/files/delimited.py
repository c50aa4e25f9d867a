"""CSV and its kin. Polars reads the regular lines, and the `csv` module only the odd ones."""

import csv
import io
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ctrstream.files.columns import Column, find_header
from ctrstream.files.grids import HEAD_ROWS, LINE, Grid, Row, cell, frame_of, located
from ctrstream.files.limits import MAX_COLUMNS, MAX_LINES_IN_ROW, check_columns, check_padding
from ctrstream.files.text import read_blocks

_SEPARATORS = ",\t;|"
_HEAD_CHARACTERS = 1 << 20
_LINES_AT_ONCE = 250_000


class _Record(NamedTuple):
    cells: Row
    end: int  # The index of the line after it.
    fault: str | None = None


def delimited_grid(path: Path, columns: Sequence[Column], encoding: str = "") -> Grid:
    lines = next(read_blocks(path, _HEAD_CHARACTERS, encoding=encoding), b"").decode().split("\n", HEAD_ROWS)[:-1]
    readings = {separator: list(_head_records(lines, separator)) for separator in _SEPARATORS}
    headers = {
        separator: find_header([record.cells for record in records], columns) for separator, records in readings.items()
    }
    separator = max(headers, key=lambda separator: headers[separator].fit)
    header, *below = readings[separator][headers[separator].row :] or [_Record([], 0)]
    check_columns(len(header.cells))
    sample = [record.cells for record in below]
    dialect = _Dialect(separator, _usual_width(header.cells, sample), len(header.cells))
    return Grid(header.cells, sample, lambda: dialect.frames(read_blocks(path, encoding=encoding), skip=header.end))


def _head_records(lines: Sequence[str], separator: str) -> Iterator[_Record]:
    start = 0
    while start < len(lines):
        yield (record := _read_record(lines, start, separator))
        start = record.end


def _usual_width(header: Row, sample: Sequence[Row]) -> int:
    """The rows' own width, if it differs from the header's only by separators at the end."""
    widths = Counter(len(row) for row in sample if len(row) > 1)
    width = max(widths, key=widths.__getitem__, default=len(header))
    overhang = [*header[width:], *(text for row in sample if len(row) == width for text in row[len(header) :])]
    return len(header) if "".join(overhang).strip() or width > MAX_COLUMNS else width


def _read_record(lines: Sequence[str], start: int, separator: str) -> _Record:
    """If its quotes do not pair up, the fault is that one line's, and the next lines stay rows of their own."""
    following = (lines[index] + "\n" for index in range(start, min(start + MAX_LINES_IN_ROW, len(lines))))
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return _Record(next(reader)[: MAX_COLUMNS + 1], start + reader.line_num)
    except csv.Error as error:
        fault = f"a cell is too long or its quotes do not pair up ({error})"
        return _Record(lines[start].split(separator, MAX_COLUMNS), start + 1, fault)


@dataclass(frozen=True)
class _Dialect:
    separator: str
    width: int
    header_width: int

    def frames(self, blocks: Iterator[bytes], skip: int) -> Iterator[pl.DataFrame]:
        line, left = 1 + skip, b""
        for block in blocks:
            while skip and block:
                block, skip = block[block.index(b"\n") + 1 :], skip - 1
            block, left = left + block, b""
            if (cells := self._read_if_regular(block)) is not None:
                yield located(cells, line + pl.int_range(cells.height))
                line += cells.height
            else:
                line, left = yield from self._read_mixed(block, line, last=False)
        yield from self._read_mixed(left, line, last=True)

    def _read_if_regular(self, block: bytes) -> pl.DataFrame | None:
        """The cells, if each line is one row of full width. Polars fills short rows in silence, so count."""
        codes = np.frombuffer(block, np.uint8)
        lines, separators = (np.count_nonzero(codes == ord(mark)) for mark in ("\n", self.separator))
        spare, quoted = separators - lines * (self.width - 1), b'"' in block
        if not lines or spare < 0 or (quoted and _has_doubtful_quotes(block, self.separator)):
            return None
        try:
            cells = self._parse(block)
        except pl.exceptions.ComputeError:
            return None
        if quoted and cells[:, -1].has_nulls():
            inside = cells.select(pl.all().str.count_matches(self.separator, literal=True).sum()).row(0)
            return cells if cells.height == lines and sum(inside) == spare else None
        return cells if cells.height == lines else None

    def _read_mixed(self, block: bytes, line: int, last: bool) -> Generator[pl.DataFrame, None, tuple[int, bytes]]:
        """Returns the next line's number, and the lines of a row that may go on in the next block."""
        texts = block.decode().split("\n")[:-1]
        check_padding((len(texts) - texts.count("")) * self.width, len(block))
        start = 0
        while start < len(texts):
            lines = pl.Series(texts[start : start + _LINES_AT_ONCE], dtype=pl.String)
            regular = lines.str.contains(self._regular_line()).to_numpy(writable=True)
            records, end, unfinished = dict[int, _Record](), start, None
            for index in (start + np.flatnonzero(~regular & (lines != "").to_numpy())).tolist():
                if index < end:
                    continue
                record = _read_record(texts, index, self.separator)
                if record.fault and not last and len(texts) - index < MAX_LINES_IN_ROW:
                    unfinished, regular[index - start :] = index, False
                    break
                records[line + index], end = record, record.end
                regular[index - start : end - start] = False
            joined = lines.filter(regular).str.join("\n").item().encode()
            parsed = located(self._parse(joined), pl.Series(line + start + np.flatnonzero(regular)))
            yield pl.concat([parsed, self._frame(records)]).sort(LINE)
            if unfinished is not None:
                return line + unfinished, "\n".join([*texts[unfinished:], ""]).encode()
            start = max(end, start + len(lines))
        return line + len(texts), b""

    def _regular_line(self) -> str:
        separator = f"\\x{ord(self.separator):02x}"
        field = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
        return f"^{field}(?:{separator}{field}){{{self.width - 1}}}$"

    def _parse(self, lines: bytes) -> pl.DataFrame:
        header = self.separator.join(map(cell, range(self.width))) + "\n"  # Without one, the first row sets the width.
        return pl.read_csv(io.BytesIO(header.encode() + lines), separator=self.separator, infer_schema=False)

    def _frame(self, records: dict[int, _Record]) -> pl.DataFrame:
        cells = frame_of([record.cells for record in records.values()], self.width)
        faults = [record.fault or self._width_fault(record.cells) for record in records.values()]
        return located(cells, pl.Series(list(records), dtype=pl.Int64), faults)

    def _width_fault(self, row: Row) -> str | None:
        if len(row) in (self.width, self.header_width):
            return None
        advice = f"; put quotes around a value that holds {self.separator!r}" * (len(row) > self.width)
        return f"the row has {len(row)} cell{'s' * (len(row) > 1)}, but the header has {self.header_width}{advice}"


def _has_doubtful_quotes(block: bytes, separator: str) -> bool:
    """Whether a quote stays open, or opens or closes anywhere but at a cell's edge."""
    codes = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    is_edge = np.isin(np.arange(256), list(f'{separator}\n"'.encode()))
    return bool(len(quotes) % 2) or not (is_edge[codes[quotes[::2] - 1]] & is_edge[codes[quotes[1::2] + 1]]).all()
