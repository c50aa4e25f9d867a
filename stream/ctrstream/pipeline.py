"""The one pipeline. `worker` plugs Kafka and Redis into it; `run` and `demo` plug in a file or the simulator."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.estimator import Estimator
from ctronline.events import EVENT, Records
from ctronline.frames import rows_frame
from ctronline.state import States


@dataclass(kw_only=True)
class Batch:
    ad_ids: pl.Series
    events: Records  # EVENT. The pipeline writes each one's outcome.
    finish: bool = False  # Whether these ads end here, so that their unsettled rows should be smoothed now.


AnyBatch = TypeVar("AnyBatch", bound=Batch, contravariant=True)


class Store(Protocol[AnyBatch]):
    def load(self, batch: AnyBatch) -> States:
        """The states of the batch's ads. Events that they already include are marked SKIPPED."""

    def save(self, batch: AnyBatch, states: States) -> None:
        """Keep the states that changed. Events whose effect could not be kept are marked SKIPPED."""


class Sink(Protocol[AnyBatch]):
    def emit(self, batch: AnyBatch, rows: pl.DataFrame) -> None:
        """Returns once the rows, and the batch's rejected events, are safe."""


@dataclass
class Result:
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] = time.perf_counter() - started

    def inside_band(self) -> NDArray[np.bool_]:
        """For each row that has just been smoothed and had impressions, whether its CTR was as expected."""
        observed = (pl.min_horizontal("clicks", "impressions") / pl.col("impressions")).cast(pl.Float32)
        inside = observed.is_between("expected_low", "expected_high")
        judged = pl.col("smoothed_ctr").is_not_null() & (pl.col("impressions") > 0)
        return self.rows.select(inside.filter(judged)).to_series().to_numpy()


@dataclass(frozen=True)
class Pipeline(Generic[AnyBatch]):
    estimator: Estimator
    store: Store[AnyBatch]
    sink: Sink[AnyBatch]

    def process(self, batch: AnyBatch) -> Result:
        """Emit, and only then save: a crash in between repeats rows, which is harmless, but never loses one."""
        result = Result()
        with result.timing("load"):
            states = self.store.load(batch)
        with result.timing("advance"):
            rows = self.estimator.advance(states, batch.events, finish=batch.finish)
            result.rows = rows_frame(self.estimator, batch.ad_ids, rows)
        with result.timing("emit"):
            self.sink.emit(batch, result.rows)
        with result.timing("save"):
            self.store.save(batch, states)
        return result


def load_kernels(estimator: Estimator) -> None:
    """Compile the kernels, or load them from the cache, before anyone is waiting for them."""
    estimator.advance(estimator.codec.new(0), np.empty(0, EVENT))
