"""Fixed-lag smoothing: each recent bucket's underlying logit rides along with the filter until its lag is up.

A *signal* is that logit's covariance with the state, followed by its mean and variance. Signals live in a ring of
scratch memory, so a walk through T buckets costs T steps whatever the lag.
"""

from typing import NamedTuple

from ctronline.engines.mixture.design import ELASTICITY
from ctronline.engines.mixture.motion import Motion, move
from ctronline.engines.mixture.step import Gaussian, see
from ctronline.engines.mixture.unrolling import unrolled
from ctronline.numerics.binomial import Update
from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.lanes import Rows, Scalars, multiply_add


class Signals(NamedTuple):
    """Those of steps [start, stop)."""

    ring: Rows
    capacity: int
    states: int
    start: int
    stop: int


class News(NamedTuple):
    """How the cloud reached a bucket, and what it learned there."""

    motion: Motion
    carried: float
    regressors: Scalars
    surprise: float
    update: Update
    response: Rows


@inline
def signal_of(signals: Signals, step: int) -> Rows:
    return signals.ring + (step % signals.capacity) * (signals.states + 2)


@inline
def read_signal(signal: Rows, states: int) -> Gaussian:
    return Gaussian(signal[states], signal[states + 1])


@inline
def write_signal(signal: Rows, states: int, logit: Gaussian) -> None:
    signal[states], signal[states + 1] = logit


@subroutine
def move_signals(signals: Signals, motion: Motion) -> None:
    """Follow the cloud to a bucket without impressions."""
    for step in range(signals.start, signals.stop):
        move(signal_of(signals, step), motion, 0.0)


@unrolled
def update_signals(states: int, signals: Signals, news: News) -> None:
    """Follow the cloud to a bucket with impressions, and learn from it."""
    stride = states + 2
    # The ring outgrows the fastest cache, so every other pass goes backwards and begins with what is still there.
    direction = 1 if signals.stop & 1 else -1
    place = (signals.start if direction > 0 else signals.stop - 1) % signals.capacity
    for _ in range(signals.start, signals.stop):
        signal = signals.ring + place * stride
        move(signal, news.motion, news.carried)
        link = multiply_add(news.surprise, signal[ELASTICITY], see(signal, news.regressors, states))
        for state in range(states):
            signal[state] = multiply_add(link, news.response[state], signal[state])
        signal[states] = multiply_add(link, news.update.pull, signal[states])
        signal[states + 1] = multiply_add(link * link, news.update.spread, signal[states + 1])
        place += direction
        place = 0 if place == signals.capacity else signals.capacity - 1 if place < 0 else place
