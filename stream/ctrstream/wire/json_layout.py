"""The layout of a JSON event: a struct type made from the field mapping, and the way from such structs to columns."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, combinations, repeat
from types import NoneType
from typing import Any

import msgspec
import polars as pl

from ctronline.errors import InputError
from ctronline.surface import FIELDS, labels_column
from ctrstream.settings import Settings
from ctrstream.wire.mapping import NOWHERE, check_label_sources, flag_of, joined_id, sources_of
from ctrstream.wire.messages import Event

MAX_PATH_DEPTH = 16

JsonPath = tuple[str, ...]  # Keys, from the outermost object inwards.

_DECLARED = {field.name: field for field in msgspec.structs.fields(Event)}
_MAPPED_LABEL = msgspec.structs.FieldInfo(
    "labels", "labels", dict[str, str | int | None] | str | int | float | bool | None, None
)
_MARK = ("ctronline",)


class JsonLayout:
    def __init__(self, paths: Mapping[str, Sequence[JsonPath]]) -> None:
        self._id_parts = paths["ad_id"] if len(paths["ad_id"]) > 1 else []  # Each is a label too.
        self._has_own_labels = paths["labels"] == [("labels",)]
        leaves = dict.fromkeys(paths["labels"], _DECLARED["labels"] if self._has_own_labels else _MAPPED_LABEL)
        leaves |= {path: _DECLARED[field] for field in FIELDS if field != "labels" for path in paths[field]}
        leaves[_MARK] = _DECLARED[_MARK[0]]
        keys = dict.fromkeys(key for path in leaves for key in path)
        self._paths, self._attributes = paths, {key: f"field{number}" for number, key in enumerate(keys)}
        self.type = self._struct(leaves)
        self._blank = self.type(**dict.fromkeys(self.type.__struct_fields__))
        # Not strict: many APIs send counts as strings.
        self.decode: Callable[[bytes | msgspec.Raw], Any] = msgspec.json.Decoder(self.type, strict=False).decode

    def any_marked(self, events: Sequence[Any]) -> bool:
        """Whether any says that it has the usual field names."""
        return any(self._values(events, _MARK))

    def frame(self, events: Sequence[Any]) -> pl.DataFrame:
        """An event that is None gives a row of nulls."""
        outermost = self._transposed([self._blank if event is None else event for event in events])
        return pl.DataFrame({field: self._column(outermost, field, len(events)) for field in FIELDS})

    def _transposed(self, events: Sequence[Any]) -> dict[str, list[Any]]:
        """Each attribute's values. One flat list and slices of it are quicker than a pass for each."""
        names, flat = self.type.__struct_fields__, list(chain.from_iterable(map(msgspec.structs.astuple, events)))
        return {name: flat[place :: len(names)] for place, name in enumerate(names)}

    def _column(self, outermost: Mapping[str, list[Any]], field: str, size: int) -> pl.Series:
        found = [self._values(outermost[self._attributes[path[0]]], path[1:]) for path in self._paths[field]]
        is_count = field in ("impressions", "clicks", "event_sequence", "ctronline_sent")
        if field == "labels" and (self._id_parts or not self._has_own_labels):
            found += [self._values(outermost[self._attributes[path[0]]], path[1:]) for path in self._id_parts]
            names = list(map(".".join, [*self._paths["labels"], *self._id_parts]))
            return labels_column(names, list(map(_label_texts, found)), len(self._id_parts))
        if not found or not size or (found[0][0] is None and found[0].count(None) == size):
            return pl.Series(dtype=pl.Int64 if is_count else pl.String).extend_constant(None, size)
        if is_count or (field == "timestamp" and set(map(type, found[0])) == {int}):
            return pl.Series(found[0], dtype=pl.Int64, strict=False)
        if field == "labels":
            return pl.Series(msgspec.json.Encoder().encode_lines(found[0]).decode().split("\n")[:-1])
        return joined_id([_as_text(values) for values in found])

    def _values(self, events: Sequence[Any], path: JsonPath) -> Sequence[Any]:
        for key in path:
            events = list(map(getattr, events, repeat(self._attributes[key]), repeat(None)))
        return events

    def _struct(self, leaves: Mapping[JsonPath, msgspec.structs.FieldInfo]) -> Any:
        fields: list[Any] = []
        for key in dict.fromkeys(path[0] for path in leaves):
            inner = {path[1:]: field for path, field in leaves.items() if path[0] == key}
            kind = inner[()].type if () in inner else self._struct(inner)
            if any(field.required for field in inner.values()):
                fields.append((self._attributes[key], kind, msgspec.field(name=key)))
            else:
                fields.append((self._attributes[key], kind | None, msgspec.field(name=key, default=None)))
        return msgspec.defstruct("Event", fields, kw_only=True, gc=False)


def paths_of(settings: Settings) -> dict[str, list[JsonPath]]:
    """A field that the settings leave alone keeps its name, unless they give that name to another."""
    given = {field: sources for field in FIELDS if (sources := sources_of(field, settings))}
    paths = {field: [] if sources == NOWHERE else list(map(_split, sources)) for field, sources in given.items()}
    check_label_sources(given.get("labels", ()))
    taken = [(field, path) for field in paths for path in paths[field]]
    for (field, path), (other, other_path) in combinations([*taken, ("", _MARK)], 2):
        is_also_label = "labels" in (field, other) and path == other_path != _MARK
        if path[: len(other_path)] == other_path[: len(path)] and not is_also_label:
            rival = flag_of(other) if other else "a reserved name"
            raise InputError(f"{flag_of(field)} overlaps {rival} at {'.'.join(path)!r}. Give each its own path.")
    for field in FIELDS:
        paths.setdefault(
            field, [] if any(path[0] == field and (by != "labels" or path[1:]) for by, path in taken) else [(field,)]
        )
        if _DECLARED[field].required and not paths[field]:
            raise InputError(f"JSON events need a field for {field}. Name it with {flag_of(field)}.")
    return paths


def _split(source: str) -> JsonPath:
    path = tuple(key.replace("\\.", ".") for key in re.split(r"(?<!\\)\.", source))
    if len(path) > MAX_PATH_DEPTH or not all(re.fullmatch(r'[^\\"\x00-\x1f]+', key) for key in path):
        raise InputError(
            f"{source!r} is not a JSON path. Write up to {MAX_PATH_DEPTH} keys with dots between them, and a dot "
            "inside a key as '\\.'."
        )
    return path


def _as_text(values: Sequence[Any]) -> pl.Series:
    """Python writes the numbers, since polars would round an id of 40 digits."""
    kinds = set(map(type, values))
    if kinds <= {str, NoneType}:
        return pl.Series(values, dtype=pl.String)
    texts = [None if value is None else str(value) for value in values] if NoneType in kinds else list(map(str, values))
    return pl.Series(texts, dtype=pl.String)


def _label_texts(values: Sequence[Any]) -> pl.Series:
    if not set(map(type, values)) <= {str, NoneType}:
        values = [each if each is None or type(each) is str else msgspec.json.encode(each).decode() for each in values]
    return pl.Series(values, dtype=pl.String)
