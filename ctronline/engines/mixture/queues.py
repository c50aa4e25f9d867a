"""Mixtures that wait to be turned into rates, 16 at a time.

For one mixture that is a long chain of steps, each waiting for the last. So a full queue is transposed: each lane is
then one mixture, and each row one particle. No lane's result depends on the others.
"""

from typing import NamedTuple

from ctronline.engines.mixture.step import Gaussian
from ctronline.numerics.compiling import inline, subroutine
from ctronline.numerics.lane_math import transpose
from ctronline.numerics.lanes import WIDTH, Integers, Lanes, Rows, Scalars, as_integers, as_scalars

QUEUE_ROWS = 4 * WIDTH + 4
_LENGTH = WIDTH


class Queue(NamedTuple):
    weight: Rows
    mean: Rows
    variance: Rows
    spare: Rows
    impressions: Rows  # One row.
    places: Integers  # Where each mixture's rates go in `rates`, and then how many wait.
    rates: Scalars


@inline
def view_queue(zeros: Rows, rates: Scalars) -> Queue:
    rest = zeros + 4 * WIDTH
    return Queue(zeros, zeros + WIDTH, zeros + 2 * WIDTH, zeros + 3 * WIDTH, rest, as_integers(rest + 1), rates)


@inline
def enqueue(queue: Queue, place: int, weight: Lanes, each: Gaussian, impressions: int) -> bool:
    """Returns whether the queue is now full."""
    last = queue.places[_LENGTH]
    queue.weight[last], queue.mean[last], queue.variance[last] = weight, each.mean, each.variance
    as_scalars(queue.impressions)[last], queue.places[last], queue.places[_LENGTH] = impressions, place, last + 1
    return last + 1 == WIDTH


@inline
def is_waiting(queue: Queue) -> bool:
    return queue.places[_LENGTH] > 0


@subroutine
def turn(queue: Queue) -> None:
    for rows in (queue.weight, queue.mean, queue.variance):
        for unused in range(queue.places[_LENGTH], WIDTH):  # What was left there might be slow to compute with.
            rows[unused] = rows[0]
        transpose(rows, queue.spare)


@subroutine
def deliver(queue: Queue, estimate: Lanes, low: Lanes, high: Lanes) -> None:
    """Write each mixture's three rates, and empty the queue."""
    queue.spare[0], queue.spare[1], queue.spare[2] = estimate, low, high
    for lane in range(queue.places[_LENGTH]):
        for column in range(3):
            queue.rates[queue.places[lane] + column] = as_scalars(queue.spare + column)[lane]
    queue.places[_LENGTH] = 0
