"""States in Redis, saved together with the place in Kafka that they have reached.

Each group of ads has a position in each partition: it includes every earlier event there, and no later one. A worker
remembers the positions it last saw, and loads and saves only while Redis still agrees. So a replay is skipped, a worker
that was frozen is refused, and a shard that lost its last writes is noticed. `in_step` then turns false, and the worker
must `resume` and read again from the lowest position.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from importlib.resources import files

import numpy as np

from ctronline.events import Outcome
from ctronline.state import StateCodec, States, StoredState
from ctrstream.errors import PositionError
from ctrstream.sources.kafka import TopicBatch
from ctrstream.stores.connection import Command, Connection
from ctrstream.stores.keys import Keys

# Sent whole each time: a cluster's pipelines do not reload a script that was flushed.
_SAVE = files(__package__).joinpath("save.lua").read_bytes()
# A window starts with a random token, for ads that two workers write. A counter would repeat after a rollback.
TOKEN_BYTES = 8
NOWHERE = -1


@dataclass
class Traffic:
    """Of the last batch."""

    read: int = 0
    written: int = 0
    states: int = 0  # That changed.
    state_bytes: int = 0  # Their whole size, written or not.


@dataclass
class _Write:
    """One group's call of the script."""

    checks: dict[bytes, bytes] = field(default_factory=dict)
    values: dict[bytes, bytes] = field(default_factory=dict)

    def command(self) -> Command:
        keys = (*self.checks, *self.values)
        return ("EVAL", _SAVE, len(keys), *keys, len(self.checks), *self.checks.values(), *self.values.values())


