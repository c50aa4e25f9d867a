"""A simulated fleet that goes through the pipeline a day at a time, and how its estimates compare with the truth."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import polars as pl

from ctronline import Fleet, simulate
from ctronline.surface import (
    SETTLED,
    Delivery,
    Trouble,
    as_stream,
    silence_after,
    stage_of,
    with_labels,
    with_trouble,
)
from ctrstream.factory import make_estimator
from ctrstream.local import LocalService
from ctrstream.pipeline import Batch
from ctrstream.settings import Settings
from ctrstream.sources.frames import replay

LAG = 56  # Twice the default, for a longer chart.
HISTORY_DAYS, LIVE_DAYS = 120, 180
# Calmer than the simulator's default, whose slow declines stay open for months and would crowd out the sudden drops.
_FLEET = Fleet(days=HISTORY_DAYS + LIVE_DAYS, impressions=(300, 30_000), drops=0.5, restless=0.3, trends=False)
_CAMPAIGNS = ("Spring sale", "Brand", "New arrivals", "Retargeting", "Outlet")
_DELIVERY = Delivery(delay=6, ticks=6, stall=(24 * 33 + 8, 20))


def _with_story(events: pl.DataFrame, seed: int) -> pl.DataFrame:
    """In the first live month a campaign's CTRs fall, another's budget moves to its worst ad, and a third stops."""
    events = with_labels(events, len(_CAMPAIGNS))
    events = events.with_columns(
        pl.col("campaign").replace({f"campaign-{n}": name for n, name in enumerate(_CAMPAIGNS, 1)})
    )
    worst = (
        events.filter(campaign=_CAMPAIGNS[1])
        .group_by("ad_id")
        .agg(pl.mean("true_ctr"))
        .sort("true_ctr")["ad_id"]
        .first()
    )
    for trouble in (
        Trouble(_CAMPAIGNS[0], "rate", HISTORY_DAYS + 2, 12),
        Trouble(_CAMPAIGNS[1], "mix", HISTORY_DAYS + 18, 6, str(worst), 0.55),
        Trouble(_CAMPAIGNS[2], "volume", HISTORY_DAYS + 27, 2),
    ):
        events = with_trouble(events, trouble, seed)
    return events


class Accuracy(NamedTuple):
    estimate: str
    median_error: float
    truth_in_band: float | None


class Demo:
    def __init__(self, ads: int, seed: int) -> None:
        fleet = replace(_FLEET, ads=ads, seed=seed)
        self.estimator = make_estimator(Settings(lag=LAG, group_by=("campaign",)))
        self.service = LocalService(self.estimator)
        self.events = self.days = 0  # So far.
        self._start, self._truth = fleet.start, _with_story(simulate(fleet), seed)
        self._now = 0.0  # Epoch seconds.
        self._settled: list[pl.DataFrame] = []
        self._statuses: dict[str, str] = {}  # By incident.
        self._active = pl.DataFrame(schema=self._truth.select("ad_id", "timestamp").schema)  # With their last days.
        is_live = pl.col("timestamp") >= self._start + timedelta(HISTORY_DAYS)
        self._stream = as_stream(self._truth.filter(is_live), "day", _DELIVERY)
        self._pass(self._truth.filter(~is_live).with_columns(total_of=pl.lit("day"), arrival=0), HISTORY_DAYS)

    def stream(self) -> None:
        """The next day's events, whose clicks trail their impressions."""
        self._pass(self._stream.filter(pl.col("arrival").dt.date() == self._start + timedelta(self.days)), 1)

    def _pass(self, frame: pl.DataFrame, days: int) -> None:
        self.events, self.days = self.events + frame.height, self.days + days
        last = self._start + timedelta(self.days - 1)
        for batch in replay(frame, []):
            self._process(batch, int(batch.events["time"].max()) / 1000)

        # A worker's sweep goes by the clock, so here the simulated date stands in for it.
        seen = (
            pl.concat([self._active, frame.select("ad_id", pl.col("timestamp").cast(pl.Date))]).group_by("ad_id").max()
        )
        is_silent = pl.col("timestamp") <= last - silence_after(self.estimator.interval)
        self._active = seen.filter(~is_silent)
        if len(silent := seen.filter(is_silent)["ad_id"].sort()):
            self._process(Batch(ad_ids=silent, silent=True), self._now)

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

    def _process(self, batch: Batch, newest: float) -> None:
        self._now = max(self._now, newest)
        update = self.service.process(batch, self._now)
        if (settled := update.rows.filter(stage_of(pl.col("revision")) == SETTLED)).height:
            self._settled.append(settled)
        self._statuses |= {report.incident_id: report.status for _, report in update.announcements}
