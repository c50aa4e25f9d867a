"""All of a fleet's state in one file, and back. docs/state.md describes the format."""

import gzip
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import msgspec

from ctronline.errors import InputError, StateError
from ctronline.surface import ALL, IncidentReport
from ctrstream.files.writing import replacing
from ctrstream.stores.claims import Claim
from ctrstream.stores.connection import Connection
from ctrstream.stores.incidents import IncidentWrites, field_of
from ctrstream.stores.keys import AD_KEYS, AD_VALUES, Keys
from ctrstream.stores.layout import Layout, read_layout
from ctrstream.stores.positions import Position
from ctrstream.stores.sums import RedisSums
from ctrstream.stores.view import TOKEN_BYTES, decode_report
from ctrstream.stores.writes import Write, apply
from ctrstream.wire.update import OpenIncident, Subject, subjects_of

_VERSION = 2
_ADS_AT_ONCE = 500
_PAGES_AT_ONCE = 2000
_MAX_LINE = 512 << 20


class Header(msgspec.Struct, tag="ctronline-state", tag_field="record"):
    version: int
    layout: Layout
    model_file: bytes = b""
    of_groups: "list[Group]" = []  # The announcements and ended incidents of the groups of ads.


class Ad(msgspec.Struct, omit_defaults=True, tag="ad", tag_field="record"):
    ad_id: str
    activity: float
    values: dict[str, bytes]  # By kind of key. The window is without its token.
    incidents: list[tuple[str, float]] = []  # The open ones, and when their newest buckets end.
    incident: str | None = None  # Version 1 has at most one, in these two fields.
    incident_until: float | None = None
    is_group: bool = False


class Ids(msgspec.Struct, tag="ids", tag_field="record"):
    ad_id: str
    pages: dict[int, bytes]


class Group(msgspec.Struct, tag="group", tag_field="record"):
    number: int
    positions: dict[int, Position]  # By partition.
    outbox: dict[str, str]
    ended: list[str] = []  # Incidents, newest first.


class Sums(msgspec.Struct, tag="sums", tag_field="record"):
    """Some of the groups' SUM records. Which Redis group holds them does not matter."""

    records: bytes
    dropped: int


class Members(msgspec.Struct, tag="members", tag_field="record"):
    name: str
    weights: dict[str, float]  # By ad.


class End(msgspec.Struct, tag="end", tag_field="record"):
    ads: int


def export_state(redis: Connection, keys: Keys, path: Path, progress: Callable[[float], None]) -> int:
    """Returns the number of ads. Fails if a worker moves any position meanwhile."""
    if (layout := read_layout(redis, keys.prefix)) is None:
        raise StateError(f"There is no state under the Redis prefix {keys.prefix!r}.")
    groups, ads = _read_groups(redis, keys), 0
    with replacing(path) as draft, gzip.open(draft, "wb", compresslevel=1) as file:
        (model_file,) = redis.get_many([keys.of_fleet("model")])
        file.write(
            msgspec.json.encode(Header(_VERSION, layout, model_file or b"", _read_groups(redis, keys.for_groups)))
            + b"\n"
        )
        for part in _read_ads(redis, keys):
            file.write(msgspec.json.Encoder().encode_lines(part))
            for ids in _read_ids(redis, keys, [ad.ad_id for ad in part]):
                file.write(msgspec.json.encode(ids) + b"\n")
            ads += len(part)
            progress(len(part))
        for record in _read_grouping(redis, keys):
            file.write(msgspec.json.encode(record) + b"\n")
        if [group.positions for group in groups] != [group.positions for group in _read_groups(redis, keys)]:
            raise StateError("A worker saved events during the export. Stop the workers, and export again.")
        file.write(msgspec.json.Encoder().encode_lines([*groups, End(ads)]))
    return ads


