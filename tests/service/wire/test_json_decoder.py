import json
import os
import random
import subprocess
import sys
from itertools import product

import msgspec
import polars as pl
import pytest

from ctronline.errors import InputError
from ctronline.events.tables import read_events
from ctrstream.operations.publishing import Publisher
from ctrstream.pipeline import Batch
from ctrstream.settings import Settings, load_settings
from ctrstream.wire.json_decoder import JsonDecoder
from ctrstream.wire.mapping import joined_id
from ctrstream.wire.messages import MAX_EVENTS_IN_MESSAGE, MAX_MESSAGE_BYTES

MAPPING = {
    "ad_id_field": "ad.id,placement",
    "timestamp_field": r"at\.utc",
    "impressions_field": "metrics.shown",
    "clicks_field": "metrics.link clicks",
    "event_id_field": "uuid",
}
MAPPED = {"ad": {"id": 7}, "placement": "top", "at.utc": 1799154000, "metrics": {"shown": "12"}, "clicks": 9, "uuid": 5}
USUAL = {"ad_id": "a", "timestamp": "2027-01-05", "impressions": 3, "clicks": 1, "event_id": "e"}
SHOWN = ("ad_id", "timestamp", "impressions", "clicks", "event_id")


def decode(*messages, **flags):
    texts = [message if isinstance(message, bytes) else json.dumps(message).encode() for message in messages]
    return JsonDecoder(load_settings(flags)).decode(texts)


def as_events(frame):
    """A column of whole epochs is numbers, and any other is text."""
    ad_ids, events, labels = read_events(frame, [])
    return ad_ids.to_list(), events[events["outcome"] == 0].tolist(), events["outcome"].tolist(), labels


def test_mapped_and_nested_fields():
    row = ("7|top", "1799154000", 12, None, "5")
    assert decode(MAPPED, **MAPPING).frame.select(SHOWN).rows() == [("7|top", 1799154000, 12, None, "5")]
    decoded = decode([MAPPED, MAPPED | {"ad": {}}], MAPPED | {"metrics": None}, **MAPPING)
    assert decoded.frame.select(SHOWN).rows() == [row, (None,) * 5, ("7|top", "1799154000", None, None, "5")]
    assert decoded.origins.faults == {1: "Object missing required field `id` - at `$.ad`"}


@pytest.mark.parametrize("mapping", [{}, MAPPING, {"clicks_field": "link_clicks"}, {"ad_id_field": "ad_id,placement"}])
def test_published_events_mean_the_same_under_any_mapping(mapping):
    ad_ids, events, _ = read_events(pl.DataFrame([USUAL | {"ad_id": "7|top"}]), [])
    publisher, batch = Publisher(None, load_settings(), "file"), Batch(ad_ids=ad_ids, events=events)
    (message,) = map(msgspec.json.encode, publisher._as_events(batch, slice(None), pl.Series(["e"])))
    assert decode(message, **mapping).frame.select(SHOWN).rows() == [("7|top", "2027-01-05", 3, 1, "e")]


def test_a_field_can_be_switched_off_or_taken_over():
    event = USUAL | {"type": "video"}
    assert decode(event, type_field="none").frame["type"].to_list() == [None]
    assert decode(event, ad_id_field="ad_id,type").frame.select("ad_id", "type").rows() == [("a|video", None)]


@pytest.mark.parametrize(
    "mapping",
    [
        {"clicks_field": "a", "impressions_field": "a.b"},
        {"clicks_field": "a..b"},
        {"clicks_field": 'a"b'},
        {"clicks_field": "ctronline"},
        {"ad_id_field": "none"},
    ],
)
def test_impossible_mappings_are_refused(mapping):
    with pytest.raises(InputError):
        decode(**mapping)


def test_different_parts_never_give_one_id():
    texts = ["".join(letters) for size in (1, 2, 3) for letters in product("a|\\", repeat=size)]
    firsts, seconds = zip(*product(texts, repeat=2), strict=True)
    assert joined_id([pl.Series(firsts), pl.Series(seconds)]).n_unique() == len(texts) ** 2


def test_ids_stay_exact():
    ids = ["007", 7, 12345678901234567891, 10**40 + 1, "{広告}:1"]
    for chosen in (ids, ids[1:], ids[1:2]):
        frame = decode(*(USUAL | {"ad_id": value, "event_id": value} for value in chosen)).frame
        assert frame["ad_id"].to_list() == frame["event_id"].to_list() == list(map(str, chosen))


