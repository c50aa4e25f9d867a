"""Sending rejected events to the events topic again, once each."""

from collections import Counter
from collections.abc import Collection
from contextlib import closing
from itertools import islice

import msgspec

from ctronline.surface import Outcome, read_events
from ctrstream.brokers.base import Broker
from ctrstream.factory import calendar_names, make_decoder
from ctrstream.settings import Settings
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.wire.messages import Rejection

_AT_ONCE = 2000
NEVER_ACCEPTED = ("too_late", "backfilled")  # No setting makes a later try succeed.


def replay_rejected(
    settings: Settings, broker: Broker, redis: Connection, keys: Keys, reasons: Collection[str]
) -> Counter[str]:
    """Without `reasons`, all that could succeed. Returns counts of what became of them."""
    counts, decoder, replayed = Counter[str](), make_decoder(settings), keys.of_fleet("replayed")
    id_field = settings.event_id_field or "event_id"
    messages = broker.read_all(settings.topic("rejected"))
    with closing(broker.producer()) as producer:
        while part := list(islice(messages, _AT_ONCE)):
            rejections = {
                f"{each.topic}/{each.partition}/{each.offset}/{each.index}/{each.timestamp}": each
                for each in filter(None, (_read(message.value) for message in part))
                if (each.reason in reasons if reasons else each.reason not in NEVER_ACCEPTED)
            }
            if not rejections:
                continue
            (done,) = redis.send([("SMISMEMBER", replayed, *rejections)])
            waiting = {name: each for (name, each), was in zip(rejections.items(), done, strict=True) if not was}
            counts["replayed before"] += len(rejections) - len(waiting)
            decoded = decoder.decode([_with_id(each.original, name, id_field) for name, each in waiting.items()])
            ad_ids, events, _ = read_events(decoded.frame, calendar_names(settings), replace=settings.mode == "replace")
            sound = [
                row
                for row in range(len(events))
                if events["outcome"][row] == Outcome.ACCEPTED and row not in decoded.faults
            ]
            names = [list(waiting)[decoded.messages[row]] for row in sound]
            ad_keys = [ad_ids[int(events["ad"][row])].encode() for row in sound]
            producer.send(
                settings.topic("events"), ad_keys, [_with_id(waiting[name].original, name, id_field) for name in names]
            )
            producer.flush()
            if names:
                redis.send([("SADD", replayed, *names)])
            counts["sent"] += len(names)
            counts["still unusable"] += len(waiting) - len(names)
    return counts


def _read(message: bytes) -> Rejection | None:
    try:
        return msgspec.json.decode(message, type=Rejection)
    except msgspec.DecodeError:
        return None  # Not one of ours.


def _with_id(original: bytes, name: str, id_field: str) -> bytes:
    """With an id, the event counts once even if we are stopped between sending it and noting that."""
    try:
        fields = msgspec.json.decode(original, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return b""
    if fields.pop("event_sequence", None):  # Later events of that id have been counted, and would hide this one.
        fields.pop("event_id", None)
        id_field = "event_id" if "ctronline" in fields else id_field
    return msgspec.json.encode({id_field: name, **fields})
