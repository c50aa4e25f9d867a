"""Counts as people spell them: 9,380 and 9.380, 1 366, 12.0, 1.2E+03."""

import re
from collections.abc import Callable, Iterable, Sequence

import polars as pl

from ctronline.errors import InputError
from ctrstream.files.grids import Row

_DECIMAL_MARKS = {"point": ".", "comma": ","}
_GROUP_MARKS = {mark: (other, " ", "'", "\N{RIGHT SINGLE QUOTATION MARK}") for mark, other in ((".", ","), (",", "."))}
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
        places = (numbers.is_null() & cells.is_not_null()).arg_true()
        texts = _plain(spelled := cells.gather(places))
        if self._mark is None and (doubtful := texts.str.contains(_DOUBTFUL)).any():
            if not (mark := self._find_mark(texts.filter(doubtful))):
                example = spelled.filter(doubtful)[0]
                raise InputError(
                    f"line {lines.filter(cells == example)[0]}: {example.strip()!r} could be thousands or a decimal. "
                    "Give --decimal-mark comma if 1.000 is a thousand, or --decimal-mark point if 1,000 is."
                )
            self._mark = mark
        mark, other = (",", ".") if self._mark == "," else (".", ",")
        if (values := _value(texts, mark)).has_nulls():
            values = values.fill_null(_value(texts, other).set(texts.str.contains(_DOUBTFUL), None))
        return numbers.scatter(places, values)

    def _find_mark(self, doubtful: pl.Series) -> str | None:
        """From percentages such as the CTR, and from counts that can be read only one way."""
        percentages = (re.fullmatch(r"\s*\d+([.,])\d\d?\s*%\s*", text) for row in self._sample for text in row)
        marks = {match[1] for match in percentages if match}
        for cells in self._all_texts():
            texts = _plain(cells.drop_nulls())
            texts = texts.filter(~texts.str.contains(r"^[+-]?[0-9]{1,3}(\.[0-9]{3}|,000)$|^[0-9]*$")).unique()
            point, comma = _value(texts, ".").is_not_null(), _value(texts, ",").is_not_null()
            marks |= {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}
            if marks:
                return marks.pop() if len(marks) == 1 else None
        return "." if doubtful.str.contains(",").all() and not self._has_doubtful_points() else None

    def _has_doubtful_points(self) -> bool:
        return any(_plain(cells).str.contains(r"^[+-]?[0-9]{1,3}\.[0-9]{3}$").any() for cells in self._all_texts())


def _plain(texts: pl.Series) -> pl.Series:
    if not texts.str.contains(r"[^!-~]").any():
        return texts
    return texts.str.normalize("NFKC").str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)


def _is_number(texts: pl.Series, decimal_mark: str) -> pl.Series:
    group = f"[{''.join(_GROUP_MARKS[decimal_mark])}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"  # Or lakhs.
    return texts.str.contains(f"^[+-]?(?:[0-9]+|{grouped})(?:[{decimal_mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?$")


def _value(texts: pl.Series, decimal_mark: str) -> pl.Series:
    marks = dict.fromkeys(_GROUP_MARKS[decimal_mark], "") | {decimal_mark: "."}
    return _whole(texts.set(~_is_number(texts, decimal_mark), None).str.replace_many(marks))


def _whole(cells: pl.Series) -> pl.Series:
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.set(numbers != numbers.floor(), None).cast(pl.Int64, strict=False)
