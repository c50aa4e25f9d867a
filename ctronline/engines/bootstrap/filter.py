"""Predict, weight, resample. Particles are stored in blocks of 16, each block holding its 8 states."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctronline.engines.bootstrap.dynamics import SLOPE, STATES, TREND, WEEKDAY, signal, transition
from ctronline.engines.bootstrap.randomness import draw_normals, stream, uniform
from ctronline.numerics.binomial import Counts, log_likelihood
from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.lane_math import copy_rows, exp, expm1
from ctronline.numerics.lanes import WIDTH, Floats, Rows, as_rows, as_scalars, largest, maximum, splat, total

_DELTA, _EPSILON, _V, _RESAMPLING, _INITIAL = range(5)


class Prior(NamedTuple):
    level: float
    level_deviation: float
    slope_deviation: float
    weekday_deviation: float


class Particles(NamedTuple):
    states: Rows
    spare: Rows  # As large as `states`.
    draws: Floats  # (particles,)
    weights: Floats  # (particles,)
    blocks: int
    seed: int


@subroutine
def initialise(cloud: Particles, prior: Prior, bucket: int) -> None:
    """The week's seven effects are drawn alike, then centred."""
    draws, mean_effect = as_rows(cloud.draws), as_rows(cloud.weights)
    for state in range(STATES + 1):
        deviation = prior[1 + min(state, WEEKDAY)]
        draw_normals(cloud.draws, stream(cloud.seed, bucket, _INITIAL + state), deviation)
        for block in range(cloud.blocks):
            if state < STATES:
                cloud.states[block * STATES + state] = draws[block] + (prior.level if state == TREND else 0.0)
            mean_effect[block] = mean_effect[block] + draws[block] / 7 if state > SLOPE else splat(0)
    for block in range(cloud.blocks):
        for state in range(WEEKDAY, STATES):
            cloud.states[block * STATES + state] -= mean_effect[block]


@subroutine
def predict(cloud: Particles, sigmas: Any, bucket: int) -> None:
    """Move every particle one day on, to `bucket`."""
    draw_normals(cloud.draws, stream(cloud.seed, bucket, _DELTA), sigmas.delta)
    draw_normals(cloud.weights, stream(cloud.seed, bucket, _EPSILON), sigmas.epsilon)
    delta, epsilon = as_rows(cloud.draws), as_rows(cloud.weights)
    for block in range(cloud.blocks):
        transition(cloud.states + block * STATES, 1, delta[block], epsilon[block])


@subroutine
def weigh(cloud: Particles, sigmas: Any, counts: Counts, bucket: int, days_ago: int) -> tuple[float, float]:
    """Returns the log of the mean likelihood, less `binomial`'s constant, and the effective number of particles."""
    draw_normals(cloud.draws, stream(cloud.seed, bucket, _V), sigmas.v)
    noise, weights, peaks = as_rows(cloud.draws), as_rows(cloud.weights), splat(-math.inf)
    for block in range(cloud.blocks):
        distance = counts.sign * (signal(cloud.states + block * STATES, 1, days_ago) + noise[block]) - counts.logit
        weights[block] = log_likelihood(counts, distance, expm1(distance))
        peaks = maximum(peaks, weights[block])
    peak, sums, squares = largest(peaks), splat(0), splat(0)
    for block in range(cloud.blocks):
        weight = exp(maximum(weights[block] - peak, -40))
        weights[block], sums, squares = weight, sums + weight, squares + weight * weight
    return peak + math.log(total(sums) / len(cloud.weights)), total(sums) ** 2 / total(squares)


@subroutine
def resample(cloud: Particles, bucket: int, ancestors: NDArray[np.int32]) -> None:
    """Systematically, so that `ancestors` comes out sorted."""
    weights, size, weight_sum = cloud.weights, len(ancestors), 0.0
    for particle in range(size):
        weight_sum += weights[particle]
        ancestors[particle] = 0
    # Each particle marks where its copies begin; one without copies is overwritten by the next.
    reached, scale = float(uniform(stream(cloud.seed, bucket, _RESAMPLING), 0)), size / weight_sum
    for particle in range(size):
        if int(reached) < size:
            ancestors[int(reached)] = particle
        reached += weights[particle] * scale
    source, target, ancestor = as_scalars(cloud.states), as_scalars(cloud.spare), 0
    for particle in range(size):
        ancestors[particle] = ancestor = max(ancestor, ancestors[particle])
        for state in range(STATES):
            target[_place(particle) + state * WIDTH] = source[_place(ancestor) + state * WIDTH]
    copy_rows(cloud.spare, cloud.states, cloud.blocks * STATES)


@inline
def _place(particle: int) -> int:
    return (particle & ~(WIDTH - 1)) * STATES + (particle & (WIDTH - 1))
