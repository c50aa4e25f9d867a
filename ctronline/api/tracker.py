"""One ad, stepped an event at a time."""

import math
from datetime import UTC
from numbers import Number

import polars as pl

from ctronline.api.forecasts import forecast_states
from ctronline.calendar import Calendar, Interval
from ctronline.engines.estimate import RATES, Estimate
from ctronline.errors import InputError
from ctronline.estimator import Advance, Estimator, Want
from ctronline.events.records import MAX_COUNT, Outcome, blank_events, check_values
from ctronline.events.timestamps import Timestamp, parse_timestamp
from ctronline.models import Model, make_engine
from ctronline.state.stored import StoredState
from ctronline.window.plan import STEP

_GIVEN = ["time", "time_kind", "impressions", "clicks", "has_impressions", "has_clicks", "replace"]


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
        ad_id: str = "ad",
    ) -> None:
        """`state` is what `to_bytes` gave, to carry on from. `ad_id` seeds an engine that draws random numbers."""
        self._ad_id, self._calendar = str(ad_id), calendar or Calendar()
        self._estimator = Estimator(make_engine(interval, model), lag, self._calendar)
        self._states = self._estimator.codec.decode([self._ad_id], [StoredState.split(state) if state else None])

    def update(
        self, timestamp: Timestamp, impressions: int | None = None, clicks: int | None = None, *, replace: bool = False
    ) -> list[Estimate]:
        """Count one event, and return the rows that it changed or settled, oldest first.

        An event that cannot be used raises `InputError` and changes nothing.
        """
        counts = [0 if count is None else count for count in (impressions, clicks)]
        if not all(isinstance(count, Number) and abs(count) <= MAX_COUNT and count == int(count) for count in counts):
            raise InputError(f"The event cannot be used: {Outcome.BAD_COUNT.explanation}.")
        events = blank_events(1)
        events[_GIVEN] = (*parse_timestamp(timestamp), *counts, impressions is not None, clicks is not None, replace)
        check_values(events)
        rows = self._estimator.advance(self._states, events)
        if outcome := Outcome(events["outcome"][0]):
            raise InputError(f"The event cannot be used: {outcome.explanation}.")
        return self._estimates(rows)

    def window(self) -> list[Estimate]:
        """The rows that have not settled, smoothed with the buckets so far."""
        return self._estimates(self._estimator.advance(self._states, blank_events(0), Want(finish=True)))

    def forecast(self, horizon: int) -> pl.DataFrame:
        """The `horizon` buckets after the newest, as `ctronline.forecast` gives them."""
        self.window()  # Settles whatever a lag smaller than the stored one leaves behind.
        return forecast_states(self._estimator, pl.Series([self._ad_id]), self._states, horizon)

    def to_bytes(self) -> bytes:
        """The whole state, versioned. Every later release reads it."""
        return b"".join(self._estimator.codec.encode(self._states, [0])[0]) if self._states.windows[0]["size"] else b""

    def _estimates(self, rows: Advance) -> list[Estimate]:
        interval, estimates = self._estimator.interval, []
        for step, rates in zip(rows.steps.tolist(), rows.rates.tolist(), strict=True):
            fields = dict(zip(STEP.names or (), step, strict=True))
            fields |= {name: None if math.isnan(rate) else rate for name, rate in zip(RATES, rates, strict=True)}
            start = self._calendar.start(interval, fields["bucket"])
            fields["bucket"] = start.date() if interval is Interval.DAY else start.astimezone(UTC)
            estimates.append(Estimate._make(map(fields.get, Estimate._fields)))
        return estimates
