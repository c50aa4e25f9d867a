"""Fleets of ads whose true CTR is known.

The ads are deliberately not drawn from the engine's own model. Some glide along a smooth trend; others wander, jump and
go through calm and rough spells. All have calendar effects, and volumes that vary and may carry the CTR with them.
"""

from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.calendar import REST_DAY, Calendar, Interval
from ctronline.errors import InputError
from ctronline.events.timestamps import parse_timestamp
from ctronline.simulation.campaigns import with_labels
from ctronline.simulation.cases import Cases

Grid = NDArray[np.float64]  # (buckets, ads), or (ads,) for what stays the same.

MAX_CELLS = 20_000_000


@dataclass(frozen=True)
class Fleet:
    """What to simulate. The same fleet always gives the same data."""

    ads: int = 100
    days: int = 120
    interval: Interval | str = Interval.DAY
    start: date = date(2026, 1, 5)
    calendar: Calendar = field(default_factory=Calendar)
    impressions: tuple[float, float] = (30, 1e6)  # The range of ads' typical impressions a bucket.
    drops: float = 0.1  # The share of ads whose CTR suddenly falls by 30 to 90% for 3 to 14 days.
    restless: float = 0.65  # The share whose level wanders and jumps. The others have a smooth trend.
    trends: bool = True  # Whether ads wear out and have slopes.
    spikes: bool = True  # One-off buckets far above or below the rest.
    pauses: bool = True  # Late launches, and spells without traffic.
    seed: int = 0
    sharp_hours: float = 0.0  # The share whose CTR steps or peaks at certain hours.
    sources: float = 0.0  # The share whose traffic has sources that come for some hours, each with its own CTR.
    schedules: float = 0.0  # The share that run only on some weekdays, or in office hours.
    promotions: float = 0.0  # The share whose CTR is 2 to 3 times as high for 3 to 7 days.
    fraud: float = 0.0  # The share with a bucket of 3 to 50 times the clicks, which may exceed the impressions.
    outages: float = 0.0  # The share whose tracker counts no clicks for 1 to 3 buckets.
    campaigns: int = 0  # If any, ads take turns in so many, and in four placements.


def simulate(fleet: Fleet) -> pl.DataFrame:
    """One row for each ad and bucket with impressions, oldest first.

    Beside the event columns, `true_ctr` is the underlying CTR and `dropped` marks the buckets of a planted drop or
    outage. A fleet with promotions also has `promoted`, and one with campaigns `campaign` and `placement`.
    """
    if not 0 < fleet.ads * fleet.days * Interval(fleet.interval).per_day <= MAX_CELLS or fleet.days < 0:
        raise InputError(f"A simulation needs between 1 and {MAX_CELLS:,} buckets in all. Change ads or days.")
    events = _Simulation(fleet).frame()
    return with_labels(events, fleet.campaigns) if fleet.campaigns > 0 else events


