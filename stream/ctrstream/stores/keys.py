"""The names of Redis keys. All of a group's keys share a hash tag, and so a slot of a Redis Cluster."""

from typing import NamedTuple
from zlib import crc32

from ctrstream.settings import Settings


class Keys(NamedTuple):
    prefix: str
    groups: int

    @property
    def layout(self) -> bytes:
        """The settings that stored state depends on."""
        return f"{self.prefix}:layout".encode()

    def group_of(self, ad_id: bytes) -> int:
        return crc32(ad_id) % self.groups

    def start(self, group: int, kind: str) -> bytes:
        """An ad's id or a partition's number follows. Coming after the tag, braces in an id mean nothing to Redis."""
        return f"{self.prefix}:{{{group}}}:{kind}:".encode()


def keys_of(settings: Settings) -> Keys:
    return Keys(settings.redis_prefix or settings.prefix, settings.redis_groups)
