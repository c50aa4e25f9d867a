"""One ad, stepped an event at a time."""

import math
from datetime import UTC, date, datetime
from functools import cached_property, lru_cache, partial
from numbers import Number
from typing import Any

import polars as pl

from ctronline.api.forecasts import forecast_states
from ctronline.api.stepping import REPORTED, Stepper
from ctronline.calendar import Calendar, Interval
from ctronline.engines.estimate import SMOOTHED, Estimate
from ctronline.errors import InputError
from ctronline.estimator import Estimator, Want
from ctronline.events.records import MAX_COUNT, Outcome, Records, blank_events
from ctronline.events.timestamps import EARLIEST, EPOCH_ORDINAL, LATEST, TimeKind, Timestamp, parse_timestamp
from ctronline.models import Model, make_engine
from ctronline.numerics.lanes import Floats
from ctronline.state.states import States
from ctronline.state.stored import StoredState

_DATE, _INSTANT, _HOUR = TimeKind.DATE, TimeKind.INSTANT, Interval.HOUR  # An enum's members are slow to look up.
_NOT_SMOOTHED, _new = (None, None, None), tuple.__new__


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
        settle_every: int | None = None,
    ) -> None:
        """`state` is what `to_bytes` gave, to carry on from. `ad_id` seeds an engine that draws random numbers.

        Settled rows come `settle_every` buckets at a time: by default 4 days or 12 hours.
        """
        self._ad_id, self._calendar = str(ad_id), calendar or Calendar()
        self._estimator = Estimator(make_engine(interval, model), lag, self._calendar, settle_every=settle_every)
        self._interval, self._states = self._estimator.interval, self._decode(state)
        self._label = _day if self._interval is Interval.DAY else partial(_hour, self._calendar)

    def update(
        self, timestamp: Timestamp, impressions: int | None = None, clicks: int | None = None, *, replace: bool = False
    ) -> list[Estimate]:
        """Count one event, and return the rows that it changed or settled, oldest first.

        An event that cannot be used raises `InputError` and changes nothing.
        """
        if not (_is_count(impressions, replace) and _is_count(clicks, replace)):
            raise _refusal(Outcome.BAD_COUNT)
        time, kind = parse_timestamp(timestamp)
        if not (kind and EARLIEST <= time < LATEST):
            raise _refusal(Outcome.BAD_TIMESTAMP)
        if impressions is None and clicks is None:
            raise _refusal(Outcome.NO_COUNTS)
        if kind == _DATE and self._interval is _HOUR:
            raise _refusal(Outcome.BARE_DATE)
        bucket = self._calendar.bucket(self._interval, time, local=kind != _INSTANT)
        outcome, steps, rates = self._stepper.step(bucket, impressions, clicks, bool(replace))
        if outcome:
            raise _refusal(Outcome(outcome))
        return self._estimates(steps, rates)

    def window(self) -> list[Estimate]:
        """The rows that `update` has yet to give as settled, smoothed with the buckets so far."""
        rows = self._estimator.advance(self._copy(), blank_events(0), Want(finish=True))
        return self._estimates(rows.steps[list(REPORTED.names or ())], rows.rates)

    def forecast(self, horizon: int) -> pl.DataFrame:
        """The `horizon` buckets after the newest, as `ctronline.forecast` gives them."""
        return forecast_states(self._estimator, pl.Series([self._ad_id]), self._copy(), horizon)

    def to_bytes(self) -> bytes:
        """The whole state, versioned. Every later release reads it."""
        return b"".join(self._estimator.codec.encode(self._states, [0])[0]) if self._states.windows[0]["size"] else b""

    @cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self._estimator, self._states)

    def _copy(self) -> States:
        return self._decode(self.to_bytes())

    def _decode(self, state: bytes) -> States:
        return self._estimator.codec.decode([self._ad_id], [StoredState.split(state) if state else None])

    def _estimates(self, steps: Records, all_rates: Floats) -> list[Estimate]:
        estimates, label = [], self._label
        for (bucket, impressions, clicks, complete, revision), rates in zip(
            steps.tolist(), all_rates.tolist(), strict=False
        ):
            if math.isnan(rates[SMOOTHED]):
                rates[SMOOTHED:] = _NOT_SMOOTHED
            estimates.append(_new(Estimate, (label(bucket), impressions, clicks, complete, *rates, revision)))
        return estimates


def _is_count(count: Any, replace: bool) -> bool:
    if type(count) is int:
        return (0 if replace else -MAX_COUNT) <= count <= MAX_COUNT
    is_number: bool = isinstance(count, Number)
    return count is None or (
        is_number and abs(count) <= MAX_COUNT and count == int(count) and _is_count(int(count), replace)
    )


def _refusal(outcome: Outcome) -> InputError:
    return InputError(f"The event cannot be used: {outcome.explanation}.")


def _day(bucket: int) -> date:
    return date.fromordinal(EPOCH_ORDINAL + bucket)


@lru_cache(maxsize=4096)
def _hour(calendar: Calendar, bucket: int) -> datetime:
    return calendar.start(Interval.HOUR, bucket).astimezone(UTC)
