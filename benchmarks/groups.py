"""Groups' incidents on simulated fleets."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from benchmarks.harness import Figure, Run
from ctronline import Fleet, incidents, simulate
from ctronline.simulation.campaigns import Trouble, with_trouble


def planted_causes(fleet: Fleet, start: int, length: int) -> tuple[list[bool], list[bool]]:
    """For each campaign whose trouble opened an incident: whether the cause was right, and the first contributor."""
    events, troubles = simulate(fleet), []
    times = events["timestamp"].unique().sort()
    recent = events.filter(pl.col("timestamp").is_between(times[start - length], times[start - 1]))
    ads = recent.group_by("campaign", "ad_id").agg(pl.sum("impressions", "clicks")).sort("ad_id")
    for number, (_, own) in enumerate(sorted(ads.partition_by("campaign", as_dict=True).items())):
        kind, order = (("rate", -own["clicks"]), ("mix", own["clicks"] / own["impressions"]))[number % 2]
        troubles.append(Trouble(own["campaign"][0], kind, start, length, own["ad_id"][order.arg_min() or 0], 0.85))  # type: ignore[arg-type]
        events = with_trouble(events, troubles[-1], fleet.seed)
    found = incidents(events, fleet.interval, group_by="campaign").filter(signal="drop")
    onsets = times[start - 1 : start + length].cast(pl.String).str.replace(" ", "T").str.head(13)
    found = found.filter(pl.col("onset").str.head(13).is_in(onsets.implode())).unique("group", keep="first")
    by_group = {row["group"]: row for row in found.iter_rows(named=True)}
    judged = [(each, by_group[name]) for each in troubles if (name := f"campaign={each.campaign}") in by_group]
    firsts = [[each["ad_id"] for each in msgspec.json.decode(row["contributors"])[:1]] for _, row in judged]
    return [row["cause"] == each.kind for each, row in judged], [
        first == [each.ad_id] for first, (each, _) in zip(firsts, judged, strict=True)
    ]


def group_incidents(run: Run) -> Iterator[Figure]:
    for interval, days, start, length in (("day", 70, 55, 8), ("hour", 14, 260, 24)):
        fleet = Fleet(2400, days, interval, impressions=(300, 3e4), drops=0, seed=run.seed, campaigns=200)
        causes, firsts = planted_causes(fleet, start, length)
        yield Figure(
            f"The right cause, {interval}s",
            float(np.mean(causes)),
            "",
            at_least=0.95,
            detail=f"of {len(causes)} incidents",
        )
        yield Figure(f"The planted ad first, {interval}s", float(np.mean(firsts)), "", at_least=0.9)
        for name, ads, schedules in (("12 ads", 2400, 0.2), ("3 ads, all on schedules", 600, 1.0)):
            steady = replace(fleet, ads=ads, days=days * 3, pauses=False, schedules=schedules)
            volume = incidents(simulate(steady), interval, group_by="campaign").filter(signal="volume").height
            rate = 1000 * volume / (steady.campaigns * steady.days)
            yield Figure(f"Volume incidents in 1,000 group-days, {interval}s, {name}", rate, "", at_most=1)
