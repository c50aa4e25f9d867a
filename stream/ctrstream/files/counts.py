"""Counts as people spell them: 9,380 and 9.380, 1 366, 12.0, 1.2E+03."""

import re
from collections.abc import Callable, Iterable, Sequence

import polars as pl

from ctronline.errors import InputError
from ctrstream.files.grids import Row

_DECIMAL_MARKS = {"point": ".", "comma": ","}
_DOUBTFUL = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


class Counts:
    """Only a count like 1.234 depends on the file's decimal mark. That is looked for when the first one turns up."""

    def __init__(self, decimal_mark: str, sample: Sequence[Row], all_texts: Callable[[], Iterable[pl.Series]]) -> None:
        self._mark, self._sample, self._all_texts = _DECIMAL_MARKS.get(decimal_mark), sample, all_texts

    def read(self, cells: pl.Series, lines: pl.Series) -> pl.Series:
        """Null where a cell is blank or is not a whole number."""
        if cells.dtype != pl.String:
            return cells.cast(pl.Int64, strict=False) if cells.dtype.is_integer() else _whole(cells)
        numbers = cells.cast(pl.Int64, strict=False)
        if numbers.null_count() == cells.null_count():
            return numbers
        spelled = cells.filter(numbers.is_null()).drop_nulls().unique(maintain_order=True)
        texts = _plain(spelled)
        values = _value(texts, ".").fill_null(_value(texts, ","))
        if (doubtful := texts.str.contains(_DOUBTFUL)).any():
            if not (mark := self._mark or self._find_mark(texts.filter(doubtful))):
                example = spelled.filter(doubtful)[0]
                raise InputError(
                    f"line {lines.filter(cells == example)[0]}: {example.strip()!r} could be thousands or a decimal. "
                    "Give --decimal-mark comma if 1.000 is a thousand, or --decimal-mark point if 1,000 is."
                )
            self._mark, values = mark, _value(texts, mark).zip_with(doubtful, values)
        return numbers.fill_null(cells.replace_strict(spelled, values, default=None, return_dtype=pl.Int64))

    def _find_mark(self, doubtful: pl.Series) -> str | None:
        """From percentages such as the CTR, and from counts that can be read only one way."""
        percentages = (re.fullmatch(r"\s*\d+([.,])\d\d?\s*%\s*", text) for row in self._sample for text in row)
        marks = {match[1] for match in percentages if match}
        for cells in self._all_texts():
            texts = _plain(cells.drop_nulls().unique())
            texts = texts.filter(~texts.str.contains(r"^[+-]?[0-9]{1,3}(\.[0-9]{3}|,000)$"))
            point, comma = _value(texts, ".").is_not_null(), _value(texts, ",").is_not_null()
            marks |= {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}
            if marks:
                return marks.pop() if len(marks) == 1 else None
        return "." if doubtful.str.contains(",").all() and not self._has_doubtful_points() else None

    def _has_doubtful_points(self) -> bool:
        return any(_plain(cells).str.contains(r"^[+-]?[0-9]{1,3}\.[0-9]{3}$").any() for cells in self._all_texts())


def _plain(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKC").str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)


def _value(texts: pl.Series, decimal_mark: str) -> pl.Series:
    group = f"[{',' if decimal_mark == '.' else '.'} '\N{RIGHT SINGLE QUOTATION MARK}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"  # Or lakhs.
    number = texts.str.extract(f"^([+-]?(?:[0-9]+|{grouped})(?:[{decimal_mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?)$")
    return _whole(number.str.replace_all(group, "").str.replace(",", ".", literal=True))


def _whole(cells: pl.Series) -> pl.Series:
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.set(numbers != numbers.floor(), None).cast(pl.Int64, strict=False)
