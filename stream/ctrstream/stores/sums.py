"""Groups' sums in Redis. Each Redis group keeps its own ads' part, so that it is saved and lost together with them.

A save only appends its differences to a log. `fold` adds them to the part's totals, and `read` adds up the parts.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ctronline.surface import ALL, NO_BUCKET, SUM, Records, States, added_up, current_names, seeds_of, total_of
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import GroupKey, Keys
from ctrstream.stores.view import TOKEN_BYTES
from ctrstream.stores.writes import Write, apply

_FOLDED_AT_ONCE = 32 << 20  # Bytes, over all Redis groups.
_BUCKETS_AT_ONCE = 4
_MEMBERS = 4000  # The heaviest ads of a group, over all Redis groups.


class Sums(Protocol):
    def fold(self) -> tuple[set[int], bool]:
        """The buckets that have changed since anyone last asked, and whether that is all."""

    def buckets(self) -> tuple[set[int], int]:
        """Those that there are, and the newest that has been dropped."""

    def read(self, buckets: Collection[int]) -> Records: ...

    def drop(self, buckets: Collection[int]) -> None: ...

    def names(self) -> list[str]:
        """Of every group that has had an ad."""

    def members(self, name: str) -> dict[str, bytes]:
        """The windows of a group's heaviest ads."""


def write_sums(writes: Mapping[int, Write], keys: Keys, sums: Records, groups: Records) -> None:
    """`groups` has each one's Redis group."""
    sums, groups = added_up(sums, groups)
    filled = (sums["impressions"] != 0) | (sums["clicks"] != 0) | (sums["ads"] != 0)
    for group, part in _split(sums.compress(filled), groups[filled]):
        writes[group].add("APPEND", keys.of_group(group, "unsummed"), part.tobytes())


def write_memberships(
    writes: Mapping[int, Write], keys: Keys, groups: Sequence[int], states: States, left: Mapping[int, Sequence[str]]
) -> None:
    weights = states.windows["weight"].tolist()
    for ad in {*np.flatnonzero(states.windows["reweighed"]).tolist(), *left}:
        group, names = groups[ad], current_names(states, ad)
        for name in names:
            writes[group].add("ZADD", keys.of_members(group, name), weights[ad], states.ad_ids[ad])
        for name in set(left.get(ad, ())).difference(names):
            writes[group].add("ZREM", keys.of_members(group, name), states.ad_ids[ad])
    for group, name in {(groups[ad], name) for ad in left for _, names in states.extras[ad].groups for name in names}:
        writes[group].add("HSET", keys.of_group(group, "names"), name, "")


def _split(records: Records, keys: Records) -> Iterable[tuple[int, Records]]:
    """`keys` must ascend."""
    distinct, starts = np.unique(keys, return_index=True)
    return zip(distinct.tolist(), np.split(records, starts[1:]), strict=False)


class RedisSums:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._keys, self._groups = redis, keys, range(keys.groups)
        self._dropped = keys.for_groups.of_group(0, "dropped")
        self._tokens: list[bytes | None] = []  # As the last fold left them.

    def fold(self) -> tuple[set[int], bool]:
        """It is refused where someone else has folded meanwhile, or Redis has lost the log."""
        most = _FOLDED_AT_ONCE // len(self._groups) // SUM.itemsize * SUM.itemsize
        tokens = self._redis.get_each([self._keys.of_group(group, "summed") for group in self._groups])
        # A former leader or an export may have folded changes, which are then no longer in the logs.
        missed = self.buckets()[0] if self._tokens and tokens != self._tokens else set()
        logs = {group: log for group, log in enumerate(self._from_all("GETRANGE", "unsummed", 0, most - 1)) if log}
        buckets = {group: np.unique(np.frombuffer(log, SUM)["bucket"]).tolist() for group, log in logs.items()}
        stored = self._redis.send(("HMGET", self._keys.of_group(group, "sums"), *buckets[group]) for group in logs)
        writes = defaultdict[int, Write](Write)
        for (group, log), parts in zip(logs.items(), stored, strict=True):
            write, totals = writes[group], total_of([log, *filter(None, parts)])
            token_key, log_key = self._keys.of_group(group, "summed"), self._keys.of_group(group, "unsummed")
            write.checks = {token_key: tokens[group] or b"", log_key: log}
            write.values[token_key] = tokens[group] = os.urandom(TOKEN_BYTES)
            write.add("BEHEAD", log_key, len(log))
            totals = totals.take(np.argsort(totals["bucket"], kind="stable"))
            for bucket, part in _split(totals, totals["bucket"]):
                write.add("HSET", self._keys.of_group(group, "sums"), bucket, part.tobytes())
        refused, self._tokens = apply(self._redis, writes), tokens
        return missed.union(*buckets.values()), not refused and all(len(log) < most for log in logs.values())

    def buckets(self) -> tuple[set[int], int]:
        (dropped,) = self._redis.get_many([self._dropped])
        return {int(field) for fields in self._from_all("HKEYS", "sums") for field in fields}, int(dropped or NO_BUCKET)

    def read(self, buckets: Collection[int]) -> Records:
        wanted, totals = list(buckets), [np.empty(0, SUM)]
        for start in range(0, len(wanted), _BUCKETS_AT_ONCE):
            found = self._from_all("HMGET", "sums", *wanted[start : start + _BUCKETS_AT_ONCE])
            totals.append(total_of(part for parts in found for part in parts if part))
        return np.concatenate(totals)

    def drop(self, buckets: Collection[int]) -> None:
        self._redis.send([("SET", self._dropped, max(self.buckets()[1], *buckets))])
        self._from_all("HDEL", "sums", *buckets)

    def names(self) -> list[str]:
        return [ALL, *map(bytes.decode, set().union(*self._from_all("HKEYS", "names")))]

    def members(self, name: str) -> dict[str, bytes]:
        each = max(_MEMBERS // len(self._groups), 5)
        found = self._redis.send(
            ("ZREVRANGE", self._keys.of_members(group, name), 0, each - 1) for group in self._groups
        )
        ad_ids = [ad_id.decode() for some in found for ad_id in some]
        windows = self._redis.get_each(self._keys.of_ads("window", ad_ids))
        return {ad_id: window[TOKEN_BYTES:] for ad_id, window in zip(ad_ids, windows, strict=True) if window}

    def touch(self, buckets: Records) -> None:
        """Have the groups compared with their sums in these buckets."""
        nothing = np.zeros(len(buckets), SUM)
        nothing["group"], nothing["bucket"] = seeds_of([ALL]), buckets
        self._redis.send([("APPEND", self._keys.of_group(0, "unsummed"), nothing.tobytes())])

    def _from_all(self, command: str, kind: GroupKey, *arguments: int) -> list[Any]:
        return self._redis.send((command, self._keys.of_group(group, kind), *arguments) for group in self._groups)
