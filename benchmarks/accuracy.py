"""Statistical figures on simulated data."""

import math
from collections.abc import Iterator
from datetime import date

import numpy as np
import polars as pl
from scipy.special import logit

import ctronline
from benchmarks.harness import Figure, Run
from ctronline import BootstrapModel, Calendar, Fleet, Sigmas, simulate
from ctronline.calendar import Interval
from ctronline.detection.findings import Status
from ctronline.engines.mixture.model import default_model
from ctronline.estimator import Estimator
from ctronline.events.tables import read_events
from ctronline.fitting.fleet import fit_fleet
from ctronline.fitting.sampling import sample_ads
from ctronline.models import make_engine
from tests.library.engines.reference_model import draw, kalman

_BERLIN = Calendar("Europe/Berlin", "DE")


def grid_recovery(run: Run) -> Iterator[Figure]:
    """Each series has its own sigmas, drawn from grid points, and 180 days of 1M impressions."""
    random = np.random.default_rng(run.seed)
    for name, epsilons in (("-10 to -6", range(-10, -5)), ("-5 to -4", range(-5, -3))):
        truth = np.column_stack(
            [random.integers(1, 5, 300) / 20, random.integers(-8, -5, 300), random.choice(epsilons, 300)]
        )
        models = (
            BootstrapModel(sigmas=Sigmas(v, math.exp(d), math.exp(e)), level_deviation=0.3, slope_deviation=0.002)
            for v, d, e in truth
        )
        series = (
            draw(model, 1, 180, 10**6, run.seed + ad).with_columns(ad_id=pl.lit(str(ad)))
            for ad, model in enumerate(models)
        )
        near = np.abs(ctronline.fit_grid(pl.concat(series)).drop("ad_id", "days").to_numpy() - truth) <= [0.051, 1, 1]
        detail = ", ".join(
            f"{sigma} {share:.0%}" for sigma, share in zip(("v", "delta", "epsilon"), near.mean(axis=0), strict=True)
        )
        yield Figure(
            f"All sigmas within a grid step, log epsilon {name}", 100 * near.all(axis=1).mean(), "%", detail=detail
        )


def fast_trends(run: Run) -> Iterator[Figure]:
    """Short series from the reference model, 500,000 impressions a day, after their first week."""
    for log_delta, days in ((-5, 60), (-4, 40), (-3, 25)):
        sigmas = Sigmas(0.1, math.exp(log_delta), math.exp(-8))
        model = BootstrapModel(sigmas=sigmas, level=-5, level_deviation=0.3, weekday_deviation=0.08)
        events = draw(model, 300, days, 500_000, run.seed)
        oracle = np.concatenate([kalman(model, series)[0] for series in events.partition_by("ad_id")])
        rows, truth = ctronline.estimate(events), events["truth"].to_numpy()
        scored = (np.arange(events.height) % days >= 7) & (events["clicks"].to_numpy() > 20)
        low, ours, high, smoothed = logit(rows["ctr_low", "ctr", "ctr_high", "smoothed_ctr"].to_numpy().T)
        error, best, later = (np.sqrt(np.mean((each - truth)[scored] ** 2)) for each in (ours, oracle, smoothed))
        detail = (
            f"smoothed {later / error:.2f} of that; band holds {((low <= truth) & (truth <= high))[scored].mean():.1%}"
        )
        yield Figure(f"Filtered error against the oracle's, log delta {log_delta}", error / best, "x", detail=detail)


def fleet_fit(run: Run) -> Iterator[Figure]:
    """The simulator's ads have little in common. The second fleet's share a level and a weekend."""
    mixed = simulate(Fleet(1000, 90, impressions=(300, 1e5), seed=run.seed))
    relative = (pl.col("true_ctr") / pl.col("true_ctr").median().over("ad_id")).clip(0, 5)
    spread = (pl.col("true_ctr").median().over("ad_id") / pl.col("true_ctr").median()) ** 0.3
    rates = mixed.select(0.05 * relative * spread * (0.2 * (pl.col("timestamp").dt.weekday() >= 6)).exp()).to_series()
    alike = mixed.with_columns(clicks=np.random.default_rng(run.seed).binomial(mixed["impressions"], rates.clip(0, 1)))
    for name, events in (("a mixed fleet", mixed), ("ads that are alike", alike)):
        estimator, (ad_ids, records, _) = Estimator(make_engine("day")), read_events(events, [])
        plan = sample_ads([estimator.plan(estimator.codec.new(ad_ids.to_list()), records)[0]], run.seed)
        if gain := fit_fleet(default_model(Interval.DAY), plan, run.seed, lambda _: None).gain:
            detail = f"later {gain.later_buckets:.3f}; {gain.ads} unseen ads"
            yield Figure(f"Deviance of the first 7 days after a fit, {name}", gain.first_buckets, "x", detail=detail)


