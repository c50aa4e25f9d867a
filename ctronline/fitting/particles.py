"""Choose the 16 particles that together predict a fleet's history best.

Particles do not interact, so one pass scores any 16 candidates separately. Each round draws a pool, keeps the set with
the highest likelihood as a mixture, and breeds the next pool from it.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import cpu_count

import numpy as np
from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from ctronline.calendar import Interval
from ctronline.engines.mixture.engine import MixtureEngine
from ctronline.engines.mixture.model import MixtureModel, Particle
from ctronline.numerics.lanes import WIDTH
from ctronline.window.plan import Plan

Matrix = NDArray[np.float64]

_SPELL_DAYS = 60  # About how long the weights remember, so an ad may suit another particle in each spell.
_FEWEST_SPELLS = 80  # With fewer, 16 new particles would fit these ads alone, so only the weights are learned.
_DEFAULT_SPELLS = 1.0  # Each particle is credited with so many, so that none is ruled out.

# Each setting's range for days, searched on a log scale, and the power of 24 that divides its low end for hours.
# For damping and persistence the range is of what is lost each bucket.
_RANGES = {
    "noise": (0.01, 0.6, 0),
    "level_noise": (0.0005, 0.25, 0.5),
    "slope_noise": (0.00005, 0.06, 1.5),
    "damping": (0.003, 0.4, 1),
    "wobble": (0.002, 0.6, 0),
    "persistence": (0.08, 0.6, 1),
    "adaptation": (0.005, 0.3, 0.5),
    "shock_rate": (0.002, 0.12, 0.5),
    "shock_size": (0.2, 1.5, 0),
    "jump_share": (0.05, 0.9, 0.5),
    "weekend_prior": (0.01, 0.5, 0),
    "weekday_prior": (0.01, 0.3, 0),
    "hour_prior": (0.02, 0.4, 0),
    "elasticity_prior": (0.005, 0.5, 0),
    "effect_drift": (0.00005, 0.01, 1),
    "surprise_noise": (0.005, 0.4, 0),
    "surprise_drift": (0.005, 0.6, 0),
    "surprise_wobble": (0.005, 0.6, 0),
    "hour_residual": (0.002, 0.7, 0),
    "slope_adaptation": (0.05, 1, 0),
}
_LOSSES = ("damping", "persistence")


def choose_particles(
    start: MixtureModel, plan: Plan, rounds: int, pool_size: int, seed: int, progress: Callable[[float], None]
) -> tuple[Particle, ...]:
    """`plan` comes from `Plan.only`. The particles of `start` compete too, so the result is no worse on this data."""
    random, space = np.random.default_rng(seed), ParticleSpace(start.interval)
    spells = _spell_starts(plan, start.interval)
    score = partial(_score, start, plan.reporting(False), spells)
    if len(spells) < _FEWEST_SPELLS:
        rounds = 0
    chosen = list(start.particles)
    scores = score(chosen)
    with ThreadPoolExecutor(cpu_count()) as threads:
        for done in range(rounds):
            fresh = pool_size // (1 + 3 * done)
            pool = [space.draw(random) for _ in range(fresh)]
            pool += [space.mutate(random, chosen[k % WIDTH], 0.25 / (1 + done / 4)) for k in range(pool_size - fresh)]
            columns = [scores]
            for column in threads.map(score, (pool[k : k + WIDTH] for k in range(0, pool_size, WIDTH))):
                columns.append(column)
                progress(WIDTH / (pool_size * rounds))
            best = _best_set(candidates := np.hstack(columns))
            chosen, scores = [(chosen + pool)[index] for index in best], candidates[:, best]
    weighted = (replace(each, weight=float(f"{w:.3g}")) for each, w in zip(chosen, _weights(scores), strict=True))
    return tuple(sorted(weighted, key=lambda particle: particle.noise))


class ParticleSpace:
    """Particles as points of the unit cube."""

    def __init__(self, interval: Interval) -> None:
        low, high, power = np.array(list(_RANGES.values())).T
        self._low = np.log(low / interval.per_day**power)
        high[list(_RANGES).index("effect_drift")] /= (
            interval.per_day
        )  # A calendar that changed faster would hide drops.
        self._width = np.log(high) - self._low

    def draw(self, random: np.random.Generator) -> Particle:
        return self._particle(random.random(len(_RANGES)))

    def mutate(self, random: np.random.Generator, parent: Particle, size: float) -> Particle:
        given = asdict(parent)
        values = np.array([1 - given[name] if name in _LOSSES else given[name] for name in _RANGES])
        point = (np.log(np.maximum(values, 1e-12)) - self._low) / self._width
        return self._particle(point + random.normal(0, size, len(point)) * (random.random(len(point)) < 0.3))

    def _particle(self, point: Matrix) -> Particle:
        values = np.exp(self._low + self._width * np.clip(point, 0, 1))
        rounded = {name: float(f"{value:.3g}") for name, value in zip(_RANGES, values, strict=True)}
        return Particle(1 / WIDTH, **rounded | {name: round(1 - rounded[name], 6) for name in _LOSSES})


def _spell_starts(plan: Plan, interval: Interval) -> NDArray[np.int64]:
    spell = _SPELL_DAYS * interval.per_day
    return np.concatenate([np.arange(start, stop, spell) for start, stop in plan.walks[["start", "stop"]].tolist()])


def _score(start: MixtureModel, plan: Plan, spell_starts: NDArray[np.int64], particles: list[Particle]) -> Matrix:
    """(spells, 16) log likelihoods."""
    steps = MixtureEngine(replace(start, particles=tuple(particles))).log_likelihoods(plan)
    return np.add.reduceat(steps, spell_starts, dtype=np.float64)


def _best_set(scores: Matrix) -> list[int]:
    """Starting from the first 16 columns, swap one at a time while the mixture's likelihood rises."""
    likelihoods = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -600))
    chosen = list(range(WIDTH))
    for _ in range(4):
        before = chosen.copy()
        for place in range(WIDTH):
            others = chosen[:place] + chosen[place + 1 :]
            gains = np.log(likelihoods[:, others].sum(axis=1, keepdims=True) + likelihoods).sum(axis=0)
            gains[others] = -np.inf
            chosen[place] = int(gains.argmax())
        if chosen == before:
            break
    return chosen


def _weights(scores: Matrix) -> Matrix:
    """The mixture's weights, by expectation-maximisation."""
    likelihoods, weights = np.exp(scores - scores.max(axis=1, keepdims=True)), np.full(WIDTH, 1 / WIDTH)
    for _ in range(50):
        shares = likelihoods * weights
        weights = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=0) + _DEFAULT_SPELLS
    return weights / weights.sum()
