"""Ads' states in Redis, each saved atomically with its feed and its incidents."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from ctronline.errors import StateError
from ctronline.surface import (
    NO_BUCKET,
    TOO_NEW,
    Heads,
    IdPages,
    Outcome,
    Records,
    Regrouped,
    StateCodec,
    States,
    reject,
)
from ctrstream.errors import UnavailableError
from ctrstream.logs import log
from ctrstream.pipeline import AnyBatch
from ctrstream.stores.connection import Command, Connection
from ctrstream.stores.incidents import IncidentWrites
from ctrstream.stores.keys import AdKey, Keys
from ctrstream.stores.priors import GroupPriors
from ctrstream.stores.sums import write_memberships, write_sums
from ctrstream.stores.view import TOKEN_BYTES, RedisView
from ctrstream.stores.writes import Argument, Write, apply
from ctrstream.wire.update import Update

Values = list[bytes | None]

_CHANGED = "An ad's state changed while it was being read."


@dataclass
class Traffic:
    """Of the last batch."""

    read: int = 0
    written: int = 0
    heads_found: int = 0  # Of the ads that had a state.
    heads_missed: int = 0
    states: int = 0  # That changed.
    state_bytes: int = 0  # Their whole size, written or not.


class RedisStore(Generic[AnyBatch]):
    """A save is refused for any group in which someone else has written one of the ads since they were loaded."""

    def __init__(self, connection: Connection, keys: Keys, codec: StateCodec, heads: Heads | None = None) -> None:
        self.redis, self.keys, self._codec, self.heads = connection, keys, codec, heads
        self.outbox_partition = 0  # Its owner sends the announcements that are saved here.
        self.traffic, self.priors = Traffic(), GroupPriors(RedisView(connection, keys.for_groups))
        self.refused: set[int] = set()  # Groups, in the last batch. What follows also describes that batch.
        self.groups: list[int] = []
        self.faults: dict[int, str] = {}
        self._ad_ids: list[str] = []
        self._window_keys: list[bytes] = []
        self._tokens: list[bytes] = []

    def load(self, batch: AnyBatch) -> States:
        """Windows are always read, so that no row is made from a head that someone else has outdated."""
        self._ad_ids = batch.ad_ids.to_list()
        self.groups, self._window_keys = self.keys.groups_of(self._ad_ids), self.keys.of_ads("window", self._ad_ids)
        self.traffic, self.refused = Traffic(), set()
        if self.heads is None:
            states = self._read_states(batch, *self._read(batch, range(len(self._ad_ids))))
        else:
            numbers = self.heads.find(self._ad_ids)
            found = self._read(batch, np.flatnonzero(~self.heads.usable(numbers)).tolist())
            while self.heads.discard_stale(numbers, _as_numbers(self._tokens)):
                found = self._read(batch, np.flatnonzero(~self.heads.usable(numbers)).tolist())
            states = self._read_states(batch, *found)
            self.heads.lend(self._ad_ids, numbers, states)
            states.windows["head_before"][list(self.faults)] = NO_BUCKET
            states.read_clouds = self._read_clouds
        self.traffic.heads_found = int(np.count_nonzero(states.windows["cloud_missing"]))
        self.traffic.heads_missed = int(np.count_nonzero(states.windows["size"])) - self.traffic.heads_found
        return states

    def _read(self, batch: AnyBatch, with_clouds: Sequence[int]) -> tuple[Values, dict[int, bytes], Values]:
        """All windows, these ads' clouds, and the guards, at one instant."""
        keys = [*self._window_keys, *self._keys_of("cloud", with_clouds)]
        values, ads = self._get([*keys, *self._guard_keys(batch)]), len(self._ad_ids)
        self._tokens = [window[:TOKEN_BYTES] if window else b"" for window in values[:ads]]
        windows = [window[TOKEN_BYTES:] if window else None for window in values[:ads]]
        clouds = dict[int, bytes]()
        for ad, cloud in zip(with_clouds, values[ads:], strict=False):
            if cloud or windows[ad] is not None:
                windows[ad], clouds[ad] = windows[ad] or b"", cloud or b""
        return windows, clouds, values[len(keys) :]

    def _read_clouds(self, states: States, ads: list[int]) -> None:
        """For walks that cannot start from a head. After a failure the heads are gone, so the next try reads all."""
        clouds = self._get(self._keys_of("cloud", ads))
        if self._codec.read_clouds(states, {ad: cloud or b"" for ad, cloud in zip(ads, clouds, strict=True)}):
            raise UnavailableError(_CHANGED)

    def _get(self, keys: Sequence[bytes]) -> Values:
        values = self.redis.get_many(keys)
        self.traffic.read += sum(map(len, filter(None, values)))
        return values

    def _keys_of(self, kind: AdKey, ads: Iterable[int]) -> list[bytes]:
        return self.keys.of_ads(kind, list(map(self._ad_ids.__getitem__, ads)))

    def _read_states(self, batch: AnyBatch, windows: Values, clouds: dict[int, bytes], guards: Values) -> States:
        self._check_guards(batch, guards)
        states, self.faults = self._codec.decode_sound(self._ad_ids, windows, clouds)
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
        keys = self._keys_of("ids", wanted)
        reads: list[Command] = [("HMGET", key, *pages) for key, pages in zip(keys, wanted.values(), strict=True)]
        replies = self.redis.send([*reads, *(("GETRANGE", self._window_keys[ad], 0, TOKEN_BYTES - 1) for ad in wanted)])
        if replies[len(reads) :] != [self._tokens[ad] for ad in wanted]:
            raise UnavailableError(_CHANGED)
        joined = [None if None in pages else b"".join(pages) for pages in replies[: len(reads)]]
        self.traffic.read += sum(map(len, filter(None, joined)))
        return joined

    def save(self, batch: AnyBatch, update: Update) -> None:
        writes = {group: self._begin_write(batch, group) for group in set(self.groups) - self.refused}
        token = os.urandom(TOKEN_BYTES)
        self._write_states(writes, update, token)
        self._write_activity(writes, batch, update)
        if not batch.silent:
            self._write_feed(writes, update)
        self._write_incidents(writes, update)
        if regrouped := update.advance.regrouped:
            sums, ads = self._sums_of(regrouped, update.states)
            write_sums(writes, self.keys, sums, np.array(self.groups, np.int64)[ads])
            update.states.windows["reweighed"] &= ~np.isin(self.groups, list(self.refused))
            write_memberships(writes, self.keys, self.groups, update.states, regrouped.left)
        self._refuse(batch, apply(self.redis, writes))
        if self.heads is not None:  # Where the save was refused, no state has the new token.
            tokens = _as_numbers(self._tokens)
            tokens[update.changed] = _as_numbers([token])
            self.heads.take_back(update.states, tokens)
        self.traffic.written = sum(sum(map(len, write.values.values())) for write in writes.values())

    def _sums_of(self, regrouped: Regrouped, states: States) -> tuple[Records, Records]:
        return regrouped.sums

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

    def _write_states(self, writes: dict[int, Write], update: Update, token: bytes) -> None:
        states, changed = update.states, update.changed
        absorbing = np.compress(states.windows["cloud_changed"][changed], changed).tolist()
        self._set(writes, absorbing, "cloud", self._codec.encode_clouds(states, absorbing))
        windows = self._codec.encode_windows(states, changed)
        for ad, window in zip(changed, windows, strict=True):
            write, key = writes[self.groups[ad]], self._window_keys[ad]
            write.checks[key], write.values[key] = self._tokens[ad], token + window
        for ad, pages in states.id_pages.written(states.windows, states.seen, set(changed)) if states.id_pages else ():
            writes[self.groups[ad]].add("HSET", *self._keys_of("ids", [ad]), *pages)
        clouds = self._codec.cloud_bytes * int(np.count_nonzero(states.windows["absorbed_events"][changed]))
        self.traffic.states, self.traffic.state_bytes = (
            len(changed),
            TOKEN_BYTES * len(changed) + sum(map(len, windows)) + clouds,
        )

    def _set(self, writes: dict[int, Write], ads: list[int], kind: AdKey, values: list[bytes]) -> None:
        for ad, key, value in zip(ads, self._keys_of(kind, ads), values, strict=True):
            writes[self.groups[ad]].values[key] = value

    def _write_activity(self, writes: dict[int, Write], batch: AnyBatch, update: Update) -> None:
        """An ad's score is when it last changed plus its usual pause, or once silent, minus when that was noticed."""
        now, members = time.time(), defaultdict[int, list[Argument]](list)
        if batch.silent:
            ads, scores = (
                [ad for ad, group in enumerate(self.groups) if group in writes],
                [f"{-now:.3f}"] * len(self.groups),
            )
            for ad in ads:
                writes[self.groups[ad]].checks[self._window_keys[ad]] = self._tokens[ad]
        else:
            ads, scores = update.changed, update.by_usual_pause(lambda seconds: f"{now + seconds:.3f}")
        for ad in ads:
            members[self.groups[ad]] += scores[ad], self._ad_ids[ad]
        for group, scored in members.items():
            writes[group].add("ZADD", self.keys.of_group(group, "ads"), *scored)

    def _write_feed(self, writes: dict[int, Write], update: Update) -> None:
        self.priors.see(update.advance)
        for kind, (ads, values) in update.feed(None if update.estimator.of_groups else self.priors).items():
            self._set(writes, ads, kind, values)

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


def _as_numbers(tokens: list[bytes]) -> NDArray[np.uint64]:
    return np.array(tokens, f"S{TOKEN_BYTES}").view(np.uint64)
