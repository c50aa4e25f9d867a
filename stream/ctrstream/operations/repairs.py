"""Looking into stored state, and mending it."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from ctronline.errors import StateError
from ctronline.surface import bucket_text, report
from ctrstream.brokers.base import Broker, describe_events, locate
from ctrstream.settings import Settings
from ctrstream.stores.claims import recorded_estimator
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.layout import Source, read_layout, require_source
from ctrstream.stores.positions import NOWHERE, nearest_valid, read_positions
from ctrstream.stores.roster import Roster
from ctrstream.stores.view import RedisView
from ctrstream.stores.writes import Write, apply


def describe_fleet(redis: Connection, keys: Keys) -> dict[str, Any]:
    if (layout := read_layout(redis, keys.prefix)) is None:
        raise StateError(f"There is no state under the Redis prefix {keys.prefix!r}.")
    first_group = keys.of_partition(0, "position", 0)[:-1]
    partitions = sorted(int(key.removeprefix(first_group)) for key in redis.scan(first_group.decode() + "*"))
    offsets = {p: [each.offset for each in found] for p, found in read_positions(redis, keys, partitions).items()}
    census = RedisView(redis, keys).census()._asdict()
    return msgspec.to_builtins(layout) | census | {"next_offsets": {p: min(found) for p, found in offsets.items()}}


def describe_ad(redis: Connection, keys: Keys, settings: Settings, ad_id: str) -> dict[str, Any]:
    view, layout = RedisView(redis, keys), read_layout(redis, keys.prefix)
    if layout is None or (stored := view.state(ad_id)) is None:
        raise StateError(f"There is no state for the ad {ad_id!r}.")
    estimator = recorded_estimator(redis, keys, layout, settings)
    states = estimator.codec.decode([ad_id], [stored])
    window, extras, (row,) = states.windows[0], states.extras[0], view.feed("row", [ad_id])
    calendar = estimator.calendars.all[window["calendar"]]
    return {
        "ad_id": ad_id,
        "bytes": sum(map(len, stored)),
        "calendar": estimator.calendars.names[window["calendar"]],
        "accepted_events": states.accepted_events(0),
        "remembered_ids": int(states.window_counts(0)["ids"].sum() if window["id_pages"] else window["seen_size"]),
        "labels": extras.labels,
        "window": [
            {
                "bucket": bucket_text(calendar, estimator.interval, bucket),
                "impressions": impressions,
                "clicks": clicks,
                "events": events,
            }
            for impressions, clicks, events, bucket in states.window_counts(0)[
                ["impressions", "clicks", "events", "bucket"]
            ].tolist()
            if bucket >= window["first_open"]
        ],
        "incidents": [report(estimator, states, 0, incident) for incident in extras.incidents],
        "row": row and msgspec.json.decode(row),
    }


def remove_everything(redis: Connection, keys: Keys) -> int:
    """Only keys of the kinds that we write, in case another program shares the prefix. Returns how many."""
    removed = 0
    for pattern in (
        "{[0-9]*}:*",
        "window:*",
        "cloud:*",
        "row:*",
        "outlook:*",
        "beta:*",
        "ids:*",
        "groups:*",
        "replayed",
        "model",
        "layout",
    ):
        found: Iterator[bytes] = redis.scan(f"{keys.prefix}:{pattern}")
        while part := list(islice(found, 1000)):
            removed += sum(redis.send(("UNLINK", key) for key in part))
    return removed


def resume_reading(redis: Connection, keys: Keys, broker: Broker, topics: Sequence[str]) -> list[str]:
    """Move each position that Kafka cannot serve to the nearest that it can. Returns what was done, in words."""
    if layout := read_layout(redis, keys.prefix):
        require_source(layout, Source(broker.cluster_id(), topics[0]), keys.prefix)
    described = describe_events(broker, topics)
    bounds, writes, moves = broker.bounds(described.partitions), {group: Write() for group in range(keys.groups)}, []
    for partition, positions in read_positions(redis, keys, described.partitions).items():
        moved = {
            g: valid
            for g, old in enumerate(positions)
            if (valid := nearest_valid(old, described.id_of(partition), bounds[partition])) != old
        }
        for group, position in moved.items():
            writes[group].values[keys.of_partition(group, "position", partition)] = position.encode()
        if moved:
            before, after = min(positions[group].offset for group in moved), min(each.offset for each in moved.values())
            origin = "nowhere" if before == NOWHERE else f"offset {before}"
            topic, number = locate(topics, partition)
            moves.append(f"Partition {number}{f' of {topic}' * (len(topics) > 1)}: from {origin} to offset {after}.")
    apply(redis, {group: write for group, write in writes.items() if write.values})
    return moves


def move_deployment(redis: Connection, keys: Keys, broker: Broker, topics: Sequence[str]) -> list[str]:
    """Let the state follow another topic or cluster from now on."""
    if layout := read_layout(redis, keys.prefix):
        moved = msgspec.structs.replace(layout, source=Source(broker.cluster_id(), topics[0]))
        Roster(redis, keys, {"source": msgspec.to_builtins(moved.source)}).join()
        describe_events(broker, topics)
        redis.send([("SET", keys.of_fleet("layout"), msgspec.json.encode(moved))])
    return resume_reading(redis, keys, broker, topics)
