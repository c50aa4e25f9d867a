"""Finding a table's header, and the wanted columns in it."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

from ctronline.errors import InputError
from ctrstream.errors import FlagsNeededError
from ctrstream.files import vocabulary
from ctrstream.files.grids import Row
from ctrstream.files.limits import MAX_TITLE_ROWS
from ctrstream.wire.mapping import NOWHERE, flag_of

# A table has at most one id, time, hour and end. The hour is merged into the time; the end is only checked against it.
Role = Literal["id", "time", "hour", "end", "count", "text", "labels"]

_LONGEST_NAME = 300


@dataclass(frozen=True)
class Column:
    """A column that a command wants. Messages call its flag `--NAME-field`."""

    name: str
    role: Role
    aliases: tuple[str, ...] = ()  # Ranks of headings, best first, each separated by `|`. Two of a rank are ambiguous.
    required: bool = False
    unless: str = ""  # Another column that makes a required one unnecessary.
    words: tuple[str, ...] = ()  # Its values, by which it is told from an unrelated column with a like heading.
    chosen: tuple[str, ...] = ()  # The user's headings, in place of the aliases. An id or labels may have several.
    is_hierarchy: bool = False  # Unless it is chosen, `find_hierarchy` finds it.

    @cached_property
    def ranks(self) -> list[set[str]]:
        if self.chosen:
            return [] if self.chosen == NOWHERE else [set(map(key_of, self.chosen))]
        return [{key_of(self.name)}, *(set(map(key_of, rank.split("|"))) for rank in self.aliases)]


class Header(NamedTuple):
    row: int
    complete: bool  # Whether it has a candidate for every required column.
    fit: tuple[int, ...]  # Greater for a likelier header.


def key_of(heading: str) -> str:
    """What is left of a heading without its case, accents, spaces and punctuation."""
    plain = unicodedata.normalize("NFKD", heading[:_LONGEST_NAME]).casefold()
    return re.sub(r"[^\w%]|_", "", plain.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i"))


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names[:30]) + ", ..." * (len(names) > 30)


def find_header(rows: Sequence[Row], columns: Sequence[Column]) -> Header:
    """The first row that names all that is required, or else the one that comes nearest."""
    best = Header(0, False, ())
    for number, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        keys = set(map(key_of, row))
        found = {column.name for column in columns if any(keys & rank for rank in column.ranks)}
        complete = all(not column.required or {column.name, column.unless} & found for column in columns)
        header = Header(number, complete, (complete, len(found), len(keys - {""})))
        if complete:
            return header
        best = max(best, header, key=lambda header: header.fit)
    return best


def match_columns(header: Row, sample: Sequence[Row], columns: Sequence[Column]) -> dict[str, list[int]]:
    """The places of the columns that the table has. A heading serves one column, and the user's choices come first."""
    if not any(header):
        raise InputError("it is empty. Export it again.")
    places: dict[str, list[int]] = {}
    labels: dict[str, list[int]] = {}
    faults: dict[str, FlagsNeededError] = {}
    for column in sorted(columns, key=lambda column: not column.chosen):
        taken = {place for found in places.values() for place in found}
        free = {place: heading for place, heading in enumerate(header) if place not in taken}
        try:
            if column.role == "labels":  # A part of the id may be one too.
                labels[column.name] = [_find_chosen(dict(enumerate(header)), each, column) for each in column.chosen]
            elif column.chosen and column.chosen != NOWHERE:
                places[column.name] = [_find_chosen(free, heading, column) for heading in column.chosen]
            elif column.role != "end" and not column.is_hierarchy and (found := _find_alias(free, sample, column)):
                places[column.name] = found
        except FlagsNeededError as error:
            faults[column.name] = error
    for column in columns:
        if column.required and not {column.name, column.unless} & places.keys():
            faults.setdefault(column.name, _missing(column))
    if faults:  # Without a date, nothing else matters.
        in_order = [faults[c.name] for c in sorted(columns, key=lambda c: c.role != "time") if c.name in faults]
        words = " ".join([*(str(each) for each in in_order), f"The columns are {listed(header)}."])
        raise FlagsNeededError(words, [flag for each in in_order for flag in each.flags])
    starts = [place for column in columns if column.role == "time" for place in places.get(column.name, ())]
    ends = {column.name: found for column in columns if column.role == "end" and (found := _other_ends(header, starts))}
    return places | labels | ends


def _missing(column: Column) -> FlagsNeededError:
    flag = flag_of(column.name)
    advice = (
        f"There is no date: export the report by day, or name its column with {flag}."
        if column.role == "time"
        else f"Name it with {flag}."
    )
    return FlagsNeededError(f"No column was found for {column.name}. {advice}", [flag, "COLUMN"])


def _other_ends(header: Row, times: Sequence[int]) -> list[int]:
    """The column that is to the time's as `date_stop` is to `date_start`, or the reverse."""
    keys = list(map(key_of, header))
    starts, ends = (list(map(key_of, vocabulary.words(kind))) for kind in ("starts", "ends"))
    twins = {
        keys[time].replace(word, other, 1)
        for time in times
        for word, other in (*product(starts, ends), *product(ends, starts))
        if word in keys[time]
    }
    return [place for place, key in enumerate(keys) if key in twins][:1]


def _find_chosen(free: dict[int, str], heading: str, column: Column) -> int:
    exact = [place for place in free if free[place].strip() == heading]
    found = exact or [place for place in free if key_of(free[place]) == key_of(heading)]
    if not found:
        flag = flag_of(column.name)
        raise FlagsNeededError(f"{flag} names {heading!r}, which is no column or is taken.", [flag, "COLUMN"])
    return _only(found, free, column)


def _find_alias(free: dict[int, str], sample: Sequence[Row], column: Column) -> list[int]:
    for rank in column.ranks:
        found = [place for place in free if key_of(free[place]) in rank]
        if found := [place for place in found if free[place] == column.name or _may_hold(sample, place, column)]:
            return [_only(found, free, column)]
    return []


def _may_hold(sample: Sequence[Row], place: int, column: Column) -> bool:
    values = {key_of(row[place]) for row in sample if place < len(row)} - {""}
    return not column.words or not values or not values.isdisjoint(column.words)


def _only(found: list[int], headings: dict[int, str], column: Column) -> int:
    names, flag = [headings[place].strip() for place in found], flag_of(column.name)
    if len(set(names)) == 1:  # `with_equal_twins` checks that they agree.
        return found[0]
    raise FlagsNeededError(
        f'{column.name} could be any of {listed(names)}. Choose one, as in {flag} "{names[0]}".', [flag, names[0]]
    )
