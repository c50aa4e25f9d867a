"""Events and states in, rows and new states out. Every interface goes through `Estimator.advance`."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from ctronline.calendar import Calendar, Integers
from ctronline.engines.base import Engine, Floats
from ctronline.errors import InputError
from ctronline.events import NO_CALENDAR, Outcome, Records, reject
from ctronline.state import StateCodec, States
from ctronline.timestamps import TimeKind
from ctronline.window import MAX_LAG, Plan, plan_walks

DEFAULT_CALENDAR = "default"
_STEPS_WORTH_A_THREAD = 2000


class Rows(NamedTuple):
    """Estimates, ordered by ad and bucket."""

    steps: Records  # window.STEP (rows,)
    rates: Floats  # (rows, engines.base.RATES)
    calendars: NDArray[np.int16]  # (rows,)


class Estimator:
    def __init__(
        self,
        engine: Engine,
        lag: int | None = None,
        calendar: Calendar | None = None,
        calendars: Mapping[str, Calendar] | None = None,
        threads: int | None = None,
    ) -> None:
        """`calendar` is for ads whose events name none of `calendars`. `threads` defaults to all cores."""
        self.engine, self.interval = engine, engine.interval
        self.threads = threads or numba.config.NUMBA_NUM_THREADS
        self.lag = self.interval.default_lag if lag is None else lag
        if not 0 <= self.lag <= MAX_LAG:
            raise InputError(f"The lag must be between 0 and {MAX_LAG} buckets, not {lag}.")
        if calendars and DEFAULT_CALENDAR in calendars:
            raise InputError(f"The calendar name {DEFAULT_CALENDAR!r} is taken by the default one. Choose another.")
        self.calendars = {DEFAULT_CALENDAR: calendar or Calendar(), **(calendars or {})}
        self.codec = StateCodec(engine, self.calendars, self.lag)
        self._calendar_list = list(self.calendars.values())

    def advance(self, states: States, events: Records, *, finish: bool = False) -> Rows:
        """Apply `events` (EVENT) to `states` in place, and return the rows that changed.

        Each event's outcome is written to it. With `finish`, unsettled rows are returned too, smoothed early.
        """
        plan = self.plan(states, events, finish=finish)
        walk = partial(self.engine.walk, states.clouds, lag=self.lag)
        if (parts := min(self.threads, len(plan.steps) // _STEPS_WORTH_A_THREAD)) > 1:
            with ThreadPoolExecutor(parts) as threads:
                rates = np.concatenate(list(threads.map(walk, plan.split(parts))))
        else:
            rates = walk(plan)
        steps = plan.steps if len(rates) == len(plan.steps) else plan.steps[plan.steps["report"]]
        return Rows(steps, rates, states.windows["calendar"][steps["ad"]])

    def plan(self, states: States, events: Records, *, finish: bool = False) -> Plan:
        """The first half of `advance`: update the counts, and say what the engine must walk through."""
        self._place(states, events)
        plan = plan_walks(states.windows, states.counts, events, self.lag, finish)
        calendars, buckets = states.windows["calendar"][plan.steps["ad"]], plan.steps["bucket"].astype(np.int64)
        for field, ahead in (("slot", 0), ("next_slot", 1)):
            plan.steps[field] = self.by_calendar(calendars, buckets + ahead, lambda c, b: c.slots(self.interval, b))
        return plan

    def by_calendar(
        self, calendars: NDArray[np.int16], values: Integers, convert: Callable[[Calendar, Integers], Integers]
    ) -> Integers:
        """Convert each value under the calendar whose index stands beside it."""
        if len(self._calendar_list) == 1:
            return convert(self._calendar_list[0], values)
        converted = np.empty(len(values), np.int64)
        for index in np.unique(calendars):
            chosen = calendars == index
            converted[chosen] = convert(self._calendar_list[index], values[chosen])
        return converted

    def _place(self, states: States, events: Records) -> None:
        """Settle each new ad's calendar, and give each event its bucket."""
        if self.interval.per_day > 1:
            reject(events, events["time_kind"] == TimeKind.DATE, Outcome.BARE_DATE)
        named = events["calendar"]
        if len(self._calendar_list) > 1:
            self._adopt_calendars(states, events)
        kept = states.windows["calendar"][events["ad"]]
        reject(events, (named != NO_CALENDAR) & (named != kept), Outcome.OTHER_CALENDAR)
        events["bucket"], future = self._locate(events, kept)
        reject(events, future, Outcome.FUTURE)

    def _adopt_calendars(self, states: States, events: Records) -> None:
        """A new ad takes the calendar of its first acceptable event."""
        waiting = np.flatnonzero((states.windows["size"][events["ad"]] == 0) & (events["outcome"] == Outcome.ACCEPTED))
        own = np.maximum(events["calendar"][waiting], 0)
        _, future = self._locate(events[waiting], own)
        ads, first = np.unique(events["ad"][waiting[~future]], return_index=True)
        states.windows["calendar"][ads] = own[~future][first]
        adopted_at = np.full(len(states), len(events))
        adopted_at[ads] = waiting[~future][first]
        events["outcome"][waiting[waiting < adopted_at[events["ad"][waiting]]]] = Outcome.FUTURE

    def _locate(self, events: Records, calendars: NDArray[np.int16]) -> tuple[Integers, NDArray[np.bool_]]:
        """Each event's bucket, and whether that lies in the future."""

        def buckets(times: Integers, calendars: NDArray[np.int16], local: bool) -> Integers:
            return self.by_calendar(calendars, times, lambda c, t: c.buckets(self.interval, t, local=local))

        placed, is_local = np.zeros(len(events), np.int64), events["time_kind"] != TimeKind.INSTANT
        usable = events["outcome"] == Outcome.ACCEPTED
        for local, chosen in ((True, usable & is_local), (False, usable & ~is_local)):
            if chosen.any():
                placed[chosen] = buckets(events["time"][chosen], calendars[chosen], local)
        return placed, placed > buckets(events["received"], calendars, local=False) + 1
