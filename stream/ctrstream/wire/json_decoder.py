"""JSON messages to a frame of events."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ctrstream.settings import Settings
from ctrstream.wire.decoding import Decoded, Origins
from ctrstream.wire.json_layout import JsonLayout, paths_of
from ctrstream.wire.messages import MAX_EVENTS_IN_MESSAGE, MAX_MESSAGE_BYTES, MAX_NESTING

_SMALLEST_EVENT = 20  # Bytes.
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_CHANGE = np.array([(code in b"[{") - (code in b"]}") for code in range(256)], np.int8)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_USUAL_PATHS = paths_of(Settings())
_USUAL = JsonLayout(_USUAL_PATHS)
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class _Mark(msgspec.Struct, gc=False):
    ctronline: int | None = None


_decode_mark = msgspec.json.Decoder(_Mark, strict=False).decode


class JsonDecoder:
    """Reads events by the settings' field mapping, apart from those marked as having the usual names."""

    def __init__(self, settings: Settings) -> None:
        paths = paths_of(settings)
        self._layout = _USUAL if paths == _USUAL_PATHS else JsonLayout(paths)
        self._decode_event = _USUAL.decode if self._layout is _USUAL else self._decode_either

    def decode(self, messages: Sequence[bytes]) -> Decoded:
        """A bad element of an array does not spoil its neighbours."""
        try:
            if max(map(len, messages), default=0) <= 2 * MAX_NESTING or all(map(_is_small_and_flat, messages)):
                events = list(map(self._layout.decode, messages))
                if self._layout is _USUAL or not self._layout.any_marked(events):
                    return Decoded(self._layout.frame(events), Origins(np.arange(len(messages)), {}, {}))
        except _UNREADABLE:
            pass
        return self._decode_singly(messages)

    def _decode_singly(self, messages: Sequence[bytes]) -> Decoded:
        events: list[Any] = []
        sizes, elements, faults = [], {}, {}
        for number, message in enumerate(messages):
            parts: Sequence[bytes | msgspec.Raw] = (message,)
            try:
                if (array := _split(message)) is not None:
                    parts = elements[number] = array
            except (*_UNREADABLE, ValueError) as error:
                faults[len(events)], parts = _describe(error), ()
                events.append(None)
            for part in parts:
                try:
                    events.append(self._decode_event(part))
                except _UNREADABLE as error:
                    faults[len(events)] = _describe(error)
                    events.append(None)
            sizes.append(len(events))
        origins = np.repeat(np.arange(len(messages)), np.diff([0, *sizes]).astype(np.int64))
        return Decoded(self._frame(events), Origins(origins, elements, faults))

    def _decode_either(self, event: bytes | msgspec.Raw) -> Any:
        return (_USUAL if _decode_mark(event).ctronline else self._layout).decode(event)

    def _frame(self, events: list[Any]) -> pl.DataFrame:
        if self._layout is _USUAL:
            return _USUAL.frame(events)
        usual, mapped = (
            layout.frame([event if type(event) is layout.type else None for event in events]).cast(
                {"timestamp": pl.String}
            )
            for layout in (_USUAL, self._layout)
        )
        return mapped.update(usual)


def _split(message: bytes) -> list[msgspec.Raw] | None:
    """The elements of a message that is an array."""
    if len(message) > MAX_MESSAGE_BYTES:
        raise ValueError(f"the message is larger than {MAX_MESSAGE_BYTES >> 20} MiB")
    if not _is_small_and_flat(message):
        raise ValueError(f"the JSON is nested too deeply: more than {MAX_NESTING} levels")
    if not message.lstrip().startswith(b"["):
        return None
    array = _decode_array(message)
    if len(array) > MAX_EVENTS_IN_MESSAGE:
        raise ValueError(f"the message holds more than {MAX_EVENTS_IN_MESSAGE:,} events")
    if len(array) > 4 + len(message) // _SMALLEST_EVENT:  # Each would be rejected by itself, at far more than its size.
        raise ValueError("most of the array's elements are too short to be events")
    return array


def _is_small_and_flat(message: bytes) -> bool:
    if len(message) > MAX_MESSAGE_BYTES:
        return False
    if message.count(b"[") + message.count(b"{") <= MAX_NESTING:
        return True
    codes = np.frombuffer(message.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE), np.uint8)
    outside_strings = np.cumsum(codes == ord('"'), dtype=np.uint8) % 2 == 0
    return bool(np.cumsum(_DEPTH_CHANGE[codes[outside_strings]], dtype=np.int32).max(initial=0) <= MAX_NESTING)


def _describe(error: Exception) -> str:
    return "the JSON is nested too deeply" if isinstance(error, RecursionError) else str(error)[:300]
