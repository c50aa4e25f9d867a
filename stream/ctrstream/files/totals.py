"""Telling a totals row from an ad with a name like one."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from operator import ge
from typing import NamedTuple

import polars as pl

from ctronline.errors import InputError
from ctrstream.files.grids import LINE

_WORDS = (
    r"(?:grand |sub-?|report |overall )?totals?|total g[eé]n[eé]ral|total geral|totale|totaal|totaux|sum|summary|summe"
    r"|gesamt(?:summe|ergebnis)?|insgesamt|итого|всего|合計|総計|小計|合计|总计|總計|총계|합계"
)
LABEL = rf"(?i)^(?:(?:{_WORDS})\s*(?:[:\x{{ff1a}}].*|\s-\s.*|\(.*\)|of \d+ .*)?|results from \d+ .*)$"

# Google Ads repeats these for each day, and they need not add up to the rows above them.
_PLATFORM_LABEL = (
    r"(?i)total: (?:account|search|display|video|shopping|performance max|demand gen|apps?|smart"
    r"|(?:all|filtered|other|your|removed|deleted) .*|.*(?:campaigns?|ad groups?|\bads|keywords|search terms))"
)

NAMED, DATED = "named", "dated"  # Columns: the label in a row's id ("" if that is blank), and whether it has a time.


class _Sum(NamedTuple):
    rows: int
    counts: Sequence[float]


class Totals:
    """Judges rows that have a time, and a label or nothing for an id. Their sums decide, in a second pass."""

    def __init__(self, choice: str, counts: Sequence[str], all_rows: Callable[[], Iterable[pl.DataFrame]]) -> None:
        self._choice, self._counts, self._all_rows = choice, counts, all_rows

    def among(self, rows: pl.DataFrame) -> pl.Expr:
        doubtful = rows.filter(pl.col(DATED) & pl.col(NAMED).is_not_null()).unique(NAMED, maintain_order=True)
        labels = [label for label, line in doubtful.select(NAMED, LINE).rows() if self._is_total(label, line)]
        return pl.col(DATED) & pl.col(NAMED).is_in(labels).fill_null(False)

    def _is_total(self, label: str, line: int) -> bool:
        if label and self._choice != "auto":
            return self._choice == "skip"
        if re.fullmatch(_PLATFORM_LABEL, label):
            return True
        if not self._counts or not any((others := self._sums.get(None, _Sum(0, ()))).counts):
            return False
        own = self._sums[label]
        if own.counts == others.counts and own.rows < others.rows:  # As many rows could be a twin of one ad.
            return True
        if label in self._large_labels or (":" in label and self._has_large_scope):
            raise InputError(
                f"line {line}: {label!r} could be a total or a name, and the counts do not settle it. "
                "Give --totals skip or --totals keep."
            )
        return False

    @cached_property
    def _large_labels(self) -> set[str]:
        """Those with no less than all ordinary rows have."""
        others = self._sums[None].counts
        return {label for label, found in self._sums.items() if label and all(map(ge, found.counts, others))}

    @cached_property
    def _has_large_scope(self) -> bool:
        """Beside a `Total: everything`, a smaller `Total: something` is likely a subtotal."""
        return any(":" in label for label in self._large_labels)

    @cached_property
    def _sums(self) -> dict[str | None, _Sum]:
        """For each label. That of all ordinary rows is under None."""
        sums = pl.col(self._counts).cast(pl.Float64).sum()
        parts = pl.concat(rows.filter(DATED).group_by(NAMED).agg(pl.len(), sums) for rows in self._all_rows())
        return {label: _Sum(rows, counts) for label, rows, *counts in parts.group_by(NAMED).sum().rows()}
