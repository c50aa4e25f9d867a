"""Sending rejected events to the events topic again, once each and in the order that they came."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby, islice
from typing import Any

import msgspec

from ctronline.surface import Outcome, Records, read_events
from ctrstream.brokers.base import Broker
from ctrstream.brokers.fitted import FittedProducer
from ctrstream.factory import calendar_names, make_decoders
from ctrstream.settings import Settings
from ctrstream.sources.rejections import origin_of, read_rejections
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.wire.decoding import Decoder
from ctrstream.wire.mapping import with_types
from ctrstream.wire.messages import Rejection

_AT_ONCE = 2000
_ONLY_ON_REQUEST = ("too_late", "backfilled", "other_period")  # No setting makes a later try right.
_UNKNOWN_TIME = 1


def replay_rejected(
    settings: Settings, broker: Broker, redis: Connection, keys: Keys, reasons: Collection[str]
) -> Counter[str]:
    """Without `reasons`, all that could succeed. Returns counts of what became of them."""
    counts, replayed, topic = Counter[str](), keys.of_fleet("replayed"), settings.writable_topic
    found = read_rejections(broker.read_all(settings.topic("rejected")))
    chosen = _in_order(
        each for each in found if (each.reason in reasons if reasons else each.reason not in _ONLY_ON_REQUEST)
    )
    decoders = make_decoders(settings)
    with closing(FittedProducer(broker, [topic])) as producer:
        while part := list(islice(chosen, _AT_ONCE)):
            (done,) = redis.send([("SMISMEMBER", replayed, *(each.place() for each in part))])
            waiting = [each for each, was in zip(part, done, strict=True) if not was]
            copies: dict[str, tuple[bytes, bytes]] = {}
            for source, own in groupby(waiting, lambda each: each.topic if each.topic in decoders else topic):
                copies |= _copies(list(own), decoders[source], settings.of_topic(source), source == topic)
            if copies:
                producer.send(topic, *zip(*copies.values(), strict=True))
                producer.flush()
                redis.send([("SADD", replayed, *copies)])
            counts["replayed before"] += len(part) - len(waiting)
            counts["sent"] += len(copies)
            counts["still unusable"] += len(waiting) - len(copies)
    return counts


def _in_order(rejections: Iterable[Rejection]) -> Iterator[Rejection]:
    """Each once. They lie scattered over partitions, and may be more than fit in memory."""
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("CREATE TABLE rejections (place PRIMARY KEY, topic, part, position, element, content)")
        scratch.executemany(
            "INSERT OR REPLACE INTO rejections VALUES (?, ?, ?, ?, ?, ?)",
            (
                (each.place(), each.topic, each.partition, each.offset, each.index, msgspec.msgpack.encode(each))
                for each in rejections
            ),
        )
        for (content,) in scratch.execute("SELECT content FROM rejections ORDER BY topic, part, position, element"):
            yield msgspec.msgpack.decode(content, type=Rejection)


def _copies(
    rejections: Sequence[Rejection], decoder: Decoder, settings: Settings, as_they_are: bool
) -> dict[str, tuple[bytes, bytes]]:
    """The key and message for each place whose event these settings can use."""
    decoded = decoder.decode([each.original for each in rejections])
    frame = with_types(decoded.frame, settings)
    ad_ids, events, _ = read_events(frame, calendar_names(settings), replace=settings.mode == "replace")
    copies = {}
    for row, number in enumerate(decoded.origins.messages.tolist()):
        event, rejection = events[row], rejections[number]
        if (
            event["outcome"] == Outcome.ACCEPTED
            and row not in decoded.origins.faults
            and number not in decoded.origins.elements
        ):
            original = rejection.original if as_they_are else _with_usual_names(frame.row(row, named=True), event)
            copies[rejection.place()] = ad_ids[int(event["ad"])].encode(), _copy(original, rejection, event)
    return copies


def _with_usual_names(fields: dict[str, Any], event: Records) -> bytes:
    """For a topic with another format or mapping."""
    fields |= {"labels": msgspec.Raw(fields["labels"] or "null"), "mode": "replace" if event["replace"] else "add"}
    return msgspec.json.encode({name: value for name, value in fields.items() if value is not None} | {"ctronline": 1})


def _copy(original: bytes, rejection: Rejection, event: Records) -> bytes:
    """With an id, the event counts once however often it is sent."""
    fields: dict[str, Any] = msgspec.json.decode(original, type=dict[str, msgspec.Raw])
    fields.pop("event_sequence", None)  # Later events of that id have been counted, and would hide this one.
    if not event["key"]:
        fields["ctronline_origin"] = origin_of(event, rejection.place())
    if not event["first_sent"]:  # The timestamp of an event from the future says nothing.
        known = rejection.timestamp > 0 and rejection.reason != "future"
        fields["ctronline_sent"] = rejection.timestamp if known else _UNKNOWN_TIME
    return msgspec.json.encode(fields)
