"""A column of dates or times. What is ISO 8601 or an epoch already, and what cannot be read, is left as it is."""

from collections.abc import Callable, Iterable

import polars as pl

from ctronline.errors import InputError
from ctrstream.files.dates import ORDERS, read_clock, read_date

_STANDARD = r"^(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}[0-9:.,]*(?:Z|[+-][0-9:]+)?)?|[0-9]+(?:\.[0-9]+)?)$"
_DAY_AND_CLOCK = (
    r"(?s)^(?<day>.*?)(?:(?: 12:00:00 AM| 0?0:00:00)?\|(?<hour>\d\d?)"
    r"|(?:[ T,]+| at )(?<clock>\d\d?(?::\d\d| ?[AaPp][Mm]).*))?$"
)


def resemble_times(cells: pl.Series) -> pl.Series:
    """Generous, so that a row with a mistyped date is reported and not taken for a note."""
    if cells.dtype != pl.String:
        return cells.is_not_null()
    days = _parts(_spelled(cells))
    dated = _mapped(days["day"], lambda text: "" if read_date(text) else None).is_not_null()
    numeric = cells.str.contains(_STANDARD) | cells.str.contains(r"^[0-9][0-9/.:TWZ+-]*$")
    return (numeric | cells.is_in(days["text"].filter(dated).implode())).fill_null(False)


def with_hours(times: pl.Series, hours: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The dates at those hours, and which rows lack one. A time that has more than a date stays as it is."""
    texts = times.cast(pl.String)
    day = texts.str.extract(r"^([0-9]{4}-?[0-9]{2}-?[0-9]{2})(?:[T ]00:00(?::00(?:\.0+)?)?)?$")
    if day.null_count() == len(day):
        return times, day.is_not_null()
    hours = hours.cast(pl.String).str.replace(r"^\S{8,10}[ T](\d\d?:)", "$1")  # It may repeat the date.
    hours = hours.str.replace(r"\s*[-\x{2013}]\s*\d\d?:59.*$|\s+[-\x{2013}]\s.*$|^(\d\d?(?::00)?)-\d\d?(?::00)?$", "$1")
    clock = _mapped(hours, read_clock)
    return (day + "T" + clock).fill_null(texts), day.is_not_null() & clock.is_null()


class Times:
    """The order of day and month is the whole file's. It is looked for when the first date depends on it."""

    def __init__(self, order: str, all_texts: Callable[[], Iterable[pl.Series]]) -> None:
        self._stated, self._all_texts = order != "auto", all_texts
        self._order = order if self._stated else None

    def read(self, cells: pl.Series, lines: pl.Series) -> pl.Series:
        if cells.dtype != pl.String or (parts := _parts(_spelled(cells))).is_empty():
            return cells

        def line_of(day: str) -> int:
            return int(lines.filter(cells == parts.filter(day=day)["text"][0])[0])

        day = _mapped(parts["day"], lambda text: self._read_day(text, line_of))
        clock = ("T" + _mapped(parts["clock"], read_clock)).set(parts["clock"].is_null(), "")
        return cells.replace(parts["text"], (day + clock).fill_null(parts["text"]))

    def _read_day(self, text: str, line_of: Callable[[str], int]) -> str | None:
        if not (readings := read_date(text)):
            return None
        if self._order is None and len(set(readings.values())) == 1 and {"dmy", "mdy"} <= readings.keys():
            return readings["dmy"]
        if self._order is None:
            if len(orders := self._possible_orders()) != 1:
                choices = [
                    f"--date-order {order} (for {readings[order]})" for order in orders or ORDERS if order in readings
                ]
                raise InputError(
                    f"line {line_of(text)}: the file's dates do not settle how to read {text!r}. "
                    f"Give {' or '.join(choices)}."
                )
            self._order = orders[0]
        if self._order not in readings and not self._stated:
            raise InputError(
                f"line {line_of(text)}: {text!r} is not in the order of the other dates, {self._order}. "
                f"Mend it, or give --date-order {self._order} to have such rows reported."
            )
        return readings.get(self._order)

    def _possible_orders(self) -> list[str]:
        orders = list(ORDERS)
        for cells in self._all_texts():
            for readings in filter(None, map(read_date, _parts(_spelled(cells.str.strip_chars()))["day"].unique())):
                orders = [order for order in orders if order in readings]
            if len(orders) <= 1:
                break
        return orders


def _spelled(cells: pl.Series) -> pl.Series:
    texts = cells.drop_nulls().unique(maintain_order=True)
    return texts.filter(~texts.str.contains(_STANDARD))


def _parts(texts: pl.Series) -> pl.DataFrame:
    """Days and times of day repeat far more than their pairs do, so Python reads each apart."""
    parts = texts.str.normalize("NFKC").str.extract_groups(_DAY_AND_CLOCK).struct.unnest()
    return parts.select("day", text=texts, clock=pl.coalesce("clock", "hour"))


def _mapped(texts: pl.Series, read: Callable[[str], str | None]) -> pl.Series:
    distinct = texts.drop_nulls().unique(maintain_order=True)
    results = pl.Series(list(map(read, distinct)), dtype=pl.String)
    return texts.replace_strict(distinct, results, default=None, return_dtype=pl.String)
