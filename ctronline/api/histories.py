"""Whole histories, some ads at a time. The Python functions and the commands on files both work through this."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from ctronline.api.backtests import score_forecasts
from ctronline.api.estimated import Estimated
from ctronline.api.group_histories import GroupHistories
from ctronline.estimator import Estimator, Want
from ctronline.events.tables import EventTable
from ctronline.fitting import grid
from ctronline.fitting.sampling import sample_ads
from ctronline.groups.membership import regroup
from ctronline.window.plan import Plan

Batches = Callable[[int], Iterable[EventTable]]  # Of at most so many whole ads, with each one's events oldest first.

_FORECAST_ROWS_AT_ONCE = 500_000
_SEARCHED_AT_ONCE = 64  # Ads. A grid search is slow, and callers show progress by the batch.


@dataclass
class Histories:
    """Events that cannot be used have their outcome by the time that the next batch is asked for."""

    estimator: Estimator
    batches: Batches
    groups: GroupHistories | None = None  # If given, it is told of every ad.
    ads: int = 0  # These three count what has been worked through.
    rows: int = 0
    collapsed: int = 0

    def estimated(self, want: Want = Want(finish=True), horizon: int = 1) -> Iterator[Estimated]:
        """`horizon` is that of any forecasts that the caller will ask for."""
        for ad_ids, events, labels in self._batches(max(_FORECAST_ROWS_AT_ONCE // max(horizon, 1), 1)):
            states = self.estimator.codec.new(ad_ids.to_list())
            advance = self.estimator.advance(states, events, want, labels)
            if self.groups and advance.regrouped:
                self.groups.add(states.ad_ids, advance.regrouped)
            self.ads += int(np.count_nonzero(states.windows["size"]))
            self.rows += len(advance.steps)
            self.collapsed += advance.collapsed
            yield Estimated(self.estimator, ad_ids, states, advance)

    def add_up(self, groups: GroupHistories) -> GroupHistories:
        """Without estimating the ads."""
        for ad_ids, events, labels in self._batches(self.estimator.ads_at_once):
            states = self.estimator.codec.new(ad_ids.to_list())
            changes = self.estimator.plan(states, events)[1]
            groups.add(states.ad_ids, regroup(self.estimator.grouping, states, changes, labels))
            self.rows += len(changes)
        return groups

    def forecasts(self, horizon: int) -> Iterator[pl.DataFrame]:
        return (each.forecast(horizon) for each in self.estimated(Want(), horizon))

    def backtest(self) -> pl.DataFrame:
        return score_forecasts((each.rows for each in self.estimated()), self.estimator.interval)

    def sample(self, seed: int) -> Plan:
        """For `fit_fleet`."""
        return sample_ads((plan for _, plan in self._plans(self.estimator.ads_at_once)), seed)

    def search_grid(self, horizon: int) -> pl.DataFrame:
        plans = self._plans(_SEARCHED_AT_ONCE)
        return pl.concat(grid.search(ad_ids, plan, horizon, self.estimator.threads) for ad_ids, plan in plans)

    def _plans(self, most_ads: int) -> Iterator[tuple[pl.Series, Plan]]:
        """Counts by bucket, without estimates."""
        for ad_ids, events, _ in self._batches(most_ads):
            plan, _ = self.estimator.plan(self.estimator.codec.new(ad_ids.to_list()), events)
            self.rows += len(plan.steps)
            yield ad_ids, plan

    def _batches(self, most_ads: int) -> Iterable[EventTable]:
        return self.batches(min(most_ads, self.estimator.ads_at_once))
