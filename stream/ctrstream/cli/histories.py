"""What the commands that work through a file's whole history share."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ctronline.estimator import Want
from ctronline.window import Plan
from ctrstream.assembly import make_estimator
from ctrstream.cli import display
from ctrstream.pipeline import Batch, Pipeline, Sink
from ctrstream.settings import Settings
from ctrstream.sinks.frames import NoSink
from ctrstream.sources.files import FileBatch, FileSource
from ctrstream.stores.memory import NoStore
from ctrstream.update import Update


class Histories:
    def __init__(self, file: Path, settings: Settings) -> None:
        self.estimator = make_estimator(settings)
        with display.progress("Reading"):
            self.source = FileSource([file], settings)
        self.ads = self.rows = self._collapsed = 0

    def updates(self, sink: Sink[Batch] | None = None, want: Want = Want(), finish: bool = True) -> Iterator[Update]:
        """Through the pipeline, some whole ads at a time."""
        pipeline = Pipeline[Batch](self.estimator, NoStore(self.estimator.codec), sink or NoSink(), want)
        for batch in self._batches("Estimating"):
            batch.finish = finish
            update = pipeline.process(batch)
            self.ads += int((update.states.windows["size"] > 0).sum())
            self.rows += len(update.advance.steps)
            self._collapsed += update.advance.collapsed
            yield update
        self.source.require_some(self.rows)

    def plans(self, description: str) -> Iterator[tuple[pl.Series, Plan]]:
        """Counts by bucket, without estimates."""
        for batch in self._batches(description):
            plan = self.estimator.plan(self.estimator.codec.new(batch.ad_ids.to_list()), batch.events)
            self.rows += len(plan.steps)
            yield batch.ad_ids, plan
        self.source.require_some(self.rows)

    def finish(self) -> None:
        """Say what went wrong, if anything did, and exit accordingly."""
        if self._collapsed:
            display.errors.print(
                f"The particle cloud collapsed in {self._collapsed:,} of {self.rows:,} rows; their bands are wrong. "
                "Use more --particles, sigmas from `ctronline fit --grid`, or the default engine."
            )
        display.exit_on_problems(self.source.problems)

    def _batches(self, description: str) -> Iterator[FileBatch]:
        with display.progress(description, self.source.size) as advance:
            for batch in self.source.batches(self.estimator.ads_at_once):
                yield batch
                advance(len(batch.events))
