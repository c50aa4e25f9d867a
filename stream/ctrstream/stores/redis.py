"""Ads' states in Redis, each saved atomically with its feed and its incidents."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from ctronline.errors import StateError
from ctronline.surface import TOO_NEW, IdPages, Outcome, StateCodec, States, reject
from ctrstream.errors import UnavailableError
from ctrstream.logs import log
from ctrstream.pipeline import AnyBatch
from ctrstream.stores.connection import Command, Connection
from ctrstream.stores.incidents import IncidentWrites
from ctrstream.stores.keys import Keys
from ctrstream.stores.view import TOKEN_BYTES, stored_state
from ctrstream.stores.writes import Write, apply
from ctrstream.wire.update import Update


@dataclass
class Traffic:
    """Of the last batch."""

    read: int = 0
    written: int = 0
    states: int = 0  # That changed.
    state_bytes: int = 0  # Their whole size, written or not.


class RedisStore(Generic[AnyBatch]):
    """A save is refused for any group in which someone else has written one of the ads since they were loaded."""

    def __init__(self, connection: Connection, keys: Keys, codec: StateCodec) -> None:
        self.redis, self.keys, self._codec = connection, keys, codec
        self.outbox_partition = 0  # Its owner sends the announcements that are saved here.
        self.traffic = Traffic()
        self.refused: set[int] = set()  # Groups, in the last batch. What follows also describes that batch.
        self.groups: list[int] = []
        self.faults: dict[int, str] = {}
        self._ad_ids: list[str] = []
        self._window_keys: list[bytes] = []
        self._cloud_keys: list[bytes] = []
        self._tokens: list[bytes] = []

    def load(self, batch: AnyBatch) -> States:
        self._ad_ids = batch.ad_ids.to_list()
        ads, self.groups = len(self._ad_ids), self.keys.groups_of(self._ad_ids)
        self._window_keys, self._cloud_keys = (self.keys.of_ads(kind, self._ad_ids) for kind in ("window", "cloud"))
        values = self.redis.get_many([*self._window_keys, *self._cloud_keys, *self._guard_keys(batch)])
        self._tokens = [window[:TOKEN_BYTES] if window else b"" for window in values[:ads]]
        self.traffic, self.refused = Traffic(read=sum(map(len, filter(None, values)))), set()
        self._check_guards(batch, values[2 * ads :])

        stored = list(map(stored_state, values[:ads], values[ads : 2 * ads]))
        states, self.faults = self._codec.decode_sound(self._ad_ids, stored)
        for ad, fault in self.faults.items():
            if fault == TOO_NEW:
                raise StateError(f"The state of ad {self._ad_ids[ad]!r} {fault}")
            log.error(
                f"An ad's state {fault}", extra={"ad_id": self._ad_ids[ad], "remedy": Outcome.BAD_STATE.explanation}
            )
        if self.faults:
            reject(batch.events, np.isin(batch.events["ad"], list(self.faults)), Outcome.BAD_STATE)
        states.id_pages = IdPages(self._read_pages)
        return states

    def _read_pages(self, wanted: Mapping[int, list[int]]) -> list[bytes | None]:
        """They belong to the windows that were loaded only if those have not changed since."""
        keys = self.keys.of_ads("ids", [self._ad_ids[ad] for ad in wanted])
        reads: list[Command] = [("HMGET", key, *pages) for key, pages in zip(keys, wanted.values(), strict=True)]
        replies = self.redis.send([*reads, *(("GETRANGE", self._window_keys[ad], 0, TOKEN_BYTES - 1) for ad in wanted)])
        if replies[len(reads) :] != [self._tokens[ad] for ad in wanted]:
            raise UnavailableError("An ad's state changed while it was being read.")
        joined = [None if None in pages else b"".join(pages) for pages in replies[: len(reads)]]
        self.traffic.read += sum(map(len, filter(None, joined)))
        return joined

    def save(self, batch: AnyBatch, update: Update) -> None:
        writes = {group: self._begin_write(batch, group) for group in set(self.groups) - self.refused}
        self._write_states(writes, update)
        self._write_activity(writes, batch, update)
        if not batch.silent:
            self._write_feed(writes, update)
        self._write_incidents(writes, update)
        self._refuse(batch, apply(self.redis, writes))
        self.traffic.written = sum(sum(map(len, write.values.values())) for write in writes.values())

    def _guard_keys(self, batch: AnyBatch) -> Sequence[bytes]:
        """Further keys to read at the same instant as the states."""
        return ()

    def _check_guards(self, batch: AnyBatch, values: Sequence[bytes | None]) -> None:
        pass

    def _begin_write(self, batch: AnyBatch, group: int) -> Write:
        return Write()

    def _refuse(self, batch: AnyBatch, groups: set[int]) -> None:
        if groups:
            self.refused |= groups
            batch.events["outcome"][np.isin(self.groups, list(groups))[batch.events["ad"]]] = Outcome.SKIPPED

    def _write_states(self, writes: dict[int, Write], update: Update) -> None:
        token, new_clouds = os.urandom(TOKEN_BYTES), update.states.windows["cloud_changed"].tolist()
        for ad, (window, cloud) in update.stored.items():
            write, key = writes[self.groups[ad]], self._window_keys[ad]
            write.checks[key], write.values[key] = self._tokens[ad], token + window
            if new_clouds[ad]:
                write.values[self._cloud_keys[ad]] = cloud
        states = update.states
        for ad, pages in states.id_pages.written(states.windows, states.seen, update.stored) if states.id_pages else ():
            writes[self.groups[ad]].add("HSET", *self.keys.of_ads("ids", [self._ad_ids[ad]]), *pages)
        self.traffic.states = len(update.stored)
        self.traffic.state_bytes = sum(
            TOKEN_BYTES + len(window) + len(cloud) for window, cloud in update.stored.values()
        )

    def _write_activity(self, writes: dict[int, Write], batch: AnyBatch, update: Update) -> None:
        """An ad's score is when it last changed plus its usual pause, or once silent, minus when that was noticed."""
        scores = np.full(len(self._ad_ids), -time.time()) if batch.silent else time.time() + update.pause_seconds
        members = {group: write.commands["ZADD", self.keys.of_group(group, "ads")] for group, write in writes.items()}
        for ad in range(len(self._ad_ids)) if batch.silent else update.stored:
            if batch.silent and self.groups[ad] in writes:
                writes[self.groups[ad]].checks[self._window_keys[ad]] = self._tokens[ad]
            members.get(self.groups[ad], []).extend((f"{scores[ad]:.3f}", self._ad_ids[ad].encode()))
        for group, write in writes.items():
            if not members[group]:
                del write.commands["ZADD", self.keys.of_group(group, "ads")]

    def _write_feed(self, writes: dict[int, Write], update: Update) -> None:
        ad_ids = [self._ad_ids[ad] for ad in update.feed]
        keys = zip(self.keys.of_ads("row", ad_ids), self.keys.of_ads("outlook", ad_ids), strict=True)
        for (ad, feed), (row_key, outlook_key) in zip(update.feed.items(), keys, strict=True):
            values = writes[self.groups[ad]].values
            values[row_key], values[outlook_key] = feed

    def _write_incidents(self, writes: dict[int, Write], update: Update) -> None:
        def writing(ad: int) -> IncidentWrites:
            return IncidentWrites(writes[self.groups[ad]], self.keys, self.groups[ad])

        for ad, incidents in update.open_incidents.items():
            for subject, incident in incidents.items():
                writing(ad).set_open(subject, incident)
        for ad, report in update.announcements:
            writing(ad).announce(report, self.outbox_partition)
            if report.status != "open":
                writing(ad).list_ended([report])
