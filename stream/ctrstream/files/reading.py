"""A file of events, a chunk at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.errors import InputError
from ctrstream.decoding import decode
from ctrstream.files.formats import format_of
from ctrstream.settings import Settings

_CHUNK_ROWS = 500_000
_CHUNK_BYTES = 16 << 20


class Chunk(NamedTuple):
    frame: pl.DataFrame  # With the columns that `ctronline.frames.read_events` takes.
    lines: NDArray[np.int64]  # Where each row stands in the file, counting from 1.
    faults: dict[int, str]  # The rows that cannot be events, and why.


def read_chunks(path: Path, settings: Settings) -> Iterator[Chunk]:
    try:
        match format_of(path):
            case "csv":
                yield from _read_table(pl.scan_csv(path, infer_schema=False, glob=False), first_line=2)
            case "parquet":
                yield from _read_table(pl.scan_parquet(path, glob=False), first_line=1)
            case "jsonl":
                yield from _read_json_lines(path)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None


def _read_table(table: pl.LazyFrame, first_line: int) -> Iterator[Chunk]:
    for frame in table.collect_batches(chunk_size=_CHUNK_ROWS):
        filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        yield Chunk(frame.filter(filled), first_line + np.flatnonzero(filled.to_numpy()), {})
        first_line += frame.height


def _read_json_lines(path: Path) -> Iterator[Chunk]:
    first_line = 1
    with path.open("rb") as file:
        while lines := file.readlines(_CHUNK_BYTES):
            filled = [number for number, line in enumerate(lines) if not line.isspace()]
            decoded = decode([lines[number] for number in filled])
            yield Chunk(decoded.frame, first_line + np.array(filled, np.int64)[decoded.messages], decoded.faults)
            first_line += len(lines)
