"""The names of Redis keys. docs/state.md lists what each holds."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple
from zlib import crc32

GroupKey = Literal[
    "ads",
    "open",
    "open-until",
    "ended",
    "sums",
    "unsummed",
    "summed",
    "names",
    "progress",
    "dropped",
    "delay",
    "frontier",
]
AdKey = Literal["window", "cloud", "row", "outlook", "beta", "ids"]
AD_VALUES: tuple[AdKey, ...] = ("window", "cloud", "row", "outlook", "beta")  # The strings. `ids` is a hash.
AD_KEYS: tuple[AdKey, ...] = (*AD_VALUES, "ids")
FleetKey = Literal["layout", "model", "workers", "replayed", "scratch"]


class Keys(NamedTuple):
    """With `tagged`, all of a group's keys share a hash tag, and so a shard."""

    prefix: str
    groups: int
    tagged: bool

    @property
    def for_groups(self) -> "Keys":
        """Groups of ads are stored as ads are, in one Redis group."""
        return Keys(f"{self.prefix}:groups", 1, self.tagged)

    def of_members(self, group: int, name: str) -> bytes:
        return f"{self.prefix}:{{{group}}}:members:{name}".encode()

    def of_fleet(self, kind: FleetKey) -> bytes:
        return f"{self.prefix}:{kind}".encode()

    def of_group(self, group: int, kind: GroupKey) -> bytes:
        return f"{self.prefix}:{{{group}}}:{kind}".encode()

    def of_partition(self, group: int, kind: Literal["position", "outbox", "lane"], partition: int) -> bytes:
        return f"{self.prefix}:{{{group}}}:{kind}:{partition}".encode()

    def of_ads(self, kind: AdKey, ad_ids: Sequence[str]) -> list[bytes]:
        """The id comes last, so Redis reads no hash tag from braces in it."""
        if not self.tagged:
            start = f"{self.prefix}:{kind}:"
            return [(start + ad_id).encode() for ad_id in ad_ids]
        groups = self.groups_of(ad_ids)
        return [
            f"{self.prefix}:{{{group}}}:{kind}:{ad_id}".encode() for ad_id, group in zip(ad_ids, groups, strict=True)
        ]

    def groups_of(self, ad_ids: Iterable[str]) -> list[int]:
        return [checksum % self.groups for checksum in map(crc32, map(str.encode, ad_ids))]
