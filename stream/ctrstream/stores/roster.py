"""The workers that are running under a prefix, so that two with different settings do not share it unnoticed."""

import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from typing import Any

import msgspec

from ctronline.errors import StateError
from ctrstream.errors import UnavailableError
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys

_SCRIPT = files(__package__).joinpath("roster.lua").read_bytes()
_LEASE_SECONDS = 20  # Several rounds of housekeeping.
_POLL_SECONDS = 0.25


class _Member(msgspec.Struct):
    name: str
    started: float
    version: int
    settings: dict[str, Any]


class Roster:
    def __init__(self, redis: Connection, keys: Keys, settings: Mapping[str, Any], version: int | None = None) -> None:
        """Without a `version` we are no worker, and only look. Settings that one side lacks are not compared."""
        self._redis, self._keys, self._listed = redis, keys, version is not None
        self._me = _Member(uuid.uuid4().hex, time.time(), version or 0, dict(settings))

    def join(self) -> None:
        """Refuses unless all others agree, or are being replaced. One that has died is waited out."""
        first = self._rivals()
        while rivals := self._rivals():
            for name, (lapses, rival) in rivals.items():
                if lapses > first.setdefault(name, (lapses, rival))[0]:
                    self._refuse(rival)
            time.sleep(_POLL_SECONDS)

    def renew(self) -> bool:
        """Returns whether our settings are the newest. Of two that started unaware of each other, the later stops."""
        rivals = [rival for _, rival in self._rivals().values()]
        for rival in rivals:
            if rival.version == self._me.version and rival.started < self._me.started:
                self._refuse(rival)
        return all(rival.version <= self._me.version for rival in rivals)

    def close(self) -> None:
        with suppress(UnavailableError):  # The entry lapses anyway.
            self._redis.send([("HDEL", self._keys.of_fleet("workers"), self._me.name)])

    def _rivals(self) -> dict[str, tuple[float, _Member]]:
        said = msgspec.json.encode(self._me) if self._listed else b""
        (entries,) = self._redis.send(
            [("EVAL", _SCRIPT, 1, self._keys.of_fleet("workers"), self._me.name, said, _LEASE_SECONDS)]
        )
        members = [
            (float(lapses), msgspec.json.decode(text, type=_Member))
            for lapses, text in (each.split(b" ", 1) for each in entries)
        ]
        return {
            each.name: (lapses, each)
            for lapses, each in members
            if each.version >= self._me.version and self._differences(each)
        }

    def _differences(self, other: _Member) -> list[str]:
        return [name for name, value in self._me.settings.items() if other.settings.get(name, value) != value]

    def _refuse(self, rival: _Member) -> None:
        theirs, ours = (
            ", ".join(
                f"{name} = {msgspec.json.encode(each.settings[name]).decode()[:200]}"
                for name in self._differences(rival)
            )
            for each in (rival, self._me)
        )
        remedy = (
            f"To change that while they run, give the new workers --settings-version {rival.version + 1}. "
            "Another deployment needs its own --redis-prefix."
            if self._listed
            else "Use the workers' settings."
        )
        raise StateError(
            f"Workers under the Redis prefix {self._keys.prefix!r} run with {theirs}, and here it is {ours}. {remedy}"
        )
