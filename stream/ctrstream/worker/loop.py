"""The worker's loop."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from ctrstream.brokers.base import Broker, Message, describe_events, locate
from ctrstream.errors import UnavailableError
from ctrstream.logs import log
from ctrstream.pipeline import Pipeline
from ctrstream.sources.kafka import TopicSource
from ctrstream.sources.topic_batches import TopicBatch
from ctrstream.stores.positioned import PositionedStore
from ctrstream.stores.positions import NOWHERE, resume_offset
from ctrstream.worker.health import Health
from ctrstream.worker.housekeeping import Housekeeping
from ctrstream.worker.metrics import Metrics

_POLL_SECONDS = 0.25
_CHECKPOINT_SECONDS = 1.0
_RETRY_SECONDS = 1.0
_CAUGHT_UP_SECONDS = 600
_UNSAVED_REJECTIONS = 5000  # In each partition: those that a batch may have sent without being saved.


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
                self.store.in_step = False
                self.health.waiting()
                stop.wait(_RETRY_SECONDS)
        if self.store.in_step:
            with suppress(UnavailableError):  # Only saves the next owner some reading.
                self._checkpoint()

    def _step(self) -> None:
        """Emit and wait for acknowledgement, then save, then commit and announce. Redis says where to resume."""
        messages, gathering = self.source.poll(_POLL_SECONDS), self.source.gathering
        if messages is not None and self.store.in_step:
            self.source.take_in(messages)
        is_due = bool(gathering) and not gathering.seconds_left
        if messages is None or not self.store.in_step or (is_due and self._topic_was_replaced()):
            self._rewind()
        elif is_due:
            self._process(gathering.take())
        if self.store.in_step and time.monotonic() >= self._checkpoint_due:
            self.store.in_step = not self._topic_was_replaced()
            if self.store.in_step:
                caught_up = self._checkpoint()
                may_announce = self.store.in_step and not self.store.is_ahead_of(self._next_offsets)
                self.housekeeping.do_if_due(
                    caught_up and self.store.in_step, self._commit_for_good if may_announce else None
                )
        self.health.joined = self.source.consumer.joined
        if self.health.joined:
            self.health.progress()

    def _process(self, whole: TopicBatch) -> None:
        groups, announcing = self.store.keys.groups_of(whole.ad_ids.to_list()), set[int]()
        self.housekeeping.delays.learn(whole)
        for batch in whole.split(groups, 5 * self.pipeline.estimator.ads_at_once // 4):
            self.housekeeping.delays.prepare(batch)
            update = self.pipeline.process(batch)
            self.metrics.record(batch, update, self.store.traffic)
            announcing |= {self.store.groups[ad] for ad, _ in update.advance.announcements}
            self.health.progress()
        self._next_offsets |= whole.next_offsets
        self._read_until |= whole.last_times
        self.housekeeping.groups.progress.has_new_data = True
        self.health.failing = False
        if announcing and self.store.in_step:
            self.store.checkpoint(self._next_offsets)
            if self.store.in_step and not self.store.is_ahead_of(self._next_offsets):
                self.housekeeping.announce(list(announcing), [self.store.outbox_partition], self._commit_for_good)

    def _commit_for_good(self) -> None:
        """Before an announcement. If Redis then loses it, the next worker sees as much, and asks the alerts topic."""
        self._commit(wait=True)

    def _commit(self, wait: bool = False) -> None:
        if self._next_offsets:
            self.source.consumer.commit(
                {p: max(offset, self._committed[p]) for p, offset in self._next_offsets.items()}, wait
            )

    def _checkpoint(self) -> bool:
        """Returns whether every partition has been read to its end, or nearly to the present."""
        progress = self.source.consumer.progress()
        if self.source.drained:
            self._next_offsets |= {partition: place.next_offset for partition, place in progress.items()}
        self.store.checkpoint(self._next_offsets)
        if self.store.in_step:
            self._commit()
            self.housekeeping.groups.progress.record(
                self._next_offsets, {p: place.end for p, place in progress.items()}
            )
        lag = {partition: max(place.end - self._next_offsets[partition], 0) for partition, place in progress.items()}
        self.metrics.record_lag(lag, self.source.topics)
        if len(lag) == len(self._next_offsets) and not any(lag.values()):
            self.health.failing = False
        self._checkpoint_due = time.monotonic() + _CHECKPOINT_SECONDS
        recent = time.time() - min(_CAUGHT_UP_SECONDS, self.housekeeping.sweeper.silence / 10)
        return all(lag.get(p) == 0 or self._read_until.get(p, 0) > recent for p in self._next_offsets)

    def _topic_was_replaced(self) -> bool:
        """Asked for every batch, since a new topic's records may follow on at the old one's offsets."""
        return describe_events(self.broker, self.source.topics).ids != self.store.topics.ids

    def _rewind(self) -> None:
        """Go to the earliest event that some group of ads lacks."""
        consumer, names, self.store.in_step = self.source.consumer, self.source.topics, False
        self.source.gathering.clear()
        topics, partitions = describe_events(self.broker, names), consumer.partitions() if consumer.joined else []
        self.housekeeping.assign(partitions, topics)
        self.housekeeping.delays.assign(topics, partitions)
        self.metrics.record_lag({})
        if consumer.joined:
            offsets, bounds = self.store.resume(topics, partitions), self.broker.bounds(partitions)
            self._next_offsets = {
                p: resume_offset("{} partition {}".format(*locate(names, p)), offsets[p], bounds[p]) for p in partitions
            }
            self._committed = {p: min(bounds[p].committed or 0, bounds[p].end) for p in partitions}
            self._read_until = {}
            lost = self.store.went_back or any(self._next_offsets[p] < self._committed[p] for p in partitions)
            if lost:
                log.warning("Redis has lost writes. Reading their events again")
                self.store.recall.read(self._read_all("alerts"))
                if self.housekeeping.is_leader:
                    self.housekeeping.groups.keeper.store.recall.read(self._read_all("alerts"))
            if unread := [p for p in partitions if self._next_offsets[p] < bounds[p].end]:
                last = None if lost or any(NOWHERE in offsets[p] for p in unread) else _UNSAVED_REJECTIONS
                self.source.earlier_rejections.add(self._read_all("rejected", last), self._next_offsets)
            self.store.went_back = False
            self.source.seek(self._next_offsets, {p: bounds[p].end for p in partitions}, topics.partitions)
            self.metrics.rewinds.inc()
            log.info("Reading", extra={"topic": ",".join(names), "offsets": self._next_offsets})

    def _read_all(self, kind: Literal["alerts", "rejected"], last: int | None = None) -> Iterator[Message]:
        for message in self.broker.read_all(self.housekeeping.settings.topic(kind), last):
            self.health.progress()
            yield message