def import_state(redis: Connection, keys: Keys, path: Path, progress: Callable[[float], None]) -> int:
    """Into a prefix that has no state. `keys.groups` may differ from the file's. Returns the number of ads."""
    header, groups = _check(path)
    positions = _regroup(groups, keys.groups)
    if any(group.positions for group in _read_groups(redis, keys)):
        raise StateError(
            f"The Redis prefix {keys.prefix!r} is in use. Stop its workers and run `ctronline state reset --all`."
        )
    layout = msgspec.structs.replace(
        header.layout, redis_groups=keys.groups, hash_tags=keys.tagged and not redis.clustered
    )
    Claim(layout, header.model_file).record(redis, keys)
    writes, ads = defaultdict[int, Write](Write), 0
    redis.send(("DEL", keys.of_group(number, kind)) for number in range(keys.groups) for kind in ("sums", "unsummed"))
    for record in _records(path):
        if isinstance(record, Ids):
            apply(redis, writes)
            writes.clear()
            (key,) = keys.of_ads("ids", [record.ad_id])
            redis.send(("HSET", key, number, page) for number, page in record.pages.items())
        elif isinstance(record, Sums | Members) or (isinstance(record, Ad) and record.is_group):
            _write_grouping(redis, keys, record)
        elif isinstance(record, Ad):
            _write_ad(writes, keys, record)
            if (ads := ads + 1) % _ADS_AT_ONCE == 0:
                apply(redis, writes)
                writes.clear()
                progress(_ADS_AT_ONCE)
    apply(redis, writes)
    _import_announcements(redis, keys, groups)
    _import_announcements(redis, keys.for_groups, header.of_groups)
    # Positions go last, so that an import that was cut short can simply be run again.
    writes = {number: Write() for number in range(keys.groups)}  # type: ignore[assignment]
    for number, places in enumerate(positions):
        writes[number].values = {
            keys.of_partition(number, "position", p): place.encode() for p, place in places.items()
        }
    apply(redis, {number: write for number, write in writes.items() if write.values or write.commands})
    return ads


def _import_announcements(redis: Connection, keys: Keys, groups: list[Group]) -> None:
    """Each goes to the group that its ad now has."""

    def writing(report: IncidentReport) -> IncidentWrites:
        (number,) = keys.groups_of([report.series])
        return IncidentWrites(writes[number], keys, number)

    redis.send(("DEL", keys.of_group(number, "ended")) for number in range(keys.groups))
    for group in groups:
        writes = defaultdict[int, Write](Write)
        for report in map(decode_report, group.outbox.values()):
            writing(report).announce(report, 0)
        apply(redis, writes)
    writes = defaultdict(Write)
    for report in sorted(
        (decode_report(text) for group in groups for text in group.ended[::-1]), key=lambda each: each.bucket
    ):
        writing(report).list_ended([report])
    apply(redis, writes)


def _read_grouping(redis: Connection, keys: Keys) -> Iterator[Ad | Sums | Members]:
    for part in _read_ads(redis, keys.for_groups):
        yield from (msgspec.structs.replace(each, is_group=True) for each in part)
    sums = RedisSums(redis, keys)
    while not sums.fold()[1]:
        pass
    buckets, dropped = sums.buckets()
    yield from (Sums(sums.read([bucket]).tobytes(), dropped) for bucket in sorted(buckets))
    for name in sums.names():
        asked = (("ZRANGE", keys.of_members(number, name), 0, -1, "WITHSCORES") for number in range(keys.groups))
        if flat := list(chain.from_iterable(redis.send(asked))):
            pairs = list(zip(map(bytes.decode, flat[::2]), map(float, flat[1::2]), strict=True))
            yield from (Members(name, dict(pairs[start : start + 10_000])) for start in range(0, len(pairs), 10_000))


def _write_grouping(redis: Connection, keys: Keys, record: Ad | Sums | Members) -> None:
    writes = defaultdict[int, Write](Write)
    if isinstance(record, Ad):
        _write_ad(writes, keys.for_groups, record)
    elif isinstance(record, Sums):
        writes[0].add("APPEND", keys.of_group(0, "unsummed"), record.records)
        writes[0].values[keys.for_groups.of_group(0, "dropped")] = b"%d" % record.dropped
    else:
        for (ad_id, weight), number in zip(record.weights.items(), keys.groups_of(record.weights), strict=True):
            writes[number].add("ZADD", keys.of_members(number, record.name), weight, ad_id)
        for number, write in writes.items() if record.name != ALL else ():
            write.add("HSET", keys.of_group(number, "names"), record.name, "")
    apply(redis, writes)
    if isinstance(record, Sums):
        RedisSums(redis, keys).fold()


def _read_ids(redis: Connection, keys: Keys, ad_ids: list[str]) -> Iterator[Ids]:
    names = keys.of_ads("ids", ad_ids)
    for ad_id, key, size in zip(ad_ids, names, redis.send(("HLEN", key) for key in names), strict=True):
        for start in range(0, size, _PAGES_AT_ONCE):
            numbers = range(start, min(start + _PAGES_AT_ONCE, size))
            pages = zip(numbers, redis.send([("HMGET", key, *numbers)])[0], strict=True)
            yield Ids(ad_id, {number: page for number, page in pages if page is not None})