class RedisStore:
    def __init__(self, connection: Connection, keys: Keys, codec: StateCodec) -> None:
        self._redis, self._keys, self._codec = connection, keys, codec
        self.in_step = False
        self.traffic = Traffic()
        self._topic_id = ""
        self._positions: dict[int, list[int]] = {}  # By partition, then group.
        self._ad_ids: list[bytes] = []  # These describe the batch between `load` and `save`.
        self._groups: list[int] = []
        self._tokens: list[bytes] = []
        self._agreed: set[int] = set()

    def resume(self, topic_id: str, partitions: Collection[int]) -> dict[int, list[int]]:
        """Read the groups' positions in each partition. A group that has none is at `NOWHERE`."""
        self._topic_id, groups = topic_id, range(self._keys.groups)
        replies = self._redis.send(("MGET", *self._position_keys(g, partitions)) for g in groups) if partitions else []
        self._positions = {
            partition: [self._parse_position(reply[place]) for reply in replies]
            for place, partition in enumerate(partitions)
        }
        self.in_step = True
        return self._positions

    def load(self, batch: TopicBatch) -> States:
        ad_ids = batch.ad_ids.to_list()
        self._ad_ids = [ad_id.encode() for ad_id in ad_ids]
        self._groups = list(map(self._keys.group_of, self._ad_ids))
        members: dict[int, list[int]] = defaultdict(list)
        for ad, group in enumerate(self._groups):
            members[group].append(ad)

        # Positions are read with the states: rows made from a state that lost events must never go out.
        replies = self._redis.send(self._read_command(group, ads, batch.next_offsets) for group, ads in members.items())
        stored: list[StoredState | None] = [None] * len(ad_ids)
        self._tokens, self._agreed, self.traffic = [b""] * len(ad_ids), set(), Traffic()
        for (group, ads), reply in zip(members.items(), replies, strict=True):
            expected = [self._position_text(self._positions[p][group]) or None for p in batch.next_offsets]
            if reply[2 * len(ads) :] != expected:
                continue
            self._agreed.add(group)
            for ad, window, cloud in zip(ads, reply, reply[len(ads) :], strict=False):
                if window or cloud:
                    window = window or b""
                    self._tokens[ad], stored[ad] = window[:TOKEN_BYTES], StoredState(window[TOKEN_BYTES:], cloud or b"")
                    self.traffic.read += len(window) + len(cloud or b"")

        groups = np.array(self._groups, np.intp)[batch.events["ad"]]
        for partition in batch.next_offsets:
            seen = (batch.partitions == partition) & (batch.offsets < np.array(self._positions[partition])[groups])
            batch.events["outcome"][seen] = Outcome.SKIPPED
        self._give_up_on(batch, members.keys() - self._agreed)
        return self._codec.decode(ad_ids, stored)

    def save(self, batch: TopicBatch, states: States) -> None:
        writes = {group: self._move_positions(group, batch.next_offsets) for group in self._agreed}
        starts = {group: (self._keys.start(group, "window"), self._keys.start(group, "cloud")) for group in writes}
        changed, token = np.flatnonzero(states.windows["changed"]).tolist(), os.urandom(TOKEN_BYTES)
        new_clouds = states.windows["cloud_changed"][changed].tolist()
        for ad, state, new_cloud in zip(changed, self._codec.encode(states, changed), new_clouds, strict=True):
            write, (window_start, cloud_start) = writes[self._groups[ad]], starts[self._groups[ad]]
            window_key = window_start + self._ad_ids[ad]
            write.checks[window_key], write.values[window_key] = self._tokens[ad], token + state.window
            if new_cloud:
                write.values[cloud_start + self._ad_ids[ad]] = state.cloud
            self.traffic.states += 1
            self.traffic.state_bytes += TOKEN_BYTES + len(state.window) + len(state.cloud)
        self._give_up_on(batch, self._write(writes, batch.next_offsets))

    def checkpoint(self, next_offsets: Mapping[int, int]) -> None:
        """Bring the groups that had no events up to these offsets, and check that none has fallen behind."""
        writes = {group: self._move_positions(group, next_offsets) for group in range(self._keys.groups)}
        if next_offsets and self._write(writes, next_offsets):
            self.in_step = False

    def _write(self, writes: Mapping[int, _Write], next_offsets: Mapping[int, int]) -> set[int]:
        """Returns the groups that were refused."""
        refused = set()
        for (group, write), done in zip(
            writes.items(), self._redis.send(w.command() for w in writes.values()), strict=True
        ):
            if not done:
                refused.add(group)
                continue
            self.traffic.written += sum(map(len, write.values.values()))
            for partition, offset in next_offsets.items():
                self._positions[partition][group] = max(self._positions[partition][group], offset)
        return refused

    def _give_up_on(self, batch: TopicBatch, groups: set[int]) -> None:
        if groups:
            self.in_step = False
            batch.events["outcome"][np.isin(self._groups, list(groups))[batch.events["ad"]]] = Outcome.SKIPPED

    def _read_command(self, group: int, ads: list[int], partitions: Iterable[int]) -> Command:
        starts = self._keys.start(group, "window"), self._keys.start(group, "cloud")
        keys = [start + self._ad_ids[ad] for start in starts for ad in ads]
        return ("MGET", *keys, *self._position_keys(group, partitions))

    def _move_positions(self, group: int, next_offsets: Mapping[int, int]) -> _Write:
        write = _Write()
        for key, (partition, offset) in zip(
            self._position_keys(group, next_offsets), next_offsets.items(), strict=True
        ):
            position = self._positions[partition][group]
            write.checks[key] = self._position_text(position)
            if offset > position:
                write.values[key] = self._position_text(offset)
        return write

    def _position_keys(self, group: int, partitions: Iterable[int]) -> list[bytes]:
        start = self._keys.start(group, "position")
        return [b"%s%d" % (start, partition) for partition in partitions]

    def _position_text(self, offset: int) -> bytes:
        return b"" if offset == NOWHERE else f"{offset} {self._topic_id}".encode()

    def _parse_position(self, text: bytes | None) -> int:
        if text is None:
            return NOWHERE
        offset, _, topic_id = text.decode(errors="replace").partition(" ")
        if topic_id != self._topic_id or not offset.isdecimal():
            raise PositionError(
                "The state in Redis was read from another topic, or from one that has been deleted and created again. "
                "Use another --prefix, or restore the topic's setting."
            )
        return int(offset)
