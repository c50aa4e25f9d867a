"""Loops over the state, compiled for each size that it can have."""

from typing import Any, cast

from ctronline.engines.mixture.design import DAILY_STATES, HOURLY_STATES
from ctronline.numerics.compiling import Function, inline, subroutine


def require_unrolled(states: int) -> None:
    """Kernels check no index, so a size that passed for another would read and write outside its cloud."""
    if states not in (DAILY_STATES, HOURLY_STATES):
        raise ValueError(f"No kernel is compiled for a state of {states} values. Add that size in unrolling.py.")


def unrolled(function: Function) -> Function:
    """As `subroutine`. The first argument is the number of states, which the compiler then treats as a constant."""
    body = inline(function)

    def choose(states: int, *others: Any) -> Any:
        return body(DAILY_STATES, *others) if states == DAILY_STATES else body(HOURLY_STATES, *others)

    choose.__qualname__ = function.__qualname__  # For profilers.
    return cast(Function, subroutine(choose))
