"""Rows to any function that takes a frame, such as a file's writer."""

from collections.abc import Callable

import polars as pl

from ctrstream.pipeline import Batch


class FrameSink:
    def __init__(self, write: Callable[[pl.DataFrame], object]) -> None:
        self._write = write

    def emit(self, batch: Batch, rows: pl.DataFrame) -> None:
        self._write(rows)
