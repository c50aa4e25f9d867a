from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import holidays
import numpy as np
import polars as pl
import pytest

from ctronline import Calendar, InputError, Interval, estimate
from ctronline.events.timestamps import TimeKind, parse_timestamp

ZONES = [
    "UTC",
    "Europe/Berlin",
    "America/Santiago",
    "Asia/Kolkata",
    "Asia/Kathmandu",
    "Australia/Adelaide",
    "Pacific/Apia",
]


def counts(*timestamps, **columns):
    return {
        "timestamp": list(timestamps),
        "impressions": [10] * len(timestamps),
        "clicks": [1] * len(timestamps),
        **columns,
    }


@pytest.mark.parametrize("zone", ZONES)
def test_buckets_agree_with_polars_through_a_year(zone):
    instants = pl.datetime_range(datetime(2026, 1, 1), datetime(2027, 1, 1), "37m", time_zone="UTC", eager=True)
    local, milliseconds, calendar = (
        instants.dt.convert_time_zone(zone),
        instants.dt.epoch("ms").to_numpy(),
        Calendar(zone),
    )
    days, hours = (calendar.buckets(interval, milliseconds) for interval in Interval)
    assert (days == local.dt.date().to_physical().to_numpy()).all()
    assert (
        calendar.starts(Interval.HOUR, hours) == (local.dt.epoch("s") - 60 * local.dt.minute().cast(int)).to_numpy()
    ).all()
    assert (
        calendar.slots(Interval.HOUR, hours) == (24 * (local.dt.weekday().cast(int) - 1) + local.dt.hour()).to_numpy()
    ).all()


def test_the_hour_that_repeats_is_two_buckets_and_a_local_time_in_it_is_the_first():
    events = counts("2026-10-25T02:30:00+02:00", "2026-10-25T02:30:00+01:00", "2026-10-25T02:45:00")
    rows = estimate(events, "hour", calendar=Calendar("Europe/Berlin"))
    assert rows.select("bucket", "impressions").rows() == [
        (datetime(2026, 10, 25, hour, tzinfo=UTC), n) for hour, n in ((0, 20), (1, 10))
    ]


def test_holidays_take_the_slot_of_the_rest_day():
    week = np.arange(7) + (date(2026, 6, 1) - date(1970, 1, 1)).days  # From a Monday. Thursday is Corpus Christi.
    assert Calendar(country="DE").slots(Interval.DAY, week).tolist() == [0, 1, 2, 3, 4, 5, 6]
    assert Calendar(country="de-by", dates=["2026-06-02"]).slots(Interval.DAY, week).tolist() == [0, 6, 2, 6, 4, 5, 6]
    assert Calendar(rest_day="friday").slots(Interval.DAY, week).tolist() == [2, 3, 4, 5, 6, 0, 1]


def test_an_ad_keeps_the_calendar_of_its_first_event():
    tokyo, late = {"jp": Calendar("Asia/Tokyo")}, ["2026-01-01T20:00:00Z", "2026-01-02T20:00:00Z"]
    rows = estimate(
        counts(*late, *late, ad_id=["a", "a", "b", "b"], calendar=["jp", None, None, None]), calendars=tokyo
    )
    assert rows["bucket"].dt.day().to_list() == [2, 3, 1, 2]
    with pytest.raises(InputError, match=r"Row 1 .* keeps the calendar"):
        estimate(counts(*late, calendar=[None, "jp"]), calendars=tokyo)


@pytest.mark.parametrize(
    "given", [{"timezone": "Mars/Base"}, {"timezone": "../x"}, {"country": "XX"}, {"rest_day": "x"}, {"dates": ["1/2"]}]
)
def test_a_bad_calendar_is_refused_at_once(given):
    with pytest.raises(InputError):
        Calendar(**given)


@pytest.mark.parametrize(
    "value",
    [
        1799154000,
        1799154000000,
        1799154000.0,
        "2027-01-05T13:00:00Z",
        " 2027-01-05t14:00+01:00",
        datetime(2027, 1, 5, 13, tzinfo=UTC),
    ],
)
def test_spellings_of_one_instant(value):
    assert parse_timestamp(value) == (1799154000000, TimeKind.INSTANT)
    assert estimate(counts(value), "hour")["bucket"][0] == datetime(2027, 1, 5, 13, tzinfo=UTC)


@pytest.mark.parametrize(
    "value", [0, -5, 20270105, 1799154000 * 10**6, float("nan"), "", "05/01/2027", "2027-02-30", "9999-01-01"]
)
def test_what_is_no_timestamp(value):
    with pytest.raises(InputError, match="timestamp must be"):
        estimate(counts(value))


def test_a_bare_date_is_no_hour():
    with pytest.raises(InputError, match="time of day"):
        estimate(counts(date(2027, 1, 5) + timedelta(1)), "hour")


def test_every_subdivision_is_known_in_any_case():
    for country, subdivisions in holidays.list_supported_countries(include_aliases=False).items():
        for name in subdivisions:
            if name != name.upper():
                assert Calendar(country=f"{country}-{name}").is_holiday(date(2026, 1, 1)) == Calendar(
                    country=f"{country}-{name}".lower()
                ).is_holiday(date(2026, 1, 1))
    assert Calendar(country="DE-Augsburg").is_holiday(date(2026, 8, 8))
    assert not Calendar(country="DE").is_holiday(date(2026, 8, 8))


@pytest.mark.parametrize(
    ("country", "day"), [("GB", "2026-04-06"), ("GB", "2026-08-31"), ("CA", "2026-05-18"), ("CA", "2026-10-12")]
)
def test_a_country_has_the_holidays_that_most_of_it_has(country, day):
    assert Calendar(country=country).is_holiday(date.fromisoformat(day))


def test_a_working_weekend_is_a_weekday():
    days = np.array([(date(2026, 2, day) - date(1970, 1, 1)).days for day in (7, 14)])
    assert Calendar(country="CN").slots(Interval.DAY, days).tolist() == [5, 2]


def test_threads_may_ask_about_a_new_year_at_once():
    calendar = Calendar(country="DE-BY")
    with ThreadPoolExecutor(8) as threads:
        assert all(
            threads.map(calendar.is_holiday, [date(year, 12, 26) for year in range(2030, 2090) for _ in range(8)])
        )
