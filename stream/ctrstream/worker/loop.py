"""The worker's loop."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from ctrstream.brokers.base import Broker, Messages
from ctrstream.errors import UnavailableError
from ctrstream.logs import log
from ctrstream.pipeline import Pipeline
from ctrstream.sources.kafka import TopicBatch, TopicSource
from ctrstream.stores.positioned import PositionedStore
from ctrstream.stores.positions import resume_offset
from ctrstream.worker.health import Health
from ctrstream.worker.housekeeping import Housekeeping
from ctrstream.worker.metrics import Metrics

_POLL_SECONDS = 0.25
_CHECKPOINT_SECONDS = 1.0
_RETRY_SECONDS = 1.0
_CAUGHT_UP_SECONDS = 600


@dataclass
class Worker:
    broker: Broker
    source: TopicSource
    store: PositionedStore
    pipeline: Pipeline[TopicBatch]
    housekeeping: Housekeeping
    metrics: Metrics
    health: Health
    _next_offsets: dict[int, int] = field(default_factory=dict)
    _read_until: dict[int, float] = field(default_factory=dict)  # The time of each partition's last record.
    _committed: dict[int, int] = field(default_factory=dict)  # Never lowered: that shows a successor what was lost.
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
            with suppress(UnavailableError):  # Only saves the next owner some reading.
                self._checkpoint()

    def _step(self) -> None:
        """Emit and wait for acknowledgement, then save, then announce and commit. Redis says where to resume."""
        messages = self.source.poll(_POLL_SECONDS)
        if messages is None or not self.store.in_step or (messages and self._topic_was_replaced()):
            self._rewind()
        elif messages:
            self._process(messages)
        if self.store.in_step and time.monotonic() >= self._checkpoint_due:
            self.store.in_step = not self._topic_was_replaced()
            if self.store.in_step:
                caught_up = self._checkpoint()
                self.housekeeping.do_if_due(caught_up and self.store.in_step)
        self.health.ready = self.source.consumer.joined
        if self.health.ready:
            self.health.progress()

    def _process(self, messages: Messages) -> None:
        whole = self.source.decode(messages)
        groups = self.store.keys.groups_of(whole.ad_ids.to_list())
        for batch in whole.split(groups, 5 * self.pipeline.estimator.ads_at_once // 4):
            update = self.pipeline.process(batch)
            self.metrics.record(batch, update, self.store.traffic)
            if announcing := {self.store.groups[ad] for ad, _ in update.advance.announcements}:
                self.housekeeping.announce(list(announcing), [self.store.outbox_partition])
            self.health.progress()
        self._next_offsets |= whole.next_offsets
        self._read_until |= whole.last_times

    def _checkpoint(self) -> bool:
        """Returns whether every partition has been read to its end, or nearly to the present."""
        progress = self.source.consumer.progress()
        if self.source.drained:
            self._next_offsets |= {partition: place.next_offset for partition, place in progress.items()}
        self.store.checkpoint(self._next_offsets)
        if self.store.in_step and self._next_offsets:
            self.source.consumer.commit(
                {p: max(offset, self._committed[p]) for p, offset in self._next_offsets.items()}
            )
        lag = {partition: max(place.end - self._next_offsets[partition], 0) for partition, place in progress.items()}
        self.metrics.record_lag(lag)
        self._checkpoint_due = time.monotonic() + _CHECKPOINT_SECONDS
        recent = time.time() - min(_CAUGHT_UP_SECONDS, self.housekeeping.sweeper.silence / 10)
        return all(lag.get(p) == 0 or self._read_until.get(p, 0) > recent for p in self._next_offsets)

    def _topic_was_replaced(self) -> bool:
        """Asked for every batch, since a new topic's records may follow on at the old one's offsets."""
        return self.broker.describe(self.source.topic).topic_id != self.store.topic_id

    def _rewind(self) -> None:
        """Go to the earliest event that some group of ads lacks."""
        consumer, topic, self.store.in_step = self.source.consumer, self.source.topic, False
        description, partitions = self.broker.describe(topic), consumer.partitions() if consumer.joined else []
        self.housekeeping.assign(partitions, description.partitions)
        self.metrics.record_lag({})
        if consumer.joined:
            offsets, bounds = self.store.resume(description.topic_id, partitions), self.broker.bounds(partitions)
            self._next_offsets = {p: resume_offset(f"{topic} partition {p}", offsets[p], bounds[p]) for p in partitions}
            self._committed = {p: min(bounds[p].committed or 0, bounds[p].end) for p in partitions}
            self._read_until = {}
            if self.store.went_back or any(self._next_offsets[p] < self._committed[p] for p in partitions):
                log.warning("Redis has lost writes. Reading their events again")
                self.store.recall.read(self.broker.read_all(self.housekeeping.settings.topic("alerts")))
                self.store.went_back = False
            self.source.seek(self._next_offsets)
            self.metrics.rewinds.inc()
            log.info("Reading", extra={"topic": topic, "offsets": self._next_offsets})
