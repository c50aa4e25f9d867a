"""Rows to any function that takes a frame, such as a file's writer."""

from collections.abc import Callable

import polars as pl

from ctrstream.pipeline import Batch
from ctrstream.update import Update


class FrameSink:
    def __init__(self, write: Callable[[pl.DataFrame], object]) -> None:
        self._write = write

    def emit(self, batch: Batch, update: Update) -> None:
        self._write(update.rows)


class NoSink:
    """For callers that take what they need from the pipeline's result or its store."""

    def emit(self, batch: Batch, update: Update) -> None:
        pass
