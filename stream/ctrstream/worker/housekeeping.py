"""What a worker does between batches. Each group of ads is looked after by the owner of one partition."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ctrstream.alerts.outbox import Outbox
from ctrstream.brokers.base import Broker
from ctrstream.brokers.topics import restore_outputs
from ctrstream.settings import Settings
from ctrstream.stores.claims import Claim
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.layout import require_no_eviction
from ctrstream.stores.roster import Roster
from ctrstream.stores.view import RedisView
from ctrstream.worker.metrics import Metrics
from ctrstream.worker.sweeping import Sweeper

_ROUND_SECONDS = 5.0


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
    _partitions: Sequence[int] = ()
    _groups: list[int] = field(default_factory=list)
    _due: float = 0.0

    @property
    def is_leader(self) -> bool:
        """Whether this worker speaks for the whole fleet: to Alertmanager, and in the fleet's gauges."""
        return 0 in self._partitions

    def assign(self, partitions: Sequence[int], partition_count: int) -> None:
        self._groups = [group for group in range(self.keys.groups) if group % partition_count in partitions]
        self._partitions, self._due = partitions, 0.0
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
        for status in self.outbox.send(groups, partitions, first):
            self.metrics.announcements.labels(status).inc()

    def do_if_due(self, caught_up: bool, before_announcing: Callable[[], None] | None) -> None:
        """While events are waiting, an ad's silence may be only ours. Announcing needs `before_announcing`."""
        if time.monotonic() < self._due:
            return
        self.check_servers()
        swept = self.sweeper.sweep(self._groups, min(self._partitions)) if caught_up and self._groups else 0
        if before_announcing:  # Also whatever a worker that died had left.
            self.announce(range(self.keys.groups), self._partitions, before_announcing)
        self.metrics.record_fleet(RedisView(self.redis, self.keys) if self.is_leader else None, self.settings.watch_ads)
        self._due = time.monotonic() + (0 if swept else min(_ROUND_SECONDS, self.sweeper.silence / 2))
