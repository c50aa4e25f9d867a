"""Rows that go nowhere."""

from ctrstream.pipeline import Batch
from ctrstream.wire.update import Update


class NoSink:
    """For callers that take what they need from the pipeline's result or its store."""

    def emit(self, batch: Batch, update: Update) -> None:
        pass
