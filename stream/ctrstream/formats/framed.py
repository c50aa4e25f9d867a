"""Messages that begin with a zero byte and a schema's id. They become JSON, so fields and limits mean the same."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence

import msgspec
import polars as pl

from ctronline.errors import InputError
from ctrstream.extras import require_extra
from ctrstream.formats.registry import Registry
from ctrstream.settings import Settings
from ctrstream.wire.decoding import Decoded
from ctrstream.wire.json_decoder import JsonDecoder
from ctrstream.wire.json_layout import paths_of

HEADER_BYTES = 5
_RETRY_SECONDS = 60
_MOST_SCHEMAS = 1000

Reader = Callable[[Sequence[bytes]], list[object]]  # Of whole messages with one header. Raises if any is damaged.


class FramedDecoder:
    def __init__(self, settings: Settings) -> None:
        self._json, self._format = JsonDecoder(settings), settings.format
        self._paths = [path for paths in paths_of(settings).values() for path in paths]
        self._readers: dict[bytes, Reader | tuple[str, float]] = {}  # Or why there is none, and until when.
        if self._format != "json-schema":
            require_extra(
                self._format, "fastavro" if self._format == "avro" else "google.protobuf", f"The format {self._format}"
            )
            self._registry = Registry(settings)

    def decode(self, messages: Sequence[bytes]) -> Decoded:
        """Raises `UnavailableError` while a schema that it needs cannot be fetched."""
        texts, faults, by_header = [b""] * len(messages), dict[int, str](), defaultdict(list)
        for number, message in enumerate(messages):
            by_header[message[:HEADER_BYTES]].append(number)
        for header, numbers in by_header.items():
            for number, text in zip(numbers, self._as_json(header, [messages[each] for each in numbers]), strict=True):
                if isinstance(text, str):
                    faults[number] = text[:300]
                else:
                    texts[number] = text
        frame, origins = self._json.decode(texts)
        origins.faults.update({row: faults[n] for row in origins.faults if (n := int(origins.messages[row])) in faults})
        for number, elements in origins.elements.items() if self._format == "json-schema" else ():
            elements[:] = [msgspec.Raw(messages[number][:HEADER_BYTES] + each) for each in elements]  # For `replay`.
        if self._format == "protobuf":  # A count that was not set reads as 0.
            frame = frame.with_columns(
                pl.when(pl.col("type").is_null() | (pl.col(name) != 0)).then(name) for name in ("impressions", "clicks")
            )
        return Decoded(frame, origins)

    def _as_json(self, header: bytes, messages: Sequence[bytes]) -> Sequence[bytes | str]:
        """Or what is wrong with it."""
        if len(header) < HEADER_BYTES or header[0]:
            return ["the message does not begin with a zero byte and a schema's id"] * len(messages)
        if self._format == "json-schema":
            return [message[HEADER_BYTES:] for message in messages]
        if isinstance(read := self._reader(header), tuple):
            return [read[0]] * len(messages)
        try:
            return msgspec.json.Encoder().encode_lines(read(messages)).split(b"\n")[:-1]
        except Exception as error:  # The libraries raise all kinds on damaged bytes.
            if len(messages) == 1:
                return [f"the message does not fit its schema: {type(error).__name__} {error}"]
        half = len(messages) // 2
        return [*self._as_json(header, messages[:half]), *self._as_json(header, messages[half:])]

    def _reader(self, header: bytes) -> Reader | tuple[str, float]:
        known = self._readers.get(header)
        if known is None or (isinstance(known, tuple) and time.monotonic() > known[1]):
            if len(self._readers) >= _MOST_SCHEMAS:
                self._readers.clear()
            try:
                known = self._make_reader(self._registry.schemas(int.from_bytes(header[1:])))
            except InputError:  # Ours to mend, not the message's fault.
                raise
            except ValueError as error:
                known = str(error), time.monotonic() + _RETRY_SECONDS
            self._readers[header] = known
        return known

    def _make_reader(self, schemas: Sequence[tuple[str, str]]) -> Reader:
        if self._format == "avro":
            from ctrstream.formats.avro import avro_reader

            return avro_reader([text for _, text in schemas], HEADER_BYTES)
        from ctrstream.formats.protobuf import ProtobufReader

        return ProtobufReader(schemas, self._paths, HEADER_BYTES)
