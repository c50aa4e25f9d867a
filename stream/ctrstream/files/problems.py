"""The rows of a file that could not be used."""

import heapq
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctronline.surface import Outcome, Records, rejected

_LISTED = 20


class Problems:
    def __init__(self) -> None:
        self.counts = Counter[str]()
        self.first: list[tuple[str, int, str]] = []  # File, line and reason.

    def __bool__(self) -> bool:
        return bool(self.counts)

    def note(self, path: Path, events: Records, lines: NDArray[np.int64], details: Mapping[int, str] = {}) -> None:
        if not len(rows := rejected(events)):
            return
        outcomes = events["outcome"]
        self.counts.update({Outcome(k).name.lower(): int(n) for k, n in enumerate(np.bincount(outcomes[rows])) if n})
        earliest = rows[np.argsort(lines[rows], kind="stable")[:_LISTED]].tolist()
        found = [
            (str(path), int(lines[row]), details.get(row) or Outcome(outcomes[row]).explanation) for row in earliest
        ]
        self.first = heapq.nsmallest(_LISTED, self.first + found)

    def describe(self) -> list[str]:
        total, reasons = self.counts.total(), ", ".join(f"{n:,} {reason}" for reason, n in self.counts.most_common())
        more = [f"... and {total - len(self.first):,} more"] if total > len(self.first) else []
        listed = [f"{path}, line {line}: {reason}" for path, line, reason in self.first]
        return [*listed, *more, f"{total:,} row{'s' * (total > 1)} could not be used ({reasons})."]
