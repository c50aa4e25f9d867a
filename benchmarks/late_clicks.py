"""Incidents and the feed on healthy fleets whose clicks come late."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks.harness import Figure, Run
from ctronline import Fleet, Interval, simulate
from ctronline.simulation.arrivals import Delivery, as_stream
from ctrstream.factory import make_estimator
from ctrstream.local import LocalService
from ctrstream.settings import Settings
from ctrstream.sources.frames import replay
from ctrstream.wire.outlook import look_up


class Outcome(NamedTuple):
    of_ads: set[str]  # Incidents' ids.
    ratios: NDArray[np.float64]  # The feed over the truth: (moments, ads).
    service: LocalService


def steady_fleet(interval: str, ads: int, days: int, seed: int) -> pl.DataFrame:
    """Busy ads whose CTR never moves, so that every incident is false."""
    events, random = (
        simulate(Fleet(ads, days, interval, impressions=(1e4, 5e4), pauses=False, seed=seed)),
        np.random.default_rng(seed),
    )
    truth = np.exp(random.normal(-3.9, 0.4, ads))[events["ad_id"].rank("dense").to_numpy() - 1]
    return events.with_columns(true_ctr=truth, clicks=random.binomial(events["impressions"].to_numpy(), truth))


def stream_through(
    events: pl.DataFrame, interval: str, history: int, delivery: Delivery, zeros: bool = False
) -> Outcome:
    """The first `history` buckets come as totals, as from a backfill. With `zeros`, impressions say `"clicks": 0`."""
    service, number = LocalService(make_estimator(Settings(interval=interval))), pl.col("timestamp").rank("dense")  # type: ignore[arg-type]
    past, live = events.filter(number <= history), events.filter(number > history)
    truth, incidents, ratios = dict(live.select("ad_id", "true_ctr").iter_rows()), set[str](), []
    stream = as_stream(live, interval, delivery)
    stream = stream.filter(pl.col("arrival") <= pl.col("timestamp").max())
    stream = stream.with_columns(pl.col("clicks").fill_null(0)) if zeros else stream
    moments = [each.timestamp() for each in stream["arrival"].unique(maintain_order=True)]
    for batch in replay(past.with_columns(total_of=pl.lit(interval), arrival=0), []):
        service.process(batch, moments[0])
    for batch, now in zip(replay(stream, []), moments, strict=True):
        incidents.update(report.incident_id for _, report in service.process(batch, now).announcements)
        outlooks = service.ads.feed("outlook", list(truth))
        ratios.append(
            [
                look_up(each, int(now)).ctr / ctr if each else np.nan
                for each, ctr in zip(outlooks, truth.values(), strict=True)
            ]
        )
    return Outcome(incidents, np.array(ratios), service)


def late_clicks(run: Run) -> Iterator[Figure]:
    for interval, history, days, ticks, stall in (("hour", 7 * 24, 4, 12, (50.3, 3)), ("day", 28, 12, 48, (200, 3))):
        events = steady_fleet(interval, 50, history // Interval(interval).per_day + days, run.seed)
        cases = {
            "prompt": Delivery(ticks=ticks),
            "2 hours behind": Delivery(2, "fixed", ticks=ticks),
            "6 hours behind": Delivery(6, "fixed", ticks=ticks),
            "an hour on average": Delivery(1, ticks=ticks),
            "long-tailed": Delivery(2, "long-tailed", ticks=ticks),
            "held up for 3 hours": Delivery(0.02, stall=stall, ticks=ticks),
            "a bucket behind, by the bucket": Delivery(24 / Interval(interval).per_day, "fixed", ticks=1),
        }
        for name, delivery in cases.items():
            found = stream_through(events, interval, history, delivery)
            of_all = len(
                {
                    each.incident_id
                    for each in (*found.service.groups.open_incidents(), *found.service.groups.ended_incidents())
                }
            )
            yield Figure(
                f"{interval.title()}s, {name}: incidents in 1,000 ad-days",
                20 * len(found.of_ads) / days,
                "",
                at_most=1,
                detail=f"{of_all} of `all`",
            )
            yield Figure("  the feed's mean error", 100 * abs(found.ratios.mean() - 1), "%", at_most=3)
            yield Figure("  its worst", 100 * np.abs(found.ratios - 1).max(), "%", at_most=20)


def without_a_past(run: Run) -> Iterator[Figure]:
    for interval, ticks, minutes in (("hour", 60, 1), ("day", 288, 5)):
        events = steady_fleet(interval, 50, 1, run.seed).filter(pl.col("timestamp").rank("dense") <= 12)
        cases = {
            "2 hours behind": Delivery(2, "fixed", ticks=ticks),
            "an hour on average": Delivery(1, ticks=ticks),
            "long-tailed": Delivery(2, "long-tailed", ticks=ticks),
        }
        for name, delivery in cases.items():
            errors = np.abs(np.median(stream_through(events, interval, 0, delivery).ratios, axis=1) - 1)
            hours = (np.flatnonzero(~(errors < 0.2)).max(initial=-1) + 1) * minutes / 60
            yield Figure(f"{interval.title()}s, {name}: until the median ad's feed stays within 20%", hours, "hours")
