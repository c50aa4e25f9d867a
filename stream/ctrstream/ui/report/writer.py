"""Writing the page, some whole ads at a time."""

from datetime import date, timedelta
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from ctronline import Calendar, Interval
from ctronline.errors import InputError
from ctronline.surface import WATCHED, Estimated, Estimator, IncidentReport
from ctrstream.sources.files import FileSource
from ctrstream.ui.report import fleet, page, series
from ctrstream.ui.report.packing import pack

# A browser reads the whole file, and sorts the whole table, before it shows anything.
MAX_ADS = 100_000
MAX_ROWS = 5_000_000  # Of history, and again of forecasts.

_DAY = 24 * 60  # Minutes.


class ReportWriter:
    """Call `add` with ads, and then groups, that are finished and have their states, and then `finish`."""

    def __init__(self, file: BinaryIO, estimator: Estimator, source: FileSource, horizon: int) -> None:
        ads = len(source.ad_ids)
        _refuse_too_large(ads, horizon)
        self.most_rows = MAX_ROWS if source.size <= MAX_ROWS else MAX_ROWS // ads  # That an ad's charts show.
        self.shortened = 0  # Ads that have more.
        self._file, self._estimator, self._source, self._horizon = file, estimator, source, horizon
        self._summaries: dict[bool, list[pl.DataFrame]] = {False: [], True: []}  # By whether of groups.
        self._of_watched: list[IncidentReport] = []
        self._labels: dict[str, dict[str, str]] = {}
        self._blocks = self._collapsed = 0
        opening, self._closing = page.frame()
        file.write(opening)

    def add(self, estimated: Estimated) -> None:
        if not len(estimated.advance.steps):
            return
        history, states = series.history_of(estimated), estimated.states
        incidents = estimated.final_incidents(self._source.end)
        blocks = np.zeros(len(states), np.int64)
        for ads, tables in series.split(series.series_of(estimated, history, self._horizon, self.most_rows)):
            ids = set(estimated.ad_ids[ads.start : ads.stop].to_list())
            facts = {"incidents": [each for each in incidents if each.series in ids]}
            self._file.write(page.payload(f"block-{self._blocks}", pack(facts, tables)))
            blocks[ads.start : ads.stop] = self._blocks
            self._blocks += 1

        summary = fleet.summarise(history, incidents)
        present = summary["ad"].to_numpy()
        summary = summary.with_columns(block=blocks[present], calendar=states.windows["calendar"][present])
        if estimated.estimator.of_groups:
            self._summaries[True].append(summary.filter(~pl.col("ad_id").str.starts_with(WATCHED)))
            self._of_watched += [each for each in incidents if each.ad_id]
            return
        self._summaries[False].append(summary)
        self._labels |= {estimated.ad_ids[ad]: extras.labels for ad, extras in states.extras.items() if extras.labels}
        self._collapsed += estimated.advance.collapsed
        self.shortened += int((summary["rows"] > self.most_rows).sum())

    def finish(self, title: str) -> None:
        ads, interval = pl.concat(self._summaries[False]), self._estimator.interval
        first, last = ads.select(pl.min("first"), pl.max("last")).row(0)
        days = range(first // _DAY - 1, last // _DAY + self._horizon // interval.per_day + 3)  # In any time zone.
        facts = {
            "title": title,
            "interval": interval,
            "first": first,
            "last": last,
            "engine": self._estimator.engine.name,
            "lag": self._estimator.lag,
            "calendars": [_describe(calendar, interval, days) for calendar in self._estimator.calendars.all],
            "unusable": self._source.problems.counts.total(),
            "collapsed": self._collapsed,
            "ads": ads.to_dict(as_series=False),
            "groups": pl.concat(self._summaries[True] or [ads.clear()]).to_dict(as_series=False),
            "watched": self._of_watched,
            "labels": list(self._labels.items()),
        }
        self._file.write(page.payload("fleet", pack(facts)) + self._closing)


def _refuse_too_large(ads: int, horizon: int) -> None:
    if ads > MAX_ADS:
        raise InputError(
            f"A report holds up to {MAX_ADS:,} ads, and this file has {ads:,}. "
            "Split the file by ad, or use `ctronline run`, which has no limit."
        )
    if ads * horizon > MAX_ROWS:
        raise InputError(
            f"A report holds up to {MAX_ROWS:,} forecast rows. "
            f"For {ads:,} ads, use --horizon {MAX_ROWS // ads} or less, or `ctronline forecast`."
        )


def _describe(calendar: Calendar, interval: Interval, days: range) -> dict[str, Any]:
    """Its time zone, and each holiday's start and end on the scale of `series.MINUTE`."""

    def start(day: int) -> int:
        return day * _DAY if interval is Interval.DAY else int(calendar.start(Interval.DAY, day).timestamp()) // 60

    holidays = (day for day in days if calendar.is_holiday(date(1970, 1, 1) + timedelta(day)))
    return {"timezone": calendar.timezone, "holidays": [(start(day), start(day + 1)) for day in holidays]}
