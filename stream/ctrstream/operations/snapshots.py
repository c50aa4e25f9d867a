"""All of a fleet's state in one file, and back. docs/state.md describes the format."""

import gzip
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from ctronline.errors import InputError, StateError
from ctrstream.files.writing import replacing
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import AD_KEYS, GroupKey, Keys
from ctrstream.stores.layout import Layout, claim_layout, read_layout
from ctrstream.stores.positions import Position
from ctrstream.stores.view import TOKEN_BYTES
from ctrstream.stores.writes import Write, apply

_VERSION = 1
_ADS_AT_ONCE = 500
_MAX_LINE = 256 << 20


class Header(msgspec.Struct, tag="ctronline-state", tag_field="record"):
    version: int
    layout: Layout


class Ad(msgspec.Struct, tag="ad", tag_field="record"):
    ad_id: str
    activity: float
    values: dict[str, bytes]  # By kind of key. The window is without its token.
    incident: str | None
    incident_until: float | None


class Group(msgspec.Struct, tag="group", tag_field="record"):
    number: int
    positions: dict[int, Position]  # By partition.
    outbox: dict[str, str]


class End(msgspec.Struct, tag="end", tag_field="record"):
    ads: int


def export_state(redis: Connection, keys: Keys, path: Path, progress: Callable[[float], None]) -> int:
    """Returns the number of ads. Fails if a worker moves any position meanwhile."""
    if (layout := read_layout(redis, keys.prefix)) is None:
        raise StateError(f"There is no state under the Redis prefix {keys.prefix!r}.")
    groups, ads = _read_groups(redis, keys), 0
    with replacing(path) as draft, gzip.open(draft, "wb", compresslevel=1) as file:
        file.write(msgspec.json.encode(Header(_VERSION, layout)) + b"\n")
        for part in _read_ads(redis, keys):
            file.write(msgspec.json.Encoder().encode_lines(part))
            ads += len(part)
            progress(len(part))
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
    claim_layout(redis, keys, msgspec.structs.replace(header.layout, redis_groups=keys.groups))
    writes, ads = defaultdict[int, Write](Write), 0
    for record in _records(path):
        if isinstance(record, Ad):
            _write_ad(writes, keys, record)
            if (ads := ads + 1) % _ADS_AT_ONCE == 0:
                apply(redis, writes)
                writes.clear()
                progress(_ADS_AT_ONCE)
    apply(redis, writes)
    # Positions go last, so that an import that was cut short can simply be run again.
    writes = {number: Write() for number in range(keys.groups)}  # type: ignore[assignment]
    for number, places in enumerate(positions):
        writes[number].values = {
            keys.of_partition(number, "position", p): place.encode() for p, place in places.items()
        }
    for group in groups:
        for field, message in group.outbox.items():
            writes[0].add("HSET", keys.of_partition(0, "outbox", 0), field, message)
    apply(redis, {number: write for number, write in writes.items() if write.values or write.commands})
    return ads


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
    return [msgspec.structs.replace(groups[number], number=number) for number in range(keys.groups)]


def _read_ads(redis: Connection, keys: Keys) -> Iterator[list[Ad]]:
    for group in range(keys.groups):
        (members,) = redis.send([("ZRANGE", keys.of_group(group, "ads"), 0, -1)])
        for start in range(0, len(members), _ADS_AT_ONCE):
            ad_ids = [member.decode() for member in members[start : start + _ADS_AT_ONCE]]
            asked: tuple[tuple[str, GroupKey], ...] = (("ZMSCORE", "ads"), ("HMGET", "open"), ("ZMSCORE", "open-until"))
            activities, incidents, untils = redis.send(
                (name, keys.of_group(group, kind), *ad_ids) for name, kind in asked
            )
            found = {kind: redis.get_many(keys.of_ads(kind, ad_ids)) for kind in AD_KEYS}
            found["window"] = [window and window[TOKEN_BYTES:] for window in found["window"]]
            yield [
                Ad(
                    ad_id,
                    float(activities[ad] or 0),
                    {kind: value for kind, values in found.items() if (value := values[ad])},
                    incidents[ad] and incidents[ad].decode(),
                    untils[ad] and float(untils[ad]),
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
    if ad.incident:
        write.add("HSET", keys.of_group(group, "open"), ad.ad_id, ad.incident)
        write.add("ZADD", keys.of_group(group, "open-until"), ad.incident_until or 0, ad.ad_id)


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
    rest = [record for record in _records(path) if not isinstance(record, Ad)]
    if len(rest) < 3 or not isinstance(rest[0], Header) or not isinstance(rest[-1], End):
        raise InputError(f"{path} is not a whole file from `ctronline state export`.")
    return rest[0], [record for record in rest if isinstance(record, Group)]


def _records(path: Path) -> Iterator[Header | Ad | Group | End]:
    decode = msgspec.json.Decoder(Header | Ad | Group | End).decode
    try:
        with gzip.open(path) as file:
            while line := file.readline(_MAX_LINE):
                record = decode(line)
                if isinstance(record, Header) and record.version > _VERSION:
                    raise InputError(f"{path} is from a newer ctronline. Upgrade this one.")
                yield record
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a whole file from `ctronline state export`: {error}") from None
