"""A simulated fleet that goes through the pipeline a day at a time, and how its estimates compare with the truth."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import polars as pl

from ctronline import Fleet, simulate
from ctronline.surface import SETTLED, Want, read_events, silence_after, stage_of
from ctrstream.factory import make_estimator
from ctrstream.pipeline import Batch, Pipeline
from ctrstream.settings import Settings
from ctrstream.sinks.nowhere import NoSink
from ctrstream.stores.memory import MemoryStore
from ctrstream.wire import outlook

LAG = 56  # Twice the default, for a longer chart.
HISTORY_DAYS, LIVE_DAYS = 120, 180
# Calmer than the simulator's default, whose slow declines stay open for months and would crowd out the sudden drops.
_FLEET = Fleet(days=HISTORY_DAYS + LIVE_DAYS, drops=0.9, restless=0.3, trends=False)


class Accuracy(NamedTuple):
    estimate: str
    median_error: float
    truth_in_band: float | None


class Demo:
    def __init__(self, ads: int, seed: int) -> None:
        fleet = replace(_FLEET, ads=ads, seed=seed)
        self.estimator = make_estimator(Settings(lag=LAG))
        self.store = MemoryStore(self.estimator.codec)
        self.groups = MemoryStore(self.estimator.codec)
        self.events = self.days = 0  # So far.
        self._start, self._truth = fleet.start, simulate(fleet)
        self._pipeline = Pipeline[Batch](self.estimator, self.store, NoSink(), Want(outlook=outlook.BUCKETS["day"]))
        self._settled: list[pl.DataFrame] = []
        self._statuses: dict[str, str] = {}  # By incident.
        self._active = pl.DataFrame(schema=self._truth.select("ad_id", "timestamp").schema)  # With their last days.

    def stream(self, days: int = 1) -> None:
        """The next days' events, as one batch."""
        first, last = (self._start + timedelta(self.days + ahead) for ahead in (0, days - 1))
        frame = self._truth.filter(pl.col("timestamp").is_between(first, last))
        if frame.height:
            ad_ids, events, _ = read_events(frame, [])
            self._process(Batch(ad_ids=ad_ids, events=events))
        self.events, self.days = self.events + frame.height, self.days + days

        # A worker's sweep goes by the clock, so here the simulated date stands in for it.
        seen = pl.concat([self._active, frame.select(self._active.columns)]).group_by("ad_id").max()
        is_silent = pl.col("timestamp") <= last - silence_after(self.estimator.interval)
        self._active = seen.filter(~is_silent)
        if len(silent := seen.filter(is_silent)["ad_id"].sort()):
            self._process(Batch(ad_ids=silent, silent=True))

    def accuracy(self) -> list[Accuracy]:
        """Over the rows that have settled. Empty if none has."""
        if not self._settled:
            return []
        truth = self._truth.select("ad_id", "true_ctr", bucket="timestamp")
        rows, true = pl.concat(self._settled).join(truth, on=["ad_id", "bucket"]), pl.col("true_ctr")

        def judge(name: str, estimate: pl.Expr, band: str = "") -> Accuracy:
            held = rows.select(true.is_between(f"{band}_low", f"{band}_high").mean()).item() if band else None
            return Accuracy(name, rows.select((estimate / true - 1).abs().median()).item(), held)

        return [
            judge("clicks / impressions", pl.col("clicks") / pl.col("impressions")),
            judge("filtered, the same day", pl.col("ctr"), "ctr"),
            judge(f"smoothed, {LAG} days later", pl.col("smoothed_ctr"), "smoothed"),
        ]

    def incidents(self) -> Counter[str]:
        """How many have each status now."""
        return Counter(self._statuses.values())

    def _process(self, batch: Batch) -> None:
        update = self._pipeline.process(batch)
        if (settled := update.rows.filter(stage_of(pl.col("revision")) == SETTLED)).height:
            self._settled.append(settled)
        self._statuses |= {report.incident_id: report.status for _, report in update.announcements}
