"""The worker's loop."""

import threading
import time
from dataclasses import dataclass, field

from ctrstream.brokers.base import Bounds, Broker, Message
from ctrstream.errors import PositionError, UnavailableError
from ctrstream.health import Health
from ctrstream.logs import log
from ctrstream.metrics import Metrics
from ctrstream.pipeline import Pipeline
from ctrstream.settings import Settings
from ctrstream.sources.kafka import TopicBatch, TopicSource
from ctrstream.stores.redis import NOWHERE, RedisStore

_POLL_SECONDS = 0.25
_CHECKPOINT_SECONDS = 1.0
_RETRY_SECONDS = 1.0


@dataclass
class Worker:
    settings: Settings
    broker: Broker
    source: TopicSource
    store: RedisStore
    pipeline: Pipeline[TopicBatch]
    metrics: Metrics
    health: Health
    _next_offsets: dict[int, int] = field(default_factory=dict)
    _checkpoint_due: float = 0.0

    def run(self, stop: threading.Event) -> None:
        """A batch that has begun is finished before `stop` is heeded."""
        while not stop.is_set():
            try:
                self._step()
            except UnavailableError as error:
                log.warning("Waiting to try again", extra={"cause": str(error)})
                self.metrics.failures.inc()
                self.store.in_step = self.health.ready = False
                stop.wait(_RETRY_SECONDS)
        if self.store.in_step:
            self._checkpoint()

    def _step(self) -> None:
        """Emit and wait for acknowledgement, then save, then commit. Redis, not Kafka, says where to resume."""
        messages = self.source.poll(_POLL_SECONDS)
        if messages is None or not self.store.in_step:
            self._rewind()
        elif messages:
            self._process(messages)
        if self.store.in_step and time.monotonic() >= self._checkpoint_due:
            self._checkpoint()
        self.health.ready = self.source.consumer.joined
        if self.health.ready:
            self.health.progress()

    def _process(self, messages: list[Message]) -> None:
        started = time.perf_counter()
        batch = self.source.decode(messages)
        self.metrics.stages.labels("decode").observe(time.perf_counter() - started)
        result = self.pipeline.process(batch)
        self._next_offsets |= batch.next_offsets
        self.metrics.record(self.pipeline.estimator, batch, result)
        self.metrics.record_state(self.store.traffic)

    def _checkpoint(self) -> None:
        progress = self.source.consumer.progress()
        if self.source.drained:
            self._next_offsets |= {partition: place.next_offset for partition, place in progress.items()}
        self.store.checkpoint(self._next_offsets)
        if self.store.in_step and self._next_offsets:
            self.source.consumer.commit(self._next_offsets)
        self.metrics.record_lag({p: max(place.end - self._next_offsets[p], 0) for p, place in progress.items()})
        self._checkpoint_due = time.monotonic() + _CHECKPOINT_SECONDS

    def _rewind(self) -> None:
        """Go to the earliest event that some group of ads lacks."""
        consumer, self.store.in_step = self.source.consumer, False
        if not consumer.joined:
            self.metrics.record_lag({})
            return
        partitions, topic = consumer.partitions(), self.settings.topic("events")
        positions, bounds = self.store.resume(self.broker.topic_id(topic), partitions), consumer.bounds(partitions)
        self._next_offsets = {p: _resume_offset(f"{topic} partition {p}", positions[p], bounds[p]) for p in partitions}
        self.source.seek(self._next_offsets)
        self.metrics.rewinds.inc()
        log.info("Reading", extra={"topic": topic, "offsets": self._next_offsets})


def _resume_offset(place: str, positions: list[int], bounds: Bounds) -> int:
    lowest = min(positions)
    if lowest == NOWHERE:
        if bounds.first > 0 and bounds.committed is not None:
            raise PositionError(
                f"Redis has lost its state for {place}, and Kafka's history now begins at offset {bounds.first}."
            )
        lowest = bounds.first
    if lowest < bounds.first:
        raise PositionError(f"Kafka deleted offsets {lowest} to {bounds.first - 1} of {place} before they were read.")
    if max(positions) > bounds.end:
        raise PositionError(f"Redis has read {place} up to offset {max(positions)}, but it ends at {bounds.end}.")
    return lowest
