"""Frames as text, the same on topics and in files."""

import io

import polars as pl


def with_text_times(frame: pl.DataFrame) -> pl.DataFrame:
    """Instants as RFC 3339 in UTC. Each distinct one is formatted once."""
    for name, kind in frame.schema.items():
        if isinstance(kind, pl.Datetime):
            distinct = frame[name].unique()
            texts = distinct.dt.strftime("%Y-%m-%dT%H:%M:%SZ")
            frame = frame.with_columns(pl.col(name).replace_strict(distinct, texts, return_dtype=pl.String))
    return frame


def json_lines(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    with_text_times(frame).write_ndjson(buffer)
    return buffer.getvalue()


def json_messages(frame: pl.DataFrame) -> list[bytes]:
    return json_lines(frame).split(b"\n")[:-1]
