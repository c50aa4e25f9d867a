"""What a worker does between batches. Each Redis group is looked after by the owner of one partition."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ctronline.surface import ALL
from ctrstream.alerts.outbox import Outbox
from ctrstream.brokers.base import Broker, EventTopics
from ctrstream.brokers.topics import restore_outputs
from ctrstream.grouping.keeper import GroupKeeper
from ctrstream.settings import Settings
from ctrstream.stores.claims import Claim
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.layout import require_no_eviction
from ctrstream.stores.progress import ReadingProgress
from ctrstream.stores.roster import Roster
from ctrstream.stores.view import RedisView
from ctrstream.worker.delays import Delays
from ctrstream.worker.metrics import Metrics
from ctrstream.worker.sweeping import Sweeper

_ROUND_SECONDS = 5.0


class GroupKeeping(NamedTuple):
    keeper: GroupKeeper
    progress: ReadingProgress
    outbox: Outbox
    sweeper: Sweeper


@dataclass
class Housekeeping:
    settings: Settings
    redis: Connection
    keys: Keys
    claim: Claim
    roster: Roster
    broker: Broker
    outbox: Outbox
    sweeper: Sweeper
    metrics: Metrics
    groups: GroupKeeping
    delays: Delays
    _partitions: Sequence[int] = ()
    _everyones: Sequence[int] = ()
    _groups: list[int] = field(default_factory=list)
    _due: float = 0.0

    @property
    def is_leader(self) -> bool:
        """Whether this worker speaks for the whole fleet: to Alertmanager, and in the fleet's gauges."""
        return 0 in self._partitions

    def assign(self, partitions: Sequence[int], topics: EventTopics) -> None:
        self._groups = [group for group in range(self.keys.groups) if group % topics[0].partitions in partitions]
        self._partitions, self._everyones, self._due = partitions, topics.partitions, 0.0
        self.groups.keeper.forget()
        self.groups.progress.forget()
        self.check_servers()

    def check_servers(self) -> None:
        """Redis may have been emptied or changed, and a topic deleted."""
        require_no_eviction(self.redis)
        self.claim.check(self.redis, self.keys)
        if is_current := self.roster.renew():
            self.claim.record(self.redis, self.keys)
        self.metrics.outdated.set(not is_current)
        restore_outputs(self.broker, self.settings)

    def announce(self, groups: Sequence[int], partitions: Sequence[int], first: Callable[[], None]) -> None:
        self._count(self.outbox.send(groups, partitions, first))

    def _count(self, statuses: list[str]) -> None:
        for status in statuses:
            self.metrics.announcements.labels(status).inc()

    def do_if_due(self, caught_up: bool, before_announcing: Callable[[], None] | None) -> None:
        """While events are waiting, an ad's silence may be only ours. Announcing needs `before_announcing`."""
        if self.is_leader and before_announcing:
            self.groups.keeper.update(
                time.time(), self.groups.progress.read_until(self._everyones), self.delays.fleet.for_groups()
            )
            self._count(self.groups.outbox.send([0], [0], before_announcing))
        if time.monotonic() < self._due:
            return
        self.check_servers()
        if before_announcing and self._partitions:
            self.delays.look_around(min(self._partitions), self.is_leader)
        self.metrics.record_delay(self.delays.fleet.status() if self.is_leader else None)
        swept = self.sweeper.sweep(self._groups, min(self._partitions)) if caught_up and self._groups else 0
        if caught_up and self.is_leader:
            self.groups.sweeper.sweep([0], 0)
        if before_announcing:  # Also whatever a worker that died had left.
            self.announce(range(self.keys.groups), self._partitions, before_announcing)
        ads, groups = (
            RedisView(self.redis, keys) if self.is_leader else None for keys in (self.keys, self.keys.for_groups)
        )
        self.metrics.record_fleet(ads, self.settings.watch_ads)
        self.metrics.record_groups(groups, [ALL, *self.settings.watch_groups], self.groups.keeper.left_out)
        self._due = time.monotonic() + (0 if swept else min(_ROUND_SECONDS, self.sweeper.silence / 2))
