"""Elementary functions of `Lanes`, good to a few units in float32's last place."""

import math

from ctronline.numerics.compiling import inline
from ctronline.numerics.lanes import (
    WIDTH,
    Lanes,
    Rows,
    binary_exponent,
    interleave_first_halves,
    interleave_second_halves,
    maximum,
    minimum,
    multiply_add,
    power_of_two,
)

EXP_LIMIT = 60.0  # Products of a few such values stay clear of infinity and of slow subnormal numbers.
_ROUNDER = 1.5 * 2**23  # Adding this to a float32 discards its fraction.
_LN2 = math.log(2)
_LN2_HIGH = 355 / 512  # Few enough bits that its multiples are exact.


@inline
def clip(value: Lanes, low: float, high: float) -> Lanes:
    return minimum(maximum(value, low), high)


@inline
def _exp_parts(value: Lanes) -> tuple[Lanes, Lanes]:
    """(s, e) such that exp(value) = s (1 + e), with s a power of two and e small."""
    value = clip(value, -EXP_LIMIT, EXP_LIMIT)
    twos = multiply_add(value, 1 / _LN2, _ROUNDER) - _ROUNDER
    rest = multiply_add(twos, _LN2_HIGH - _LN2, multiply_add(twos, -_LN2_HIGH, value))
    square = rest * rest
    high_terms = multiply_add(square, 1 / 720, multiply_add(rest, 1 / 120, 1 / 24))
    series = multiply_add(square, high_terms, multiply_add(rest, 1 / 6, 1 / 2))
    return power_of_two(twos), multiply_add(square, series, rest)


@inline
def exp(value: Lanes) -> Lanes:
    scale, excess = _exp_parts(value)
    return multiply_add(scale, excess, scale)


@inline
def expm1(value: Lanes) -> Lanes:
    scale, excess = _exp_parts(value)
    return multiply_add(scale, excess, scale - 1)


@inline
def log(value: Lanes) -> Lanes:
    twos = binary_exponent(value * math.sqrt(2))
    mantissa = value * power_of_two(-twos)
    ratio = (mantissa - 1) / (mantissa + 1)  # log(mantissa) = 2 atanh(ratio)
    square = ratio * ratio
    series = multiply_add(square, multiply_add(square, multiply_add(square, 2 / 7, 2 / 5), 2 / 3), 2)
    return multiply_add(twos, _LN2, ratio * series)


@inline
def log1p(value: Lanes) -> Lanes:
    rounded = 1 + value
    return log(rounded) + (value - (rounded - 1)) / rounded


@inline
def expit(value: Lanes) -> Lanes:
    return 1 / (1 + exp(-value))


@inline
def copy_rows(source: Rows, target: Rows, count: int) -> None:
    for index in range(count):
        target[index] = source[index]


@inline
def transpose(rows: Rows, spare: Rows) -> None:
    """16 rows in place, by four perfect shuffles."""
    for _ in range(4):
        for index in range(WIDTH // 2):
            first, second = rows[index], rows[index + WIDTH // 2]
            spare[2 * index] = interleave_first_halves(first, second)
            spare[2 * index + 1] = interleave_second_halves(first, second)
        rows, spare = spare, rows
