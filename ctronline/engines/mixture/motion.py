"""How the state moves between buckets, over a gap of any length."""

from typing import NamedTuple

from ctronline.engines.mixture.cloud import LOG_SCALE, Cloud, pair
from ctronline.engines.mixture.design import ELASTICITY, LEVEL, SLOPE, WOBBLE
from ctronline.engines.mixture.tables import Settings
from ctronline.engines.mixture.unrolling import unrolled
from ctronline.numerics.compiling import inline
from ctronline.numerics.lane_math import clip, exp
from ctronline.numerics.lanes import Lanes, Rows, largest, maximum, minimum, multiply_add, splat, sqrt

MAX_LEVEL_VARIANCE = 4.0  # However long an ad says nothing, we know as much as of a new one.
_LEVEL_VARIANCE_LIMIT = 6.0  # A slope that nothing contradicts would take it further still.


class Motion(NamedTuple):
    """The transition over some buckets, and the noise that the slope gathers meanwhile, per unit of its own."""

    reach: Lanes  # level += reach x slope
    damping: Lanes
    persistence: Lanes
    level_noise: Lanes
    shared_noise: Lanes
    slope_noise: Lanes


@inline
def _chain(first: Motion, then: Motion) -> Motion:
    shared = first.shared_noise + then.reach * first.slope_noise
    return Motion(
        first.reach + then.reach * first.damping,
        first.damping * then.damping,
        first.persistence * then.persistence,
        first.level_noise + then.reach * (first.shared_noise + shared) + then.level_noise,
        then.damping * shared + then.shared_noise,
        then.damping * then.damping * first.slope_noise + then.slope_noise,
    )


@inline
def motion_over(settings: Settings, gap: int) -> Motion:
    """By repeated doubling, so a gap costs its logarithm."""
    doubling = motion = Motion(splat(1), settings.damping, settings.persistence, splat(0), splat(0), splat(1))
    gap -= 1
    while gap > 0:
        if gap & 1:
            motion = _chain(motion, doubling)
        doubling, gap = _chain(doubling, doubling), gap >> 1
    return motion


@inline
def move(vector: Rows, motion: Motion, carried: float) -> None:
    """Apply the transition to a state, or to something's covariance with it.

    `carried` is the lasting change in log volume, whose effect passes into the level.
    """
    vector[LEVEL] = multiply_add(motion.reach, vector[SLOPE], multiply_add(carried, vector[ELASTICITY], vector[LEVEL]))
    vector[SLOPE] *= motion.damping
    vector[WOBBLE] *= motion.persistence


@unrolled
def predict(states: int, cloud: Cloud, prior: Cloud, settings: Settings, gap: int, carried: float) -> None:
    """Move the cloud `gap` buckets on, up to the last one's own noise and shock."""
    motion, covariance = motion_over(settings, gap), cloud.covariance
    move(cloud.mean, motion, carried)
    _move_covariance(covariance, states, motion, carried)

    scale = exp(cloud.rows[LOG_SCALE])
    missed_jumps = (gap - 1) * settings.shock_rate * settings.jump_share * settings.shock_variance
    level_noise = gap * scale * settings.level_noise + carried * carried * settings.surprise_drift + missed_jumps
    slope_noise = settings.slope_noise * exp(settings.slope_adaptation * cloud.rows[LOG_SCALE])
    level_noise += slope_noise * motion.level_noise
    room = clip((MAX_LEVEL_VARIANCE - covariance[pair(LEVEL, LEVEL)]) / maximum(level_noise, 1e-6), 0, 1)
    covariance[pair(LEVEL, LEVEL)] += room * level_noise
    covariance[pair(LEVEL, SLOPE)] += room * slope_noise * motion.shared_noise
    covariance[pair(SLOPE, SLOPE)] += room * slope_noise * motion.slope_noise
    renewed = (1 - motion.persistence * motion.persistence) / (1 - settings.persistence * settings.persistence)
    covariance[pair(WOBBLE, WOBBLE)] += scale * settings.wobble_noise * renewed
    if largest(covariance[pair(LEVEL, LEVEL)]) > _LEVEL_VARIANCE_LIMIT:
        _scale_state(
            covariance, states, LEVEL, sqrt(minimum(_LEVEL_VARIANCE_LIMIT / covariance[pair(LEVEL, LEVEL)], 1))
        )
    drift = minimum(gap * settings.effect_drift, 1)
    for effect in range(ELASTICITY, states):
        place = pair(effect, effect)
        covariance[place] += drift * maximum(prior.covariance[place] - covariance[place], 0)


@inline
def _move_covariance(covariance: Rows, states: int, motion: Motion, carried: float) -> None:
    """F P F', as three elementary changes of variable."""
    _add_to_level(covariance, states, SLOPE, motion.reach)
    _add_to_level(covariance, states, ELASTICITY, splat(carried))
    _scale_state(covariance, states, SLOPE, motion.damping)
    _scale_state(covariance, states, WOBBLE, motion.persistence)


@inline
def _add_to_level(covariance: Rows, states: int, source: int, factor: Lanes) -> None:
    before = covariance[pair(LEVEL, source)]
    for other in range(LEVEL + 1, states):
        covariance[pair(LEVEL, other)] = multiply_add(
            factor, covariance[pair(source, other)], covariance[pair(LEVEL, other)]
        )
    covariance[pair(LEVEL, LEVEL)] += factor * (before + covariance[pair(LEVEL, source)])


@inline
def _scale_state(covariance: Rows, states: int, state: int, factor: Lanes) -> None:
    for other in range(states):
        covariance[pair(state, other)] *= factor
    covariance[pair(state, state)] *= factor
