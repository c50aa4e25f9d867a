"""Protobuf messages. Only the mapped fields are taken out, a column at a time."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from importlib import import_module
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from ctrstream.wire.json_layout import JsonPath

_WELL_KNOWN = ("any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers")  # Registries omit these.


class ProtobufReader:
    def __init__(self, schemas: Sequence[tuple[str, str]], paths: Sequence[JsonPath], header_bytes: int) -> None:
        """`schemas` are names and files' descriptors in base64, each after those that it imports."""
        self._pool, self._paths, self._start = descriptor_pool.DescriptorPool(), paths, header_bytes
        for name in _WELL_KNOWN:
            self._pool.AddSerializedFile(import_module(f"google.protobuf.{name}_pb2").DESCRIPTOR.serialized_pb)
        try:
            for name, text in schemas:
                self._file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
                self._file.name = name or "ctronline-event.proto"
                if name not in [f"google/protobuf/{each}.proto" for each in _WELL_KNOWN]:
                    self._pool.Add(self._file)
        except (DecodeError, TypeError, ValueError) as error:
            raise ValueError(f"its schema did not come as a usable descriptor (format=serialized): {error}") from None

    def __call__(self, messages: Sequence[bytes]) -> list[object]:
        by_type, prefix, events = defaultdict(list), b"?", list[object](messages)
        for number, message in enumerate(messages):
            if not message.startswith(prefix):
                prefix = message[: self._indices(message)[1]]
            by_type[prefix].append(number)
        for prefix, numbers in by_type.items():
            kind, start = self._class(self._indices(prefix)[0]), len(prefix)
            parsed = [kind.FromString(messages[number][start:]) for number in numbers]
            for number, event in zip(numbers, _objects(parsed, kind.DESCRIPTOR, self._paths), strict=True):
                events[number] = event
        return events

    def _indices(self, message: bytes) -> tuple[list[int], int]:
        """Which of the file's types it has, as a count and then so many zigzag varints. And where these end."""
        numbers, place = list[int](), self._start
        while not numbers or len(numbers) <= numbers[0]:
            low = message[place]
            numbers.append((low if low < 128 else low & 127 | message[place + 1] << 7) >> 1)
            place += 1 + (low >= 128)
        return numbers[1:] or [0], place

    def _class(self, indices: Sequence[int]) -> Any:
        names, types = [self._file.package], self._file.message_type
        for index in indices:
            names, types = [*names, types[index].name], types[index].nested_type
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(".".join(filter(None, names))))


def _objects(messages: Sequence[Any], kind: Any, paths: Sequence[JsonPath]) -> list[Any]:
    """With the fields that these paths name, or with all its plain ones where a path ends here."""
    fields = [
        f for f in kind.fields if any(path[:1] == (f.name,) for path in paths) or (() in paths and not f.message_type)
    ]
    columns = [_column(messages, f, [path[1:] for path in paths if path[:1] == (f.name,)]) for f in fields]
    names = {f"field{number}": field.name for number, field in enumerate(fields)}
    record = msgspec.defstruct(
        "Object", [(name, Any, None) for name in names], rename=names, omit_defaults=True, gc=False
    )
    return list(map(record, *columns)) if columns else [record()] * len(messages)


def _column(messages: Sequence[Any], field: Any, paths: Sequence[JsonPath]) -> list[Any]:
    values, kind = list(map(getattr, messages, repeat(field.name))), field.message_type
    if field.is_repeated:
        return list(map(dict, values)) if kind and kind.GetOptions().map_entry else [[]] * len(values)
    if field.enum_type:
        names = {each.number: each.name for each in field.enum_type.values}
        values = [names.get(value) or str(value) for value in values]
    elif kind and kind.full_name == "google.protobuf.Timestamp":
        values = [1000 * each.seconds + each.nanos // 1_000_000 for each in values]
    elif kind and kind.file.name == "google/protobuf/wrappers.proto":
        values = list(map(attrgetter("value"), values))
    elif kind:
        values = _objects(values, kind, paths)
    elif field.type == field.TYPE_STRING:
        return [value or None for value in values]
    if field.has_presence:
        return [
            value if message.HasField(field.name) else None for message, value in zip(messages, values, strict=True)
        ]
    return values
