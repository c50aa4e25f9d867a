"""Tables of numbers as compact text. static/unpack.js reads it back.

A payload is base64 of zlib of one line of JSON, then each column's bytes. A column becomes integers, less those of the
column that it follows closely, less its own previous row. Their low bytes come first, then the next, which compresses
far better than whole numbers do.
"""

import base64
import zlib
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

STEPS = 1024  # In a unit of an effect, or of a rate's logarithm. So a rate is right to 0.05% of itself.
_LEAST_LOG_RATE = -30  # Stands for zero.


class Column(NamedTuple):
    name: str
    kind: Literal["whole", "rate", "effect"]
    follows: str | None = None  # An earlier column.


class Table(NamedTuple):
    frame: pl.DataFrame
    columns: tuple[Column, ...]


def pack(facts: Mapping[str, Any], tables: Mapping[str, Table] = {}) -> bytes:
    """`facts` travel as JSON. The result has no character that means anything in HTML."""
    layouts, planes = {}, []
    for name, (frame, columns) in tables.items():
        codes = {column.name: _quantise(frame[column.name], column.kind) for column in columns}
        parts = [_byte_planes(codes[each.name] - (codes[each.follows] if each.follows else 0)) for each in columns]
        described = [column._asdict() | {"width": len(part)} for column, part in zip(columns, parts, strict=True)]
        layouts[name] = {"rows": frame.height, "columns": described}
        planes += [part.tobytes() for part in parts]
    header = {"facts": facts, "tables": layouts, "steps": STEPS, "least_log_rate": _LEAST_LOG_RATE}
    return base64.b64encode(zlib.compress(b"".join([msgspec.json.encode(header), b"\n", *planes]), level=4))


def _quantise(values: pl.Series, kind: str) -> NDArray[np.int64]:
    if kind == "rate":
        values = values.cast(pl.Float64).log().clip(lower_bound=_LEAST_LOG_RATE)
    if kind != "whole":
        values = (values * STEPS).round()
    return values.cast(pl.Int64).to_numpy()


def _byte_planes(codes: NDArray[np.int64]) -> NDArray[np.uint8]:
    """(bytes needed, rows). The sign goes in the lowest bit."""
    changes = np.diff(codes, prepend=0)
    unsigned = ((changes << 1) ^ (changes >> 63)).astype("<u8")
    width = (int(unsigned.max(initial=0)).bit_length() + 7) // 8
    return unsigned.view(np.uint8).reshape(-1, 8).T[:width]
