"""Timestamps as events give them, turned into milliseconds and a kind."""

from datetime import UTC, date, datetime, timedelta
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctronline.errors import InputError


class TimeKind(IntEnum):
    INVALID = 0
    INSTANT = 1  # Since the epoch.
    LOCAL = 2  # A wall-clock reading, counted as if it were UTC.
    DATE = 3  # As LOCAL, without a time of day.


Timestamp = str | int | float | date | datetime | np.datetime64

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
EARLIEST = (datetime(1900, 1, 1, tzinfo=UTC) - _EPOCH) // _MILLISECOND
LATEST = (datetime(2200, 1, 1, tzinfo=UTC) - _EPOCH) // _MILLISECOND

EPOCH_ORDINAL = _EPOCH.toordinal()
_PLAIN = (str, date, datetime, int)

SMALLEST_EPOCH = 10**8  # Smaller numbers are unset fields or dates such as 20270105, not moments before March 1973.
_SMALLEST_EPOCH_MILLISECONDS = 10**11


def parse_epochs(numbers: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Milliseconds and kinds of epoch seconds or milliseconds, told apart by their size."""
    valid = (numbers >= SMALLEST_EPOCH) & (numbers < 2.0**53)
    numbers = np.where(valid, numbers, 0)
    milliseconds = np.where(numbers < _SMALLEST_EPOCH_MILLISECONDS, numbers * 1000, numbers).astype(np.int64)
    return milliseconds, np.where(valid, TimeKind.INSTANT, TimeKind.INVALID).astype(np.uint8)


def is_missing(value: Any) -> bool:
    """None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def plain_time(value: Any) -> Any:
    """NumPy's times and pandas' periods as ISO 8601. Anything else as it is."""
    if isinstance(value, np.datetime64):
        return str(value)
    if hasattr(value, "start_time"):
        if value.end_time - value.start_time > timedelta(days=1):
            raise InputError(f"The period {value} covers several days. Give days or hours.")
        return value.start_time.date().isoformat() if value.freqstr in ("D", "B") else value.start_time.isoformat()
    return value


def parse_timestamp(value: Timestamp) -> tuple[int, TimeKind]:
    """Milliseconds and kind of an ISO 8601 text, a date, a datetime or an epoch number."""
    if type(value) not in _PLAIN:
        if is_missing(value):
            return 0, TimeKind.INVALID
        value = plain_time(value)
    if isinstance(value, str):
        text = value.strip().upper()
        try:
            value = date.fromisoformat(text) if len(text) <= len("2027-01-05") else datetime.fromisoformat(text)
        except ValueError:
            return 0, TimeKind.INVALID
    if isinstance(value, datetime):
        if value.tzinfo is None:
            return (value.replace(tzinfo=UTC) - _EPOCH) // _MILLISECOND, TimeKind.LOCAL
        return (value - _EPOCH) // _MILLISECOND, TimeKind.INSTANT
    if isinstance(value, date):
        return (value.toordinal() - EPOCH_ORDINAL) * 86_400_000, TimeKind.DATE
    if not isinstance(value, int | float | np.number) or not -LATEST < value < LATEST:
        return 0, TimeKind.INVALID
    if value < SMALLEST_EPOCH:
        return 0, TimeKind.INVALID
    return int(float(value) * (1000 if value < _SMALLEST_EPOCH_MILLISECONDS else 1)), TimeKind.INSTANT
