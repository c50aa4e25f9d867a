"""Thompson sampling on a simulated slot whose ads wear out and are replaced, and whose clicks come late.

Run `python examples/thompson.py`. It needs no server: against one, `FeatureClient.betas` takes the place of `betas`.
"""

from collections import defaultdict
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline import Fleet, simulate
from ctrstream.factory import make_estimator
from ctrstream.local import LocalService
from ctrstream.settings import Settings
from ctrstream.sources.frames import replay

START, TICK, TICKS_A_DAY = 1_767_571_200, 900, 96  # Seconds.
ADS, IMPRESSIONS, MEAN_DELAY = 20, 2000, 3600  # At a time, in a tick, and in seconds.

Event = tuple[str, int, int | None, int | None]  # The ad, the impression's time, impressions and clicks.


class Learner(Protocol):
    def betas(self, ad_ids: list[str], now: int) -> NDArray[np.float64]: ...
    def learn(self, events: list[Event], now: int) -> None: ...


class Ctronline:
    def __init__(self) -> None:
        self._service = LocalService(make_estimator(Settings(interval="hour")))

    def betas(self, ad_ids: list[str], now: int) -> NDArray[np.float64]:
        return np.array(self._service.betas(ad_ids, now))

    def learn(self, events: list[Event], now: int) -> None:
        frame = pl.DataFrame(events, ["ad_id", "timestamp", "impressions", "clicks"], orient="row")
        for batch in replay(frame.with_columns(arrival=now), []):
            self._service.process(batch, now)


class DiscountedCounts:
    """The usual way, with a prior of one click at the slot's typical CTR."""

    def __init__(self, half_life_hours: float) -> None:
        self._kept = 0.5 ** (TICK / 3600 / half_life_hours)
        self._counts = defaultdict[str, NDArray[np.float64]](lambda: np.zeros(2))

    def betas(self, ad_ids: list[str], now: int) -> NDArray[np.float64]:
        impressions, clicks = np.array([self._counts[ad_id] for ad_id in ad_ids]).T
        return np.column_stack([1 + clicks, 49 + np.maximum(impressions - clicks, 0)])

    def learn(self, events: list[Event], now: int) -> None:
        for counts in self._counts.values():
            counts *= self._kept
        for ad_id, _, impressions, clicks in events:
            self._counts[ad_id] += impressions or 0, clicks or 0


def true_ctrs(seed: int, days: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """CTRs and ages, (hours, places). A simulated ad starts near 2%, loses about 5% a day and lasts about a week."""
    world, fleet = np.random.default_rng([seed, 0]), Fleet(ADS * 10, days, "hour", pauses=False, seed=seed)
    paths = simulate(fleet).pivot("ad_id", index="timestamp", values="true_ctr").drop("timestamp")
    paths = paths.fill_null(strategy="forward").fill_null(strategy="backward").to_numpy()
    ctrs, ages, ads = np.empty((len(paths), ADS)), np.empty((len(paths), ADS), int), iter(paths.T)
    for place in range(ADS):
        for born in [0, *np.flatnonzero(world.random(len(paths)) < 1 / (7 * 24))]:
            path, age = next(ads)[born:], np.arange(len(paths) - born)
            level, wear = world.lognormal(np.log(0.02), 0.4), world.exponential(0.05) / 24
            ctrs[born:, place], ages[born:, place] = level * path / path[:24].mean() * np.exp(-wear * age), age
    return ctrs.clip(max=0.5), ages


def regret(learner: Learner, seed: int, days: int = 21) -> float:
    """The share of the best ad's clicks that is lost."""
    chance, (truth, ages) = np.random.default_rng([seed, 1]), true_ctrs(seed, days)
    on_their_way, lost, best = defaultdict[int, list[Event]](list), 0.0, 0.0
    for tick in range(days * TICKS_A_DAY):
        now, hour = START + tick * TICK, tick * TICK // 3600
        ctrs, names = truth[hour], [f"ad-{place}-{hour - age}" for place, age in enumerate(ages[hour])]

        draws = chance.beta(*learner.betas(names, now).T, (IMPRESSIONS // 10, ADS))  # Each decides ten impressions.
        shown = 10 * np.bincount(draws.argmax(axis=1), minlength=ADS)

        lost, best = lost + shown @ (ctrs.max() - ctrs), best + IMPRESSIONS * ctrs.max()
        for place in np.flatnonzero(shown):
            on_their_way[tick].append((names[place], now, int(shown[place]), None))
            delays = chance.exponential(MEAN_DELAY / TICK, chance.binomial(shown[place], ctrs[place])).astype(int)
            for delay, clicks in zip(*np.unique(delays, return_counts=True), strict=True):
                on_their_way[tick + int(delay)].append((names[place], now, None, int(clicks)))
        learner.learn(sorted(on_their_way.pop(tick), key=lambda event: event[2] is None), now)
    return lost / best


if __name__ == "__main__":
    print(f"ctronline loses {regret(Ctronline(), seed=0):.1%} of the best ad's clicks.")
    print(f"Counts with a half-life of two days lose {regret(DiscountedCounts(48), seed=0):.1%}.")
