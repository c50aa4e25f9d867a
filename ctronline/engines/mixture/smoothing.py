"""Fixed-lag smoothing: each recent bucket's underlying logit rides along with the filter until its lag is up.

A *signal* is that logit's covariance with the state, followed by its mean and variance. Signals live in a ring of
scratch memory, so a walk through T buckets costs T steps whatever the lag.
"""

from typing import NamedTuple

from ctronline.compiling import inline, subroutine
from ctronline.engines.mixture.binomial import Update
from ctronline.engines.mixture.design import ELASTICITY
from ctronline.engines.mixture.lanes import Rows, Scalars, multiply_add
from ctronline.engines.mixture.motion import Motion, move
from ctronline.engines.mixture.step import Gaussian, see


class Signals(NamedTuple):
    """Those of steps [start, stop)."""

    ring: Rows
    capacity: int
    states: int
    start: int
    stop: int


@inline
def signal_of(signals: Signals, step: int) -> Rows:
    return signals.ring + (step % signals.capacity) * (signals.states + 2)


@inline
def _following(signals: Signals, place: int) -> int:
    return 0 if place + 1 == signals.capacity else place + 1


@inline
def read_signal(signal: Rows, states: int) -> Gaussian:
    return Gaussian(signal[states], signal[states + 1])


@inline
def write_signal(signal: Rows, states: int, logit: Gaussian) -> None:
    signal[states], signal[states + 1] = logit


@subroutine
def move_signals(signals: Signals, motion: Motion, carried: float) -> None:
    place = signals.start % signals.capacity
    for _ in range(signals.start, signals.stop):
        move(signals.ring + place * (signals.states + 2), motion, carried)
        place = _following(signals, place)


@subroutine
def update_signals(signals: Signals, regressors: Scalars, surprise: float, merged: Update, response: Rows) -> None:
    states, place = signals.states, signals.start % signals.capacity
    for _ in range(signals.start, signals.stop):
        signal = signals.ring + place * (states + 2)
        link = multiply_add(surprise, signal[ELASTICITY], see(signal, regressors, states))
        for state in range(states):
            signal[state] = multiply_add(link, response[state], signal[state])
        signal[states] = multiply_add(link, merged.pull, signal[states])
        signal[states + 1] = multiply_add(link * link, merged.spread, signal[states + 1])
        place = _following(signals, place)