def alerts(run: Run) -> Iterator[Figure]:
    for interval, ads, days in (("day", 1500, 150), ("hour", 300, 45)):
        steady = {"start": date(2026, 3, 2), "calendar": _BERLIN, "restless": 0, "trends": False, "seed": run.seed}
        quiet = simulate(Fleet(ads, days, interval, impressions=(10, 1e7), drops=0, **steady))  # type: ignore[arg-type]
        ad_days = quiet.select("ad_id", pl.col("timestamp").dt.date()).n_unique()
        for name, events in (("", quiet), (", late clicks", _with_late_clicks(quiet, run.seed))):
            found = (
                _opened_live(events, interval)
                if name
                else ctronline.incidents(events, interval, calendar=_BERLIN).height
            )
            yield Figure(
                f"False incidents in 1,000 ad-days, {interval}s{name}",
                1000 * found / ad_days,
                "",
                at_most=1,
                detail=f"{found} in {ad_days:,}",
            )

        usual = simulate(Fleet(ads // 3, days, interval, drops=0, seed=run.seed))
        signals = ctronline.incidents(usual, interval)["signal"]
        yield Figure(
            f"Incidents in 1,000 ad-days, {interval}s, with trends and jumps",
            1000 * len(signals) / usual.select("ad_id", pl.col("timestamp").dt.date()).n_unique(),
            "",
            detail=f"{(signals == 'drop').sum()} drops, {(signals == 'spike').sum()} spikes",
        )

        busy = (1e4, 1e6) if interval == "day" else (1e3, 1e5)
        dropped = simulate(Fleet(ads // 3, days, interval, impressions=busy, drops=1, pauses=False, **steady))  # type: ignore[arg-type]
        onsets = (
            dropped.filter("dropped").group_by("ad_id").agg(pl.col("timestamp").min().cast(pl.Datetime("ms", "UTC")))
        )
        opened = (
            ctronline.incidents(dropped, interval, calendar=_BERLIN)
            .group_by("ad_id")
            .agg(pl.col("opened").min(), pl.len())
            .join(onsets, "ad_id")
        )
        waits = (
            opened["opened"].str.to_datetime(time_zone="UTC", time_unit="ms") - opened["timestamp"]
        ).dt.total_hours() / (24 if interval == "day" else 1)
        detail = f"in bucket {1 + np.median(waits):.0f} (median); {np.mean(opened['len'].to_numpy() > 1):.1%} twice"
        yield Figure(f"Drops of 30 to 90% caught, {interval}s", 100 * opened.height / onsets.height, "%", detail=detail)


def _with_late_clicks(events: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Impressions come first, then clicks; one click in ten comes only after the next bucket has begun."""
    late, turn = np.random.default_rng(seed).binomial(events["clicks"], 0.1), pl.col("timestamp").rank("dense")
    parts = [
        events.with_columns(clicks=None, turn=turn * 2),
        events.with_columns(impressions=None, clicks=pl.col("clicks") - late, turn=turn * 2 + 1),
        events.with_columns(impressions=None, clicks=late, turn=turn * 2 + 3),
    ]
    return pl.concat(parts, how="vertical_relaxed").sort("turn", maintain_order=True)


def _opened_live(events: pl.DataFrame, interval: str) -> int:
    """Counts incidents that were later withdrawn too, since they would have paged."""
    estimator, (ad_ids, records, _) = Estimator(make_engine(interval), calendar=_BERLIN), read_events(events, [])
    states, turns = (
        estimator.codec.new(ad_ids.to_list()),
        np.split(records, np.flatnonzero(np.diff(events["turn"])) + 1),
    )
    return sum(
        each.status == Status.OPEN for turn in turns for _, each in estimator.advance(states, turn).announcements
    )
