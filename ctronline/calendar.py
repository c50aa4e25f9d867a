"""Which bucket a moment falls in, and what kind of day and hour that bucket is.

A day's bucket number counts local dates from 1970-01-01. An hour's counts elapsed hours, so the hour that repeats when
clocks go back is two buckets. A bucket's *slot* is its place in the week, and is all that engines know of the calendar.
"""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from functools import cached_property, lru_cache, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from ctronline.errors import InputError

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
REST_DAY = 6  # Days of the week are numbered so that each calendar's rest day comes last.

_MIDWEEK = 2
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_QUARTER_MS = 900_000  # Every zone in use is offset from UTC by whole quarters of an hour.
_DAY_MS = 86_400_000
_HOUR = timedelta(hours=1)

Integers = NDArray[np.int64]


class Interval(StrEnum):
    """The length of a bucket."""

    DAY = "day"
    HOUR = "hour"

    @property
    def per_day(self) -> int:
        return 1 if self is Interval.DAY else 24

    @property
    def default_lag(self) -> int:
        return 28 if self is Interval.DAY else 72

    @property
    def default_settle_every(self) -> int:
        return 4 if self is Interval.DAY else 12

    @property
    def storing_period(self) -> int:
        """A cloud is stored only as it stands before a bucket whose number is a multiple of this."""
        return 8 if self is Interval.DAY else 24


@dataclass(frozen=True)
class Calendar:
    """An ad's time zone and holidays. A holiday is expected to behave like the weekly rest day.

    `country` is a code of the `holidays` package, with an optional subdivision: "JP", "DE-BY". Without one, the
    holidays are those that most of its subdivisions have.
    `dates` are further holidays of your own.
    """

    timezone: str = "UTC"
    country: str | None = None
    dates: Collection[date] = ()
    rest_day: str = "sunday"

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "dates", frozenset(date.fromisoformat(str(day)) for day in self.dates))
        except ValueError as error:
            raise InputError(f"Holiday dates must be written like 2027-12-24: {error}") from None
        if self.rest_day not in WEEKDAYS:
            raise InputError(f"Unknown rest day {self.rest_day!r}. Use one of {', '.join(WEEKDAYS)}.")
        _ = self.zone, self.is_holiday(date(2000, 1, 1))  # Fail now, not at the first event.

    def __hash__(self) -> int:
        return hash(self.timezone)  # Which Python remembers. Caches ask for it with every bucket.

    @cached_property
    def zone(self) -> ZoneInfo:
        try:
            return ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InputError(f"Unknown time zone {self.timezone!r}. Use an IANA name such as Europe/Berlin.") from None

    def buckets(self, interval: Interval, milliseconds: Integers, *, local: bool = False) -> Integers:
        """The bucket of each moment. `local` times are readings of this calendar's wall clock, not instants."""
        return _tabulate(partial(_bucket, self, interval, local), milliseconds // _QUARTER_MS)

    def bucket(self, interval: Interval, milliseconds: int, *, local: bool = False) -> int:
        if local and interval is Interval.DAY:
            return milliseconds // _DAY_MS
        return _bucket(self, interval, local, milliseconds // _QUARTER_MS)

    def starts(self, interval: Interval, buckets: Integers) -> Integers:
        """When each bucket begins, in seconds since the epoch."""
        return _tabulate(lambda bucket: int(self.start(interval, bucket).timestamp()), buckets)

    def slots(self, interval: Interval, buckets: Integers, *, holidays: bool = True) -> Integers:
        """Each bucket's day of the week (0 to `REST_DAY`), or for hours 24 x that plus the local hour."""
        return _tabulate(partial(_slot, self, interval, holidays), buckets)

    def slot(self, interval: Interval, bucket: int) -> int:
        return _slot(self, interval, True, bucket)

    def start(self, interval: Interval, bucket: int) -> datetime:
        """When a bucket begins, in local time."""
        if interval is Interval.DAY:
            return (_EPOCH + timedelta(days=bucket)).replace(tzinfo=self.zone)
        whole_hour = _EPOCH + bucket * _HOUR
        return (whole_hour - self._odd_minutes(whole_hour - timedelta(seconds=1))).astimezone(self.zone)

    def is_holiday(self, day: date) -> bool:
        return day in self.dates or (self.country is not None and day in _public_year(self.country, day.year).holidays)

    def is_working_weekend(self, day: date) -> bool:
        """Whether it is worked in exchange for a longer holiday, as in China."""
        return self.country is not None and day in _public_year(self.country, day.year).working_weekends

    def _odd_minutes(self, moment: datetime) -> timedelta:
        """The part of the UTC offset beyond whole hours: India's hours begin at half past."""
        return (moment.astimezone(self.zone).utcoffset() or timedelta()) % _HOUR


class _PublicYear(NamedTuple):
    holidays: frozenset[date]
    working_weekends: frozenset[date]


@lru_cache(maxsize=4096)
def _public_year(code: str, year: int) -> _PublicYear:
    """Made whole and then never changed, unlike the package's own calendars, so that threads can share it."""
    import holidays

    country, _, wanted = code.partition("-")
    try:
        national = holidays.country_holidays(country.upper(), years=year)
        spellings = {name.casefold(): name for name in (*national.subdivisions, *national.subdivisions_aliases)}
        regions = [spellings.get(wanted.casefold(), wanted.upper())] if wanted else national.subdivisions
        regional = [holidays.country_holidays(country.upper(), region, year) for region in regions]
    except NotImplementedError:
        raise InputError(f"No holidays are known for {code!r}. Use a code such as JP or DE-BY.") from None
    votes = Counter(day for each in regional for day in each)
    days = {day for day, count in votes.items() if 2 * count > len(regional)} | set(() if wanted else national)
    return _PublicYear(frozenset(days), frozenset(national.weekend_workdays))


@lru_cache(maxsize=1 << 15)
def _bucket(calendar: Calendar, interval: Interval, local: bool, quarter: int) -> int:
    moment = _EPOCH + timedelta(milliseconds=quarter * _QUARTER_MS)
    moment = moment.replace(tzinfo=calendar.zone) if local else moment.astimezone(calendar.zone)
    if interval is Interval.DAY:
        return (moment.date() - _EPOCH.date()).days
    return (moment - _EPOCH + calendar._odd_minutes(moment)) // _HOUR


@lru_cache(maxsize=1 << 15)
def _slot(calendar: Calendar, interval: Interval, holidays: bool, bucket: int) -> int:
    start = calendar.start(interval, bucket)
    day = (start.weekday() - WEEKDAYS.index(calendar.rest_day) + REST_DAY) % 7
    if holidays and calendar.is_holiday(start.date()):
        day = REST_DAY
    elif holidays and day >= REST_DAY - 1 and calendar.is_working_weekend(start.date()):
        day = _MIDWEEK
    return day if interval is Interval.DAY else 24 * day + start.hour


def _tabulate(function: Callable[[int], int], keys: Integers) -> Integers:
    """Apply `function` to every key, calling it about once for each distinct one."""
    if len(keys) <= 64:
        return np.array([function(key) for key in keys.tolist()], np.int64)
    low, high = int(keys.min()), int(keys.max())
    if (high - low) * 16 < len(keys):
        distinct, places = np.arange(low, high + 1), keys - low
    else:
        distinct, places = np.unique(keys, return_inverse=True)
    return np.array([function(key) for key in distinct.tolist()], np.int64)[places]
