"""Avro records. Each is read with its writer's schema, so a schema may evolve in any way."""

import io
import json
from collections.abc import Callable, Sequence
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException, UnknownType

# Instants become epoch milliseconds, which is several times quicker than making datetimes.
_AS_MILLISECONDS = {"timestamp-millis": None, "timestamp-micros": "thousandths", "timestamp-nanos": "millionths"}
LOGICAL_READERS["long-thousandths"] = lambda value, *_: value // 1000
LOGICAL_READERS["long-millionths"] = lambda value, *_: value // 1_000_000


def avro_reader(texts: Sequence[str], header_bytes: int) -> Callable[[Sequence[bytes]], list[object]]:
    """`texts` are schemas, each after those that it names. Many messages are read as one array, in a single call."""
    *earlier, own = (json.loads(text, object_hook=_with_plain_instants) for text in texts)
    header = {"name": "header", "type": {"type": "fixed", "name": "ctronline.Header", "size": header_bytes}}
    message = {"type": "record", "name": "ctronline.Message", "fields": [header, {"name": "event", "type": own}]}
    whole = {
        "type": "record",
        "name": "ctronline.Poll",
        "fields": [{"name": "all", "type": {"type": "array", "items": message}}],
    }
    named: dict[str, Any] = {}
    try:
        *_, schema = [fastavro.parse_schema(each, named) for each in (*earlier, whole)]
    except (SchemaParseException, UnknownType, KeyError, TypeError) as error:
        raise ValueError(f"its schema cannot be used: {error}") from None

    def read(messages: Sequence[bytes]) -> list[object]:
        # Each is a block of one item. A short or long message puts the next one's header, or the end, out of place.
        stream = io.BytesIO(b"\x02" + b"\x02".join(messages) + b"\x00")
        found: Any = fastavro.schemaless_reader(stream, schema, None)
        expected = messages[0][:header_bytes]
        events = [each["event"] for each in found["all"] if each["header"] == expected]
        if len(events) != len(messages) or stream.read(1):
            raise ValueError("it has bytes to spare")
        return events

    return read


def _with_plain_instants(schema: dict[str, Any]) -> dict[str, Any]:
    if isinstance(kind := schema.get("logicalType"), str) and kind in _AS_MILLISECONDS:
        schema["logicalType"] = _AS_MILLISECONDS[kind]
        if schema.keys() <= {"type", "logicalType"} and not schema["logicalType"]:
            del schema["logicalType"]
    return schema
