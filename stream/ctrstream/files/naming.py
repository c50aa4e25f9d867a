"""What a row is about: its ad, its labels, and its segment, such as a device."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.surface import labels_column
from ctrstream.errors import FlagsNeededError
from ctrstream.files.columns import Column, key_of, listed
from ctrstream.files.grids import FAULT, cell
from ctrstream.files.hierarchy import as_name, plain_spaces, qualified
from ctrstream.files.matching import Matching
from ctrstream.wire.mapping import NOWHERE, flag_of, joined_id

_NAMES_A_SEGMENT = re.compile(r"(?i:(?:^|[\s_.])(?:id|code|age))\s*$|[a-z]I[Dd]$")
_MEASURE_OR_TIME = (
    r"^\W*(?:\p{Lu}{1,3}[\s$]+)?(?:[\d\s.,'%$\p{Sc}]*(?:\s\p{Lu}{3}|[eE][+-]?\d+)?|\d+[-/.]\d+[-/.]\d+.*|\d+:\d\d.*)$"
)
_MONEY = r"^\s*\p{Lu}{1,3}(?:\p{Sc}\s*|\s)\d+[.,][\d.,]+$"
_NO_ADS = {
    "",
    "id",
    "index",
    "unnamed0",
    "fivetranid",
    "fivetransynced",
    "day",
    "dayofweek",
    "dayoftheweek",
    "weekday",
    "week",
    "month",
    "quarter",
}


def ids_of(matching: Matching, rows: pl.DataFrame, column: Column, repeated: pl.Series) -> pl.Series:
    """The `repeated` names are qualified by their parents."""
    places = matching.places[column.name]
    cells = [rows[cell(place)] for place in places]
    if not column.is_hierarchy:
        return joined_id(cells)
    if not matching.is_export and matching.header[places[0]] == column.name:
        return joined_id(list(map(plain_spaces, cells)))  # An event without its id is a mistake.
    return qualified(matching.hierarchy, rows, repeated) if matching.hierarchy else joined_id(list(map(as_name, cells)))


def labels_of(matching: Matching, rows: pl.DataFrame, group_by: Sequence[str]) -> pl.Series | None:
    """Those asked for, then the columns to group by and the parts of a joined id."""
    asked, wanted = matching.places.get("labels", []), next((c for c in matching.wanted if c.name == "labels"), None)
    keys, parts = matching.keys, matching.places_of("id")
    spare = {name: keys.index(key_of(name)) for name in group_by if key_of(name) in keys}
    if len(parts) > 1:
        spare |= {matching.header[place].strip(): place for place in parts}
    if matching.hierarchy and not (wanted and wanted.chosen == NOWHERE):
        spare |= {level: place for level, place in matching.hierarchy.labels.items() if place not in asked}
    if wanted is None or not (spare or (asked and wanted.role == "labels")):
        return None
    names = [*(wanted.chosen if wanted.role == "labels" else ["labels"] * len(asked)), *spare]
    cells = (plain_spaces(rows[cell(place)].cast(pl.String).str.strip_chars()) for place in (*asked, *spare.values()))
    return labels_column(names, list(cells), len(spare))


def segments_of(matching: Matching, rows: pl.DataFrame) -> NDArray[np.uint32] | int:
    """A digest of the unread names and ids. A measure or a date may change when the same segment is restated."""
    names = [
        text if _NAMES_A_SEGMENT.search(heading) else pl.when(~text.str.contains(_MEASURE_OR_TIME)).then(text)
        for place, heading in matching.unread.items()
        if cell(place) in rows.columns
        for text in [pl.col(cell(place)).cast(pl.String)]
    ]
    return rows.select(pl.struct(names).hash()).to_series().to_numpy().astype(np.uint32) if names else 0


def require_one_series(matching: Matching, rows: pl.DataFrame, column: Column) -> None:
    """A table without an id column may have one under a heading that is not known."""
    moment = matching.cells_of("time", "hour")
    rows = rows.filter(pl.col(FAULT).is_null()).drop_nulls(moment)
    moments, telling = rows.n_unique(moment) if moment else rows.height, []
    for place, heading in matching.unread.items():
        if cell(place) not in rows.columns or matching.keys[place] in _NO_ADS:
            continue
        texts = rows[cell(place)].cast(pl.String).drop_nulls().unique()
        is_name = texts.str.contains(r"^\s*\pL") & ~texts.str.contains(_MONEY)
        if is_name.sum() > 1 or (moments < rows.height and len(texts) > 1):
            telling.append(heading)
    if telling:
        raise FlagsNeededError(
            f"No column was found for {column.name}, yet its rows differ in {listed(telling)}. Name the column "
            f"with {flag_of(column.name)}, or add all rows up with --one-ad NAME.",
            [flag_of(column.name), telling[0].strip()],
        )
