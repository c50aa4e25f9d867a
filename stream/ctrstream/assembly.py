"""The library's objects, as the settings describe them."""

from ctronline.calendar import Calendar
from ctronline.estimator import DEFAULT_CALENDAR, Estimator
from ctronline.models import make_engine
from ctrstream.settings import CalendarSettings, Settings


def make_calendar(settings: Settings | CalendarSettings) -> Calendar:
    return Calendar(settings.timezone, settings.country or None, settings.holidays, settings.rest_day)


def make_estimator(settings: Settings, threads: int | None = None) -> Estimator:
    calendars = {name: make_calendar(given) for name, given in settings.calendars.items()}
    return Estimator(make_engine(settings.interval), settings.lag, make_calendar(settings), calendars, threads)


def calendar_names(settings: Settings) -> list[str]:
    """In the order of an estimator's."""
    return [DEFAULT_CALENDAR, *settings.calendars]
