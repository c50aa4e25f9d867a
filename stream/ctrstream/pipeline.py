"""The one pipeline. `worker` plugs Kafka and Redis into it, `backfill` files and Redis, and `demo` the simulator."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import numpy as np
import polars as pl

from ctronline.surface import AT_ONCE, Arrival, Estimator, FleetDelay, Records, States, Want, blank_events
from ctrstream.wire.update import Update


@dataclass(kw_only=True)
class Batch:
    ad_ids: pl.Series
    events: Records = field(default_factory=lambda: blank_events(0))  # EVENT. The pipeline writes each one's outcome.
    labels: Sequence[dict[str, str]] = ()
    silent: bool = False  # These ads have sent nothing for long, which smooths their rows and ends their incidents.
    with_empty_rows: Sequence[int] = ()  # Groups whose rows without counts must go out, as they replace others.
    arrival: Arrival = AT_ONCE
    standings: Records | int = 0  # For each ad, the first of `arrival`'s for its partition.
    seconds: dict[str, float] = field(default_factory=dict)  # Spent in each stage.

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] = time.perf_counter() - started


AnyBatch = TypeVar("AnyBatch", bound=Batch, contravariant=True)


class Store(Protocol[AnyBatch]):
    def load(self, batch: AnyBatch) -> States:
        """The states of the batch's ads. Events that they already include are marked SKIPPED."""

    def save(self, batch: AnyBatch, update: Update) -> None:
        """Keep what changed. Events whose effect could not be kept are marked SKIPPED."""


class Sink(Protocol[AnyBatch]):
    def emit(self, batch: AnyBatch, update: Update) -> None:
        """Returns once the rows, and the batch's rejected events, are safe."""


@dataclass(frozen=True)
class Pipeline(Generic[AnyBatch]):
    estimator: Estimator
    store: Store[AnyBatch]
    sink: Sink[AnyBatch]
    want: Want = Want()

    def process(self, batch: AnyBatch) -> Update:
        """Emit, and only then save: a crash in between repeats rows, which is harmless, but never loses one."""
        with batch.timing("load"):
            states = self.store.load(batch)
        with batch.timing("advance"):
            want = self.want._replace(silent=batch.silent)
            states.windows["standing"] = batch.standings
            advance = self.estimator.advance(states, batch.events, want, batch.labels, batch.arrival)
            update = Update(self.estimator, batch.ad_ids, states, advance)
        with batch.timing("emit"):
            self.sink.emit(batch, update)
        with batch.timing("save"):
            self.store.save(batch, update)
        return update


def load_kernels(estimator: Estimator) -> None:
    """Compile the kernels, or load them from the cache, before anyone is waiting for them."""
    states = estimator.codec.decode([], [])
    estimator.advance(states, blank_events(0))
    FleetDelay(estimator.calendars).learn([], blank_events(0), np.empty(0, np.int64))
    estimator.codec.encode(states, [])
    estimator.for_groups.advance(states, blank_events(0))