def _read_groups(redis: Connection, keys: Keys) -> list[Group]:
    groups = defaultdict[int, Group](lambda: Group(0, {}, {}))
    for kind in ("position", "outbox"):
        for key in redis.scan(f"{keys.prefix}:{{[0-9]*}}:{kind}:*"):
            tag, found, partition = key.decode(errors="replace").removeprefix(f"{keys.prefix}:").split(":", 2)
            if found != kind:
                continue  # An ad whose id looks like the rest of such a key.
            group, (value,) = (
                groups[int(tag.strip("{}"))],
                redis.send([("GET" if kind == "position" else "HGETALL", key)]),
            )
            if kind == "position":
                group.positions[int(partition)] = Position.decode(value)
            else:
                group.outbox |= {field.decode(): message.decode() for field, message in value.items()}
    ended = redis.send(("LRANGE", keys.of_group(number, "ended"), 0, -1) for number in range(keys.groups))
    return [
        msgspec.structs.replace(groups[number], number=number, ended=list(map(bytes.decode, ended[number])))
        for number in range(keys.groups)
    ]


def _read_ads(redis: Connection, keys: Keys) -> Iterator[list[Ad]]:
    for group in range(keys.groups):
        (members,) = redis.send([("ZRANGE", keys.of_group(group, "ads"), 0, -1)])
        for start in range(0, len(members), _ADS_AT_ONCE):
            ad_ids = [member.decode() for member in members[start : start + _ADS_AT_ONCE]]
            fields, incidents = list(map(field_of, subjects := subjects_of(ad_ids))), defaultdict(list)
            activities, reports, untils = redis.send(
                [
                    ("ZMSCORE", keys.of_group(group, "ads"), *ad_ids),
                    ("HMGET", keys.of_group(group, "open"), *fields),
                    ("ZMSCORE", keys.of_group(group, "open-until"), *fields),
                ]
            )
            for subject, report, until in zip(subjects, reports, untils, strict=True):
                if report:
                    incidents[subject.series].append((report.decode(), float(until or 0)))
            found = {kind: redis.get_many(keys.of_ads(kind, ad_ids)) for kind in AD_VALUES}
            found["window"] = [window and window[TOKEN_BYTES:] for window in found["window"]]
            yield [
                Ad(
                    ad_id,
                    float(activities[ad] or 0),
                    {kind: value for kind, values in found.items() if (value := values[ad])},
                    incidents[ad_id],
                )
                for ad, ad_id in enumerate(ad_ids)
            ]


def _write_ad(writes: dict[int, Write], keys: Keys, ad: Ad) -> None:
    (group,) = keys.groups_of([ad.ad_id])
    write = writes[group]
    for kind in AD_KEYS:
        if value := ad.values.get(kind):
            write.values[keys.of_ads(kind, [ad.ad_id])[0]] = (
                os.urandom(TOKEN_BYTES) + value if kind == "window" else value
            )
        else:
            write.add("DEL", *keys.of_ads(kind, [ad.ad_id]))
    write.add("ZADD", keys.of_group(group, "ads"), ad.activity, ad.ad_id)
    for text, until in [(ad.incident, ad.incident_until or 0)] if ad.incident else ad.incidents:
        report = decode_report(text)
        IncidentWrites(write, keys, group).set_open(Subject.of(report), OpenIncident(report, int(until)))


def _regroup(groups: list[Group], count: int) -> list[dict[int, Position]]:
    if len(groups) == count:
        return [group.positions for group in groups]
    if any(group.positions != groups[0].positions for group in groups):
        raise StateError(
            f"This export was made after a crash, and can only be imported with --redis-groups {len(groups)}."
        )
    return [groups[0].positions] * count


def _check(path: Path) -> tuple[Header, list[Group]]:
    """Read the whole file before anything is written."""
    rest = [record for record in _records(path) if not isinstance(record, Ad | Ids | Sums | Members)]
    if len(rest) < 3 or not isinstance(rest[0], Header) or not isinstance(rest[-1], End):
        raise InputError(f"{path} is not a whole file from `ctronline state export`.")
    return rest[0], [record for record in rest if isinstance(record, Group)]


def _records(path: Path) -> Iterator[Header | Ad | Ids | Sums | Members | Group | End]:
    decode = msgspec.json.Decoder(Header | Ad | Ids | Sums | Members | Group | End).decode
    try:
        with gzip.open(path) as file:
            while line := file.readline(_MAX_LINE):
                record = decode(line)
                if isinstance(record, Header) and record.version > _VERSION:
                    raise InputError(f"{path} is from a newer ctronline. Upgrade this one.")
                yield record
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a whole file from `ctronline state export`: {error}") from None
