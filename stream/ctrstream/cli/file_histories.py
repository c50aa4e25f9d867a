"""A file's histories, with progress bars and a last word on what went wrong."""

from collections.abc import Iterator
from pathlib import Path

from ctronline.surface import EventTable, Histories
from ctrstream.cli import display
from ctrstream.factory import make_estimator
from ctrstream.settings import Settings
from ctrstream.sources.files import FileSource


class FileHistories(Histories):
    def __init__(self, file: Path, settings: Settings, doing: str = "Estimating") -> None:
        super().__init__(make_estimator(settings), self._with_progress)
        self._doing = doing
        with display.progress("Reading"):
            self.source = FileSource([file], settings)
        display.say_each(self.source.notes())

    def finish(self) -> None:
        """Say what went wrong, if anything did, and exit accordingly."""
        if self.collapsed:
            display.errors.print(
                f"The particle cloud collapsed in {self.collapsed:,} of {self.rows:,} rows; their bands are wrong. "
                "Use more --particles, sigmas from `ctronline fit --grid`, or the default engine."
            )
        display.exit_on_problems(self.source.problems)

    def _with_progress(self, most_ads: int) -> Iterator[EventTable]:
        with display.progress(self._doing, self.source.size) as advance:
            for batch in self.source.batches(most_ads):
                yield EventTable(batch.ad_ids, batch.events, batch.labels)
                advance(len(batch.events))
        self.source.require_some(self.rows)