class _Simulation:
    def __init__(self, fleet: Fleet) -> None:
        self.fleet, self.interval = fleet, Interval(fleet.interval)
        self.random, self.per_day = np.random.default_rng(fleet.seed), self.interval.per_day
        midnights = [parse_timestamp(fleet.start + timedelta(days))[0] for days in (0, fleet.days)]
        self.buckets = np.arange(*fleet.calendar.buckets(self.interval, np.array(midnights), local=True))
        self.shape = (len(self.buckets), fleet.ads)
        self.day, self.hour = np.divmod(fleet.calendar.slots(self.interval, self.buckets), self.per_day)
        self.weekend = (self.day >= REST_DAY - 1)[:, None]
        self.elapsed = np.arange(len(self.buckets))[:, None] / self.per_day  # In days.
        self.launch = self._some(0.3 * fleet.pauses) * self.random.uniform(0, 0.6 * fleet.days, fleet.ads)
        self.restless = self._some(fleet.restless)
        self.roughness = self._spread(0.03, 0.3)

    def frame(self) -> pl.DataFrame:
        reach, burst = self._unexpected_volume()
        trend, alive = self._trend()
        impressions = self.random.poisson(self._usual_volume() * np.exp(reach + burst)) * (alive & self._running())

        elasticity = self.restless * self._some(0.8) * self.random.normal(-0.15, 0.2, self.fleet.ads)
        mood = np.exp(self.restless * self._some(0.5) * 0.5 * self._wobble(days=20))
        level = self.random.normal(-4, 1.1, self.fleet.ads) + trend + self._wandering(mood, reach) + elasticity * reach
        effects, kept, noise = self._calendar_effects(), self._drops(), elasticity * burst + self._noise(mood, burst)
        cases = Cases(self.fleet.seed, self.shape, self.day, self.hour, self.per_day)
        (volume, mixed), promoted = cases.sources(self.fleet.sources), cases.promotions(self.fleet.promotions)
        underlying = np.clip(
            level + effects + cases.sharp_hours(self.fleet.sharp_hours) + np.log(promoted * mixed), -12, 3
        )
        impressions, kept = (
            (impressions * volume).astype(np.int64) * cases.schedules(self.fleet.schedules),
            kept * cases.outages(self.fleet.outages),
        )
        clicks = self.random.binomial(impressions, kept / (1 + np.exp(-underlying - noise))) * cases.fraud(
            self.fleet.fraud
        )

        bucket, ad = np.nonzero(impressions)
        if self.interval is Interval.DAY:
            timestamps = pl.Series(self.buckets).cast(pl.Date)
        else:
            starts = self.fleet.calendar.starts(self.interval, self.buckets)
            timestamps = pl.Series(starts * 1000).cast(pl.Datetime("ms", "UTC"))
        digits = len(str(self.fleet.ads))
        return pl.DataFrame(
            {
                "ad_id": pl.Series([f"ad-{number + 1:0{digits}}" for number in range(self.fleet.ads)]).gather(ad),
                "timestamp": timestamps.gather(bucket),
                "impressions": impressions[bucket, ad],
                "clicks": clicks[bucket, ad],
                "true_ctr": (kept / (1 + np.exp(-underlying)))[bucket, ad],
                "dropped": kept[bucket, ad] < 1,
                **({"promoted": promoted[bucket, ad] > 1} if self.fleet.promotions else {}),
            }
        )

    def _usual_volume(self) -> Grid:
        weekly = self.weekend * self.random.normal(-0.2, 0.3, self.fleet.ads)
        daily = 0.0 if self.per_day == 1 else self._spread(0.2, 2.5) * self._daily_wave(peak=15)
        cycle = np.exp(weekly + daily)
        return self._spread(*self.fleet.impressions) * cycle / cycle.mean(axis=0)

    def _unexpected_volume(self) -> tuple[Grid, Grid]:
        """Log volume's lasting changes, as from a new budget, and its passing ones."""
        changes = self._rare(0.03) * self.random.normal(0, 0.8, self.shape)
        steps = changes + self._spread(0.02, 0.2) * self._normal() / np.sqrt(self.per_day)
        reach = self.restless * _decay(steps, np.full(self.fleet.ads, 1 - 0.02 / self.per_day))
        return reach, self._spread(0.05, 0.4) * np.clip(self.random.standard_t(5, self.shape), -6, 6)

    def _trend(self) -> tuple[Grid, NDArray[np.bool_]]:
        """Slopes and wear-out. An ad whose slope changes fast is short-lived, or its CTR would leave all bounds."""
        age = np.maximum(self.elapsed - self.launch, 0)
        bend = np.exp(
            np.where(self._some(0.8), self.random.uniform(-8.5, -5.5, self.fleet.ads), self._between(-5.5, -3))
        )
        bend = self.fleet.trends * np.where(self.restless, self._some(0.4) * np.minimum(bend, 0.005), bend)
        damping = np.where(self.restless, 0.93, 0.999) ** (1 / self.per_day)
        slope = _decay((age > 0) * bend * self._normal() / np.sqrt(self.per_day), damping)
        wear = self._some(0.35 * self.fleet.trends) * self._spread(0.1, 0.7) * np.expm1(-age / self._spread(10, 120))
        alive = self.restless | (bend < np.exp(-5.5)) | (bend * age**1.5 < 5) | (not self.fleet.pauses)
        return np.cumsum(slope, axis=0) / self.per_day + wear, alive

    def _wandering(self, mood: Grid, reach: Grid) -> Grid:
        pace = self.roughness * self._spread(0.05, 0.7) * mood / np.sqrt(self.per_day)
        with_volume = self._spread(0.02, 0.3) * np.diff(reach, axis=0, prepend=0) * self._normal()
        jumps = self._rare(self._spread(0.002, 0.04)) * self._spread(0.2, 0.8) * self._normal()
        wobble = self._some(0.75) * self.roughness * self._spread(0.3, 1.3) * self._wobble(self._spread(0.8, 8), mood)
        if self.per_day > 1:
            wobble += self.roughness * self._spread(0.2, 1) * self._wobble(self._spread(0.05, 0.4), mood)
        steps = pace * self._normal() + with_volume + jumps
        return self.restless * (_decay(steps, np.full(self.fleet.ads, 1 - 0.003 / self.per_day)) + wobble)

    def _calendar_effects(self) -> Grid:
        size = self._spread(0.01, 0.15)
        effects = size * (self.random.normal(0, 0.6, (7, self.fleet.ads))[self.day] + self.weekend * self._normal()[0])
        if self.per_day > 1:
            peak, later = self._between(0, 24), self.weekend * self._between(0, 3)
            effects += self._spread(0.03, 0.35) * self._daily_wave(peak + later)
        return effects

    def _noise(self, mood: Grid, burst: Grid) -> Grid:
        tails = np.where(self.restless, self.random.standard_t(6, self.shape) * 0.82, self._normal())
        size = np.where(self.restless, self.roughness * self._spread(0.3, 1.2), self._spread(0.015, 0.25))
        with_volume = self.restless * self._spread(0.02, 0.3) * burst * self._normal()
        rate = self._some(0.5 * self.fleet.spikes) * self._spread(0.003, 0.03) * np.sqrt(self.per_day)
        spikes = self._rare(rate) * self._spread(0.3, 1) * self.random.normal(0.3, 1, self.shape)
        return size * mood * tails + with_volume + spikes

    def _drops(self) -> Grid:
        """The share of its clicks that each ad keeps."""
        onset = self.launch + self._between(0.3, 0.97) * (self.fleet.days - self.launch)
        under_way = (self.elapsed >= onset) & (self.elapsed < onset + self._between(3, 14))
        return 1 - self._some(self.fleet.drops) * under_way * self._between(0.3, 0.9)

    def _running(self) -> NDArray[np.bool_]:
        start = self._between(0, self.fleet.days)
        paused = self._some(0.3 * self.fleet.pauses) & (self.elapsed >= start)
        running: NDArray[np.bool_] = ~(paused & (self.elapsed < start + self._spread(1, 40)))
        return running & (self.elapsed >= np.floor(self.launch))

    def _daily_wave(self, peak: Grid | float) -> Grid:
        angle = 2 * np.pi * (self.hour[:, None] - peak) / 24
        overtones = sum(self._between(0, 0.7 / k) * np.cos(k * angle + self._between(0, 7)) for k in range(2, 6))
        return np.asarray(np.cos(angle) + overtones)

    def _wobble(self, days: Grid | float, size: Grid | float = 1.0) -> Grid:
        """Noise of unit variance that forgets itself over about `days`."""
        persistence = np.exp(-1 / (np.ones(self.fleet.ads) * days * self.per_day))
        steps = size * self._normal()
        steps[1:] *= np.sqrt(1 - persistence**2)
        return _decay(steps, persistence)

    def _normal(self) -> Grid:
        return self.random.standard_normal(self.shape)

    def _rare(self, daily_rate: Grid | float) -> NDArray[np.bool_]:
        return self.random.random(self.shape) < daily_rate / self.per_day

    def _some(self, share: float) -> NDArray[np.bool_]:
        return self.random.random(self.fleet.ads) < share

    def _between(self, low: float, high: float) -> Grid:
        return self.random.uniform(low, high, self.fleet.ads)

    def _spread(self, low: float, high: float) -> Grid:
        """A value for each ad, even on a log scale."""
        return np.exp(self._between(np.log(low), np.log(high)))


def _decay(steps: Grid, persistence: Grid) -> Grid:
    """Running sums in which the past fades by `persistence` each bucket."""
    sums = steps.copy()
    for bucket in range(1, len(sums)):
        sums[bucket] += persistence * sums[bucket - 1]
    return sums
