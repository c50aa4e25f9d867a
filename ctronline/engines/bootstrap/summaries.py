"""Moments of the particles, now and in retrospect."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctronline.engines.bootstrap.dynamics import SLOPE, STATES, TREND, effect, signal
from ctronline.engines.bootstrap.filter import Particles
from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.lane_math import expit
from ctronline.numerics.lanes import WIDTH, Floats, as_rows, splat, total

_MIN_VARIANCE = 1e-10


class Genealogy(NamedTuple):
    """Rings over the last `lag` + 1 steps."""

    signals: Floats  # (steps, particles): each one's mu + w + h, after resampling.
    ancestors: NDArray[np.int32]  # (steps, particles): which particle of the step before it came from.
    lines: NDArray[np.int32]  # (2, particles): scratch.


@inline
def moments(values: Floats) -> tuple[float, float]:
    rows, origin, sums, squares = as_rows(values), values[0], splat(0), splat(0)
    for block in range(len(values) // WIDTH):
        offset = rows[block] - origin
        sums, squares = sums + offset, squares + offset * offset
    shift = total(sums) / len(values)
    return origin + shift, max(total(squares) / len(values) - shift * shift, _MIN_VARIANCE)


@subroutine
def signal_moments(cloud: Particles, days_ago: int, ahead: int, values: Floats) -> tuple[float, float]:
    """Of mu + w + h, today or without noise tomorrow. Each particle's goes to `values`."""
    for block in range(cloud.blocks):
        state = cloud.states + block * STATES
        as_rows(values)[block] = signal(state, 1, (days_ago - ahead) % 7) + ahead * state[SLOPE]
    return moments(values)


@subroutine
def state_moments(cloud: Particles, state: int) -> tuple[float, float]:
    for block in range(cloud.blocks):
        as_rows(cloud.draws)[block] = cloud.states[block * STATES + state]
    return moments(cloud.draws)


@subroutine
def mean_rate(logits: Floats, noise: float) -> float:
    """E[expit(logit + v)], from two points of v for each particle."""
    rows, sums = as_rows(logits), splat(0)
    for block in range(len(logits) // WIDTH):
        sums += expit(rows[block] + (noise if block & 1 else -noise))
    return total(sums) / len(logits)


@subroutine
def write_state(means: Floats, cloud: Particles, weekday: int) -> None:
    """The trend, then the seven effects in the order of slots."""
    means[TREND] = state_moments(cloud, TREND)[0]
    for slot in range(7):
        sums = splat(0)
        for block in range(cloud.blocks):
            sums += effect(cloud.states + block * STATES, 1, (weekday - slot) % 7)
        means[1 + slot] = total(sums) / len(cloud.draws)


@subroutine
def smoothed_moments(past: Genealogy, step: int, now: int) -> tuple[float, float]:
    """Of an earlier step's signal, over the ancestors of today's particles. Lines that merge are followed once."""
    capacity, size = past.signals.shape
    alive, ends, count = past.lines[0], past.lines[1], size  # `ends` accumulates the lines' descendants.
    for particle in range(size):
        alive[particle], ends[particle] = particle, particle + 1
    for later in range(now, step, -1):
        ancestors, merged, previous = past.ancestors[later % capacity], -1, -1
        for line in range(count):
            ancestor = ancestors[alive[line]]
            merged += ancestor != previous
            alive[merged], ends[merged], previous = ancestor, ends[line], ancestor
        count = merged + 1
    signals, sums, squares, start = past.signals[step % capacity], 0.0, 0.0, 0
    for line in range(count):
        value, descendants, start = float(signals[alive[line]]), ends[line] - start, ends[line]
        sums, squares = sums + descendants * np.float64(value), squares + descendants * np.float64(value) ** 2
    return sums / size, max(squares / size - (sums / size) ** 2, _MIN_VARIANCE)
