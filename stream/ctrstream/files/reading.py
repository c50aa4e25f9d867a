"""A file of events, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ctronline.errors import InputError
from ctrstream.files import headings
from ctrstream.files.columns import Column, key_of
from ctrstream.files.formats import input_format, unzipped
from ctrstream.files.tables import Chunk, naming_errors, read_table
from ctrstream.files.text import read_blocks
from ctrstream.settings import Settings
from ctrstream.wire.json_decoder import JsonDecoder
from ctrstream.wire.mapping import NOWHERE, check_label_sources, flag_of, sources_of

__all__ = ["Chunk", "read_chunks"]

_COUNTS = ("impressions", "clicks")
_COLUMNS = (
    headings.AD_ID,
    headings.TIMESTAMP,
    headings.HOUR,
    replace(headings.IMPRESSIONS, unless="type"),
    replace(headings.CLICKS, unless="type"),
    Column("type", "text", ("event type",), words=("impression", "click")),
    Column("mode", "text", words=("add", "replace")),
    Column("calendar", "text"),
    Column("event_id", "text"),
    Column("labels", "text"),
)


def read_chunks(path: Path, settings: Settings) -> Iterator[Chunk]:
    """Each frame has the columns that `ctronline.frames.read_events` takes."""
    if input_format(path) == "jsonl":
        with naming_errors(path):
            yield from _read_json_lines(path, settings)
        return
    columns = [replace(column, chosen=sources_of(column.name, settings)) for column in _COLUMNS]
    columns = [
        replace(c, words=(*c.words, *map(key_of, settings.type_words))) if c.name == "type" else c for c in columns
    ]
    if (labels := columns[-1].chosen) not in ((), NOWHERE):
        check_label_sources(labels)
        columns[-1] = replace(columns[-1], role="labels")
    if settings.one_ad:
        columns[0] = replace(headings.AD_ID, chosen=NOWHERE)
    for chunk in read_table(path, [*columns, headings.PERIOD_END], settings):
        yield chunk._replace(frame=_completed(chunk, settings.one_ad or unzipped(path).stem))


def _completed(chunk: Chunk, only_id: str) -> pl.DataFrame:
    """Platforms leave a count of 0 blank. In a table of events, a blank count is one that has not come yet."""
    frame = chunk.frame
    if "ad_id" not in frame.columns:
        frame = frame.with_columns(ad_id=pl.lit(only_id))
    if chunk.is_export and set(_COUNTS) <= set(frame.columns):
        blank = pl.when(pl.col("type").is_null()).then(0) if "type" in frame.columns else 0
        frame = frame.with_columns(pl.col(_COUNTS).fill_null(blank))
    return frame


def _read_json_lines(path: Path, settings: Settings) -> Iterator[Chunk]:
    decoder, first_line, any_events = JsonDecoder(settings), 1, False
    unseen = [name for name in (*_COUNTS, "labels") if sources_of(name, settings) not in ((), NOWHERE)]
    for block in read_blocks(
        path, errors="surrogateescape", encoding=settings.encoding
    ):  # Bad bytes spoil only their own line.
        lines = block.splitlines()
        filled = [number for number, line in enumerate(lines) if line.strip()]
        decoded = decoder.decode([lines[number] for number in filled])
        yield Chunk(
            decoded.frame, first_line + np.array(filled, np.int64)[decoded.origins.messages], decoded.origins.faults
        )
        first_line, any_events = (
            first_line + len(lines),
            any_events or decoded.frame.height > len(decoded.origins.faults),
        )
        unseen = [name for name in unseen if (decoded.frame[name].cast(pl.String).fill_null("{}") == "{}").all()]
    if unseen and any_events:
        raise InputError(
            f"no event has {','.join(sources_of(unseen[0], settings))!r}, which {flag_of(unseen[0])} names."
        )
