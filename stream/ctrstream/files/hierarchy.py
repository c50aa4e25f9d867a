"""Campaign, ad set and ad side by side. The finest level is the ad, and those above it are its parents."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import polars as pl

from ctrstream.files import vocabulary
from ctrstream.files.columns import key_of
from ctrstream.files.grids import FAULT, Row, cell
from ctrstream.wire.mapping import joined_id

_PARENTS = ("account", "campaign_group", "campaign", "insertion_order", "ad_set")
_LEAVES = ("placement", "keyword", "ad")  # One that is not the ad is a segment, as a device is.
_NO_NAME = "-"


class Hierarchy(NamedTuple):
    """Places of columns."""

    ad: int
    parents: list[int]  # Each level's id, or else its name.
    labels: dict[str, int]  # Each level's name, or else its id.


@cache
def _levels() -> dict[str, tuple[str, int]]:
    """By key: the level, and 0 for its id or 1 for its name."""
    return {
        key_of(heading): (level, kind)
        for level in (*_PARENTS, *_LEAVES)
        for kind, headings in enumerate(
            (
                vocabulary.level_headings(level, "id_of"),
                [*vocabulary.words(level), *vocabulary.level_headings(level, "name_of")],
            )
        )
        for heading in headings
    }


def find_hierarchy(free: Mapping[int, str], sample: Sequence[Row], times: Sequence[int]) -> Hierarchy | None:
    """Among the columns that are not otherwise read. Our own `ad_id` needs no parents to tell it from others."""

    def values(place: int) -> list[str]:
        return [row[place] for row in sample if max(place, *times, 0) < len(row) and row[place].strip(" -")]

    found = sorted(
        (_levels()[key][1], key != "adid", place, _levels()[key][0])
        for place, heading in free.items()
        if (key := key_of(heading)) in _levels()
    )
    found = [each for each in found if values(each[2])] or found
    levels = {
        level: places for level in (*_PARENTS, *_LEAVES) if (places := [each[2] for each in found if each[3] == level])
    }
    if list(levels) == ["account"] and len(set(values(levels["account"][0]))) < 2:
        levels = {}
    for place, heading in free.items():
        if heading.strip() == "ad_id":
            levels.pop("ad", None)
            return Hierarchy(place, [], {name: own[-1] for name, own in levels.items() if name in _PARENTS})
    for place in (place for place, heading in free.items() if heading.strip().lower() == "id" and "ad" not in levels):
        repeats = len(set(values(place))) < len(values(place))
        if repeats or not (levels or (len(values(place)) > 2 and any(len(set(values(time))) > 1 for time in times))):
            levels["ad"] = [place]
    if not levels:
        return None
    finest, own = levels.popitem()
    parents = {level: places for level, places in levels.items() if level in _PARENTS}
    labels = {level: places[-1] for level, places in parents.items()}
    named = {finest: own[-1]} if _levels().get(key_of(free[own[-1]]), (0, 0))[1] and len(own) > 1 else {}
    return Hierarchy(own[0], [places[0] for places in parents.values()], labels | named)


def as_name(cells: pl.Series) -> pl.Series:
    return plain_spaces(cells.cast(pl.String)).fill_null(_NO_NAME)


def plain_spaces(cells: pl.Series) -> pl.Series:
    return cells.str.replace_many(["\xa0", "\u202f"], [" ", " "]) if cells.dtype == pl.String else cells


def repeated_names(hierarchy: Hierarchy | None, frames: Iterable[pl.DataFrame]) -> pl.Series:
    """The ads' names that occur under more than one parent."""
    if not (hierarchy and hierarchy.parents):
        return pl.Series(dtype=pl.String)
    names = [cell(place) for place in (hierarchy.ad, *hierarchy.parents)]
    distinct = [rows.filter(pl.col(FAULT).is_null()).select(names).unique() for rows in frames]
    if not distinct:
        return pl.Series(dtype=pl.String)
    ads = pl.DataFrame(list(map(as_name, pl.concat(distinct)))).unique()[names[0]]
    return ads.filter(ads.is_duplicated()).unique()


def qualified(hierarchy: Hierarchy, rows: pl.DataFrame, repeated: pl.Series) -> pl.Series:
    names = as_name(rows[cell(hierarchy.ad)])
    if repeated.is_empty():
        return names
    whole = joined_id([*(as_name(rows[cell(place)]) for place in hierarchy.parents), names])
    return whole.zip_with(names.is_in(repeated.implode()), names)
