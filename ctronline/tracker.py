"""One ad, stepped an event at a time."""

import math
from datetime import UTC, date, datetime
from typing import NamedTuple

import numpy as np

from ctronline.calendar import Calendar, Interval
from ctronline.errors import InputError
from ctronline.estimator import Estimator, Rows
from ctronline.events import EVENT, MAX_COUNT, NO_CALENDAR, Outcome, check_values
from ctronline.models import Model, make_engine
from ctronline.state import StoredState
from ctronline.timestamps import LATEST, Timestamp, parse_timestamp


class Estimate(NamedTuple):
    """One bucket's row. docs/messages.md describes the fields."""

    bucket: date | datetime
    impressions: int
    clicks: int
    complete: bool
    ctr: float
    ctr_low: float
    ctr_high: float
    trend_ctr: float
    expected_ctr: float
    expected_low: float
    expected_high: float
    next_ctr: float
    next_low: float
    next_high: float
    drop_probability: float
    smoothed_ctr: float | None
    smoothed_low: float | None
    smoothed_high: float | None
    revision: int


class Tracker:
    """Follows one ad. Its results are those of `estimate` and of the service, bit for bit."""

    def __init__(
        self,
        interval: Interval | str = "day",
        *,
        lag: int | None = None,
        calendar: Calendar | None = None,
        model: Model | None = None,
        state: bytes = b"",
    ) -> None:
        """`state` is what `to_bytes` gave, to carry on from."""
        self._calendar = calendar or Calendar()
        self._estimator = Estimator(make_engine(interval, model), lag, self._calendar)
        self._states = self._estimator.codec.decode(["tracked"], [StoredState.split(state) if state else None])

    def update(
        self, timestamp: Timestamp, impressions: int | None = None, clicks: int | None = None, *, replace: bool = False
    ) -> list[Estimate]:
        """Count one event, and return the rows that it changed or settled, oldest first.

        An event that cannot be used raises `InputError` and changes nothing.
        """
        counts = (impressions or 0, clicks or 0)
        if not all(abs(count) <= MAX_COUNT and count == int(count) for count in counts):
            raise InputError(f"The event cannot be used: {Outcome.BAD_COUNT.explanation}.")
        time, kind = parse_timestamp(timestamp)
        given = (impressions is not None, clicks is not None)
        events = np.array([(time, LATEST, *counts, 0, 0, NO_CALENDAR, kind, *given, replace, Outcome.ACCEPTED)], EVENT)
        check_values(events)
        rows = self._estimator.advance(self._states, events)
        if outcome := Outcome(events["outcome"][0]):
            raise InputError(f"The event cannot be used: {outcome.explanation}.")
        return self._estimates(rows)

    def window(self) -> list[Estimate]:
        """The rows that have not settled, smoothed with the buckets so far."""
        return self._estimates(self._estimator.advance(self._states, np.empty(0, EVENT), finish=True))

    def to_bytes(self) -> bytes:
        """The whole state, versioned. Every later release reads it."""
        return b"".join(self._estimator.codec.encode(self._states, [0])[0]) if self._states.windows[0]["size"] else b""

    def _estimates(self, rows: Rows) -> list[Estimate]:
        interval, estimates = self._estimator.interval, []
        for step, rates in zip(rows.steps.tolist(), rows.rates.tolist(), strict=True):
            impressions, clicks, revision, _, bucket, _, _, complete, *_ = step
            start = self._calendar.start(interval, bucket)
            if math.isnan(rates[-1]):
                rates[-3:] = None, None, None
            label = start.date() if interval is Interval.DAY else start.astimezone(UTC)
            estimates.append(Estimate._make((label, impressions, clicks, complete, *rates, revision)))
        return estimates
