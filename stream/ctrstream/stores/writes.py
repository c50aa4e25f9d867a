"""Atomic, conditional writes to one group's keys."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files

from ctrstream.stores.connection import Command, Connection

# Sent whole each time: a cluster's pipelines do not reload a script that was flushed.
_SCRIPT = files(__package__).joinpath("save.lua").read_bytes()
_MOST_ARGUMENTS = 2000  # Of one command, within Lua's stack. Even, so that pairs stay together.

Argument = bytes | str | int | float


@dataclass
class Write:
    checks: dict[bytes, bytes] = field(default_factory=dict)  # How each key must start; empty if it must be absent.
    values: dict[bytes, bytes] = field(default_factory=dict)
    commands: defaultdict[tuple[str, bytes], list[Argument]] = field(default_factory=lambda: defaultdict(list))

    def add(self, command: str, key: bytes, *arguments: Argument) -> None:
        """Calls with the same command and key are joined into one."""
        self.commands[command, key] += arguments

    def script_call(self) -> Command:
        keys, arguments = [*self.checks, *self.values], list[Argument]()
        for (command, key), given in self.commands.items():
            for start in range(0, len(given) or 1, _MOST_ARGUMENTS):
                part = given[start : start + _MOST_ARGUMENTS]
                keys.append(key)
                arguments += (command, len(part), *part)
        sizes = len(self.checks), len(self.values)
        return ("EVAL", _SCRIPT, len(keys), *keys, *sizes, *self.checks.values(), *self.values.values(), *arguments)


def apply(redis: Connection, writes: Mapping[int, Write]) -> set[int]:
    """Returns the groups whose checks failed."""
    replies = redis.send(write.script_call() for write in writes.values())
    return {group for group, done in zip(writes, replies, strict=True) if not done}