def test_limits():
    deep = b'{"ad_id": "a", "x": ' + b"[" * 100_000
    decoded = decode(b" " * (MAX_MESSAGE_BYTES + 1), [0] * (MAX_EVENTS_IN_MESSAGE + 1), deep, USUAL)
    assert list(decoded.origins.faults.values()) == [
        "the message is larger than 4 MiB",
        "the message holds more than 20,000 events",
        "the JSON is nested too deeply: more than 200 levels",
    ]


PIECES = [
    *(b"null", b"true", b"[]", b"{}", b'""', b"-0", b"1.5", b"1e400", b"1e30", b'"1e30"', b'"NaN"', b"9" * 19),
    *(b"9" * 5000, b'"\\ud800"', b'"\\u0000"', b'"\xff"', b"[" * 3000, b'"null"', b'"0001-01-01T00:00+23:59"'),
]


def mutated(generator, event):
    fields = {json.dumps(key).encode(): json.dumps(value).encode() for key, value in event.items()}
    for _ in range(generator.randrange(3)):
        piece = generator.choice(PIECES)
        key = generator.choice([*fields, b'"type"', b'"mode"', b'"calendar"', b'"ctronline"'])
        fields[key] = generator.choice([piece, piece, b"1", b'{"id":%s,"shown":%s}' % (piece, piece)])
    message = bytearray(b"{" + b",".join(key + b":" + value for key, value in fields.items()) + b"}")
    if generator.random() < 0.3:
        start = generator.randrange(len(message))
        message[start : start + generator.choice([0, 1, 999])] = generator.randbytes(generator.randrange(3))
    return bytes(message)


@pytest.mark.parametrize(("mapping", "event"), [({}, USUAL), (MAPPING, MAPPED)])
def test_fuzzed_messages_give_rows_or_faults(mapping, event):
    generator, decoder = random.Random(5), JsonDecoder(load_settings(mapping))
    messages = [mutated(generator, event) for _ in range(1500)]
    messages += [b"[%s,%s]" % tuple(generator.sample(messages, 2)) for _ in range(300)] + PIECES + [b""]
    together = decoder.decode(messages)
    assert len(read_events(together.frame, []).events) == len(together.origins.messages)
    assert 0 < len(together.origins.faults) < len(together.origins.messages)
    for number, message in enumerate(messages):
        alone, rows = decoder.decode([message]), (together.origins.messages == number).nonzero()[0]
        assert len(rows) or message == b"[]"
        assert as_events(alone.frame) == as_events(together.frame[rows])
        assert list(alone.origins.faults) == [index for index, row in enumerate(rows) if row in together.origins.faults]
        assert alone.frame["ad_id"].null_count() >= len(alone.origins.faults)


def test_messages_past_the_limits_are_refused_under_a_cap_on_memory_and_time():
    code = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from ctronline.events.tables import read_events
from ctrstream.wire.json_decoder import JsonDecoder
from ctrstream.settings import Settings
event = b'{"ad_id": %s, "timestamp": "2026-01-01", "clicks": %s, "labels": %s, "other": %s}'
messages = [
    b" " * (100 << 20),
    b"[" * (4 << 20),
    b"[" + b"0," * 2_000_000 + b"0]",
    event % (b"1", b"1", b"{}", b'{"a":' * 500_000),
    event % (b"9" * 4_000_000, b"1", b"{}", b"1"),
    event % (b'"%s"' % (b"x" * 4_000_000), b"1", b"{}", b"1"),
    event % (b"1", b"9" * 4_000_000, b"{}", b"1"),
    event % (b"1", b"1", b"{%s}" % b",".join(b'"k%d": ""' % n for n in range(200_000)), b"1"),
    event % (b"1", b"1", b"{}", b"1"),
]
print((read_events(JsonDecoder(Settings()).decode(messages).frame, []).events["outcome"] == 0).tolist())
"""
    done = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        env=os.environ | {"POLARS_MAX_THREADS": "2", "OMP_NUM_THREADS": "1"},
    )
    assert done.stdout == f"{[False] * 8 + [True]}\n", done.stderr


def test_an_array_of_junk_is_one_fault():
    decoded = JsonDecoder(Settings()).decode([b"[%s1]" % (b"1," * 19_999)] * 30)
    assert (decoded.frame.height, set(decoded.origins.faults.values())) == (
        30,
        {"most of the array's elements are too short to be events"},
    )


@pytest.mark.parametrize(("depth", "sound"), [(199, True), (200, False)])
def test_the_limit_on_nesting_is_our_own_and_overlooks_strings(depth, sound):
    event = {"ad_id": '\\"[{' * 100 + "\\", "timestamp": "2026-01-01", "clicks": 1, "other": "?"}
    message = json.dumps(event).replace('"?"', "[" * depth + "]" * depth).encode()
    assert (not JsonDecoder(Settings()).decode([message]).origins.faults) == sound
