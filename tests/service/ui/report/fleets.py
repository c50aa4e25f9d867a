"""Events to report on, and the command that does it."""

from datetime import date, timedelta
from typing import NamedTuple

import polars as pl
from click.testing import CliRunner

from ctronline.calendar import Calendar
from ctronline.engines.bootstrap.model import BootstrapModel
from ctronline.simulation.fleets import Fleet, simulate
from ctrstream.cli import main

BERLIN = Calendar("Europe/Berlin", "DE")
IN_BERLIN = ("--timezone", "Europe/Berlin", "--country", "DE")
FIELDS = ("ad_id", "timestamp", "impressions", "clicks")


class Case(NamedTuple):
    events: pl.DataFrame
    flags: tuple
    options: dict  # The same settings, for the library.
    horizon: int


def events_of(rows):
    return pl.DataFrame(rows, FIELDS, orient="row")


def days(ad_id, counts, every=1):
    return [(ad_id, date(2025, 4, 1) + timedelta(every * day), *each) for day, each in enumerate(counts)]


def simulated(ads, length, interval="day"):
    """From before Berlin's clocks go forward. Easter follows on day 26."""
    return simulate(Fleet(ads, length, interval, date(2025, 3, 25), BERLIN, drops=0.5)).select(FIELDS)


AWKWARD = events_of(
    [
        *days("single row", [(1000, 10)]),
        *days("gaps", [(1000, 10)] * 5, every=20),
        *days("no impressions", [(0, 0)] * 5),
        *days("some without impressions", [(1000, 10), (0, 0), (0, 3)] * 5),
        *days("no clicks", [(10**9, 0)] * 30),
        *days("clicks above impressions", [(10, 25)] * 10),
        *days("huge", [(10**12, 10**11), (1, 0)] * 5),
    ]
)


def case(name):
    if name == "hour":
        options = {"interval": "hour", "calendar": BERLIN}
        awkward = AWKWARD.with_columns(pl.col("timestamp").cast(pl.Datetime("ms", "UTC")))
        return Case(pl.concat([simulated(30, 30, "hour"), awkward]), ("--interval", "hour", *IN_BERLIN), options, 48)
    if name == "bootstrap":
        flags = ("--engine", "bootstrap", "--particles", "512", "--horizon", "5", *IN_BERLIN)
        options = {"calendar": BERLIN, "model": BootstrapModel(particles=512)}
        return Case(pl.concat([simulated(8, 60), AWKWARD]), flags, options, 5)
    return Case(pl.concat([simulated(300, 90), AWKWARD]), IN_BERLIN, {"calendar": BERLIN}, 14)


def run_report(folder, events, *flags):
    """The command's result, and where it was told to write."""
    source, out = folder / "events.parquet", folder / "report.html"
    events.write_parquet(source)
    return CliRunner().invoke(main, ["report", str(source), "--out", str(out), *flags], catch_exceptions=False), out
