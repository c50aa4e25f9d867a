"""A cloud's stored form, which is rounded. docs/state.md gives the layout.

Every walk passes its cloud through that form at the same buckets, so results do not depend on when one was stored.
Correlations are kept as their Cholesky factor, which no rounding can make indefinite.
"""

from typing import NamedTuple

from ctronline.engines.mixture.cloud import (
    HOUR_AVERAGE,
    HOUR_MEANS,
    HOUR_VARIANCES,
    MEAN,
    ROUNDED,
    Cloud,
    pair,
    profile_rows,
    view_cloud,
)
from ctronline.engines.mixture.design import HOURLY_STATES
from ctronline.numerics.compiling import inline, kernel, subroutine
from ctronline.numerics.lane_math import clip, copy_rows, exp, log
from ctronline.numerics.lanes import (
    WIDTH,
    Bytes,
    Floats,
    Integers,
    Lanes,
    Rows,
    as_int8,
    as_int16,
    as_rows,
    if_positive,
    maximum,
    multiply_add,
    read_whole,
    splat,
    sqrt,
    write_whole,
)

_UNIT, _LARGEST = 127.0, 32767.0  # Of an int8 and an int16.
_LOG_STEPS, _LOG_CENTRE, _LEAST_VARIANCE = 1024.0, -24.0, 1e-25  # The least comes back as zero.
_HOUR_STEPS = 4096.0


class Packed(NamedTuple):
    """Pointers into one stored cloud."""

    exact: Rows  # As in a cloud, up to the end of the mean.
    profile: Rows
    variances: Integers  # int16: the states', and then the hours'.
    hour_means: Integers  # int16
    factor: Integers  # int8, indexed by `pair`.


def packed_bytes(states: int) -> int:
    hours = 24 * (states == HOURLY_STATES)
    return WIDTH * (4 * (MEAN + states + profile_rows(states)) + 2 * (states + 2 * hours) + states * (states + 1) // 2)


@inline
def _view(stored: Rows, states: int) -> Packed:
    """Two rows of int16 take one of float32, and the number of states is even."""
    half_hours, profile = 12 * (states == HOURLY_STATES), stored + (MEAN + states)
    variances = profile + profile_rows(states)
    hour_means = variances + (states // 2 + half_hours)
    return Packed(stored, profile, as_int16(variances), as_int16(hour_means), as_int8(hour_means + half_hours))


@subroutine
def store(rows: Rows, states: int, stored: Rows, spare: Rows) -> None:
    """This ruins the cloud's covariance. `spare` has a row for each state."""
    cloud, packed = view_cloud(rows, states), _view(stored, states)
    cloud.scalars[ROUNDED] = 1.0
    copy_rows(rows, packed.exact, MEAN + states)
    copy_rows(cloud.covariance + pair(states, 0), packed.profile, profile_rows(states))
    for state in range(states):
        row = cloud.covariance + pair(state, 0)
        write_whole(packed.variances, state, _in_steps(row[state]))
        spare[state] = 1 / sqrt(maximum(row[state], _LEAST_VARIANCE))
        for other in range(state + 1):
            row[other] *= spare[state] * spare[other]
    _store_factor(cloud, packed.factor, spare)
    for hour in range(24 * (states == HOURLY_STATES)):
        effect = cloud.hours[HOUR_MEANS + hour] - cloud.hours[HOUR_AVERAGE]
        write_whole(packed.hour_means, hour, clip(effect * _HOUR_STEPS, -_LARGEST, _LARGEST))
        write_whole(packed.variances, states + hour, _in_steps(cloud.hours[HOUR_VARIANCES + hour]))


@inline
def _store_factor(cloud: Cloud, factor: Integers, column: Rows) -> None:
    """Cholesky's method on the correlations, a column at a time."""
    for pivot in range(cloud.states):
        diagonal = sqrt(clip(cloud.covariance[pair(pivot, pivot)], 1 / _UNIT**2, 1))
        write_whole(factor, pair(pivot, pivot), _UNIT * diagonal)
        inverse = 1 / diagonal
        for state in range(pivot + 1, cloud.states):
            row = cloud.covariance + pair(state, 0)
            column[state] = entry = clip(row[pivot] * inverse, -1, 1)
            write_whole(factor, pair(state, pivot), _UNIT * entry)
            for other in range(pivot + 1, state + 1):
                row[other] = multiply_add(-entry, column[other], row[other])


@subroutine
def restore(stored: Rows, states: int, rows: Rows) -> None:
    cloud, packed = view_cloud(rows, states), _view(stored, states)
    copy_rows(packed.exact, rows, MEAN + states)
    copy_rows(packed.profile, cloud.covariance + pair(states, 0), profile_rows(states))
    for state in range(states):
        row, length = cloud.covariance + pair(state, 0), splat(0)
        for other in range(state + 1):
            row[other] = entry = read_whole(packed.factor, pair(state, other))
            length = multiply_add(entry, entry, length)
        scale = sqrt(_from_steps(read_whole(packed.variances, state)) / maximum(length, 1))
        for other in range(state + 1):
            row[other] *= scale
    _multiply_out(cloud)
    if states == HOURLY_STATES:
        for hour in range(24):
            cloud.hours[HOUR_MEANS + hour] = read_whole(packed.hour_means, hour) * (1 / _HOUR_STEPS)
            cloud.hours[HOUR_VARIANCES + hour] = _from_steps(read_whole(packed.variances, states + hour))
        cloud.hours[HOUR_AVERAGE] = 0.0


@inline
def _multiply_out(cloud: Cloud) -> None:
    """L L' in place, from the last entry back, so that each overwrites only what is no longer needed."""
    for state in range(cloud.states - 1, -1, -1):
        row = cloud.covariance + pair(state, 0)
        for other in range(state, -1, -1):
            earlier, product = cloud.covariance + pair(other, 0), splat(0)
            for term in range(other + 1):
                product = multiply_add(row[term], earlier[term], product)
            row[other] = product


@inline
def _in_steps(variance: Lanes) -> Lanes:
    return clip((log(maximum(variance, _LEAST_VARIANCE)) - _LOG_CENTRE) * _LOG_STEPS, -_LARGEST, _LARGEST)


@inline
def _from_steps(steps: Lanes) -> Lanes:
    return if_positive(steps + _LARGEST, exp(multiply_add(steps, 1 / _LOG_STEPS, _LOG_CENTRE)), 0)


@kernel
def pack(cloud: Floats, states: int, stored: Bytes, spare: Floats) -> None:
    store(as_rows(cloud), states, as_rows(stored), as_rows(spare))


@kernel
def unpack(stored: Bytes, states: int, cloud: Floats) -> None:
    restore(as_rows(stored), states, as_rows(cloud))
