"""Labels: a few names and values that events give their ad, such as its campaign."""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import msgspec
import polars as pl
from msgspec import Meta

MAX_LABELS, MAX_LABEL_LENGTH = 8, 128
_NAME = r"^[A-Za-z][A-Za-z0-9_]*\Z"

Labels = Annotated[
    dict[
        Annotated[str, Meta(pattern=_NAME, max_length=64)],
        Annotated[str, Meta(max_length=MAX_LABEL_LENGTH)] | int | None,
    ],
    Meta(max_length=MAX_LABELS),
]


def parse_labels(text: str) -> dict[str, str] | None:
    """None if the JSON is not a valid map of labels."""
    try:
        labels = msgspec.json.decode(text, type=Labels | None)
    except (msgspec.DecodeError, RecursionError):
        return None
    return {name: str(value) for name, value in (labels or {}).items() if value not in (None, "")}


def labels_column(names: Sequence[str], columns: Sequence[pl.Series], spare: int = 0) -> pl.Series:
    """JSON objects of labels. A value that is such an object gives its own, and any other has its column's name.

    The last `spare` columns were not asked for, so they give way to the others and never make an event unusable.
    """
    names = list(map(label_name, names))
    frame = pl.DataFrame([column.cast(pl.String).alias(str(place)) for place, column in enumerate(columns)])
    distinct, texts, asked = frame.unique(), [], len(names) - spare
    for values in distinct.iter_rows():
        labels: dict[str, object] = {}
        for name, value in zip(names[:asked], values, strict=False):
            labels |= _as_labels(name, value) if value else {}
        for name, value in zip(names[asked:], values[asked:], strict=True):
            if value and len(labels) < MAX_LABELS:
                labels.setdefault(name, value[:MAX_LABEL_LENGTH])
        texts.append(msgspec.json.encode(labels).decode())
    distinct = distinct.with_columns(labels=pl.Series(texts, dtype=pl.String))
    return frame.join(distinct, on=frame.columns, how="left", nulls_equal=True, maintain_order="left")["labels"]


def _as_labels(name: str, value: str) -> dict[str, object]:
    with suppress(msgspec.DecodeError, RecursionError):
        if value.lstrip().startswith("{"):
            return msgspec.json.decode(value, type=dict[str, object])
    return {} if (name, value) == ("labels", "null") else {name: value}


def label_name(source: str) -> str:
    """`Ad set` gives `Ad_set`, and `meta.campaign` `meta_campaign`. Alertmanager takes no other characters."""
    if re.fullmatch(_NAME, source) and len(source) <= 64:
        return source
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", source) if not unicodedata.combining(letter))
    name = "_".join(re.findall(r"[A-Za-z0-9]+", plain))[:64]
    return name if name[:1].isalpha() else f"label_{name or zlib.crc32(source.encode())}"[:64]
