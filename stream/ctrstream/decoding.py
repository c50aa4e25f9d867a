"""JSON messages to a frame of events."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctrstream.messages import MAX_EVENTS_IN_MESSAGE, MAX_MESSAGE_BYTES, Event

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_PLACEHOLDER = Event("", "")
_decode_event = msgspec.json.Decoder(Event, strict=False).decode  # Not strict: many APIs send counts as strings.
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Decoded(NamedTuple):
    """One row for each event, and one for each message or element that is not an event."""

    frame: pl.DataFrame
    messages: NDArray[np.int64]  # Which message each row came from.
    elements: dict[int, list[msgspec.Raw]]  # The messages that are arrays.
    faults: dict[int, str]  # The rows that are not events, and why.


def decode(messages: Sequence[bytes]) -> Decoded:
    """A bad element of an array does not spoil its neighbours."""
    try:
        if max(map(len, messages), default=0) <= MAX_MESSAGE_BYTES:
            return Decoded(_frame(list(map(_decode_event, messages))), np.arange(len(messages)), {}, {})
    except _UNREADABLE:
        pass

    events: list[Event] = []
    sizes, elements, faults = [], {}, {}
    for number, message in enumerate(messages):
        parts: Sequence[bytes | msgspec.Raw] = (message,)
        try:
            if (array := _split(message)) is not None:
                parts = elements[number] = array
        except (*_UNREADABLE, ValueError) as error:
            faults[len(events)], parts = _describe(error), ()
            events.append(_PLACEHOLDER)
        for part in parts:
            try:
                events.append(_decode_event(part))
            except _UNREADABLE as error:
                faults[len(events)] = _describe(error)
                events.append(_PLACEHOLDER)
        sizes.append(len(events))
    return Decoded(_frame(events), np.repeat(np.arange(len(messages)), np.diff(sizes, prepend=0)), elements, faults)


def _split(message: bytes) -> list[msgspec.Raw] | None:
    """The elements of a message that is an array."""
    if len(message) > MAX_MESSAGE_BYTES:
        raise ValueError(f"the message is larger than {MAX_MESSAGE_BYTES >> 20} MiB")
    if not message.lstrip().startswith(b"["):
        return None
    array = _decode_array(message)
    if len(array) > MAX_EVENTS_IN_MESSAGE:
        raise ValueError(f"the message holds more than {MAX_EVENTS_IN_MESSAGE:,} events")
    return array


def _describe(error: Exception) -> str:
    return "the JSON is nested too deeply" if isinstance(error, RecursionError) else str(error)[:300]


def _frame(events: list[Event]) -> pl.DataFrame:
    columns = {
        name: pl.Series(list(map(str, map(attrgetter(name), events))), dtype=pl.String)
        for name in ("ad_id", "timestamp")
    }
    for name in ("impressions", "clicks", "type", "mode", "calendar"):
        kind = pl.Int64 if name in ("impressions", "clicks") else pl.String
        columns[name] = pl.Series(list(map(attrgetter(name), events)), dtype=kind)
    return pl.DataFrame(columns)
