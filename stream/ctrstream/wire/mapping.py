"""Where the settings say that an event's fields are, in messages and files alike."""

import re
import unicodedata
import zlib
from collections.abc import Sequence

import msgspec
import polars as pl

from ctronline.errors import InputError
from ctronline.surface import MAX_LABELS
from ctrstream.settings import Settings

NOWHERE = ("none",)  # In place of a name: do not read this field, even if something has its usual name.


def sources_of(field: str, settings: Settings) -> tuple[str, ...]:
    """The columns or paths given for a field. Empty if the settings leave it alone."""
    given: str | tuple[str, ...] = getattr(settings, f"{field}_field", "")
    return (given,) if given and isinstance(given, str) else tuple(given)


def flag_of(field: str) -> str:
    return f"--{field.replace('_', '-')}-field"


def joined_id(parts: Sequence[pl.Series]) -> pl.Series:
    """The parts with `|` between them, escaped so that different parts never give one id. Null if one is empty."""
    if len(parts) == 1:
        return parts[0]
    escaped = [part.cast(pl.String).replace("", None).str.replace_many(["\\", "|"], ["\\\\", "\\|"]) for part in parts]
    return pl.select(pl.concat_str(escaped, separator="|")).to_series()


def labels_of(sources: Sequence[str], columns: Sequence[pl.Series]) -> pl.Series:
    """JSON objects of labels. A value that is such an object gives its own, and any other is named after its source."""
    names = list(map(_label_name, sources))
    frame = pl.DataFrame([column.cast(pl.String).alias(str(place)) for place, column in enumerate(columns)])
    distinct, texts = frame.unique(), []
    for values in distinct.iter_rows():
        labels: dict[str, object] = {}
        for name, value in zip(names, values, strict=True):
            labels |= _as_labels(name, value) if value else {}
        texts.append(msgspec.json.encode(labels).decode())
    distinct = distinct.with_columns(labels=pl.Series(texts, dtype=pl.String))
    return frame.join(distinct, on=frame.columns, how="left", nulls_equal=True, maintain_order="left")["labels"]


def _as_labels(name: str, value: str) -> dict[str, object]:
    try:
        return msgspec.json.decode(value, type=dict[str, object])
    except (msgspec.DecodeError, RecursionError):
        return {name: value}


def _label_name(source: str) -> str:
    """`Ad set` gives `Ad_set`, and `meta.campaign` `meta_campaign`. Alertmanager takes no other characters."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", source) if not unicodedata.combining(letter))
    name = "_".join(re.findall(r"[A-Za-z0-9]+", plain))[:64]
    return name if name[:1].isalpha() else f"label_{name or zlib.crc32(source.encode())}"[:64]


def check_label_sources(sources: Sequence[str]) -> None:
    if len(sources) > MAX_LABELS or len(set(map(_label_name, sources))) < len(sources):
        raise InputError(
            f"{flag_of('labels')} takes up to {MAX_LABELS} fields, whose names must differ in letters or digits."
        )
