"""Events to the events topic."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Protocol

import msgspec
import numpy as np
import polars as pl

from ctronline.events import NO_CALENDAR, Outcome
from ctronline.timestamps import TimeKind
from ctrstream import brokers
from ctrstream.messages import Event
from ctrstream.pipeline import Batch
from ctrstream.settings import Settings

_MESSAGES_IN_FLIGHT = 20_000


class Publish(Protocol):
    def __call__(self, batch: Batch) -> int:
        """Send the usable events, one a message and keyed by ad. Returns how many, once Kafka has them."""


@contextmanager
def publisher(settings: Settings, calendar_names: Sequence[str]) -> Iterator[Publish]:
    topic = settings.topic("events")
    with ExitStack() as resources:
        broker = resources.enter_context(closing(brokers.connect(settings)))
        broker.create_topics([topic])
        producer = resources.enter_context(closing(broker.producer()))

        def publish(batch: Batch) -> int:
            events = _as_messages(batch, calendar_names)
            for start in range(0, len(events), _MESSAGES_IN_FLIGHT):
                part = events[start : start + _MESSAGES_IN_FLIGHT]
                producer.send(
                    topic, [str(event.ad_id).encode() for event in part], list(map(msgspec.json.encode, part))
                )
                producer.flush()
            return len(events)

        yield publish


def _as_messages(batch: Batch, calendar_names: Sequence[str]) -> list[Event]:
    """Each states its mode, so that the worker's default cannot change its meaning."""
    events = batch.events.compress(batch.events["outcome"] == Outcome.ACCEPTED)
    columns = pl.DataFrame({name: np.ascontiguousarray(events[name]) for name in events.dtype.names or ()})
    moment, kind = pl.col("time").cast(pl.Datetime("ms")), pl.col("time_kind")
    zone = pl.when(kind == int(TimeKind.INSTANT)).then(pl.lit("Z")).otherwise(pl.lit(""))
    fields = columns.select(
        ad_id=batch.ad_ids.gather(events["ad"]),
        timestamp=pl.when(kind == int(TimeKind.DATE))
        .then(moment.dt.date().cast(pl.String))
        .otherwise(moment.dt.strftime("%Y-%m-%dT%H:%M:%S%.f") + zone),
        impressions=pl.when("has_impressions").then("impressions"),
        clicks=pl.when("has_clicks").then("clicks"),
        type=None,
        mode=pl.when("replace").then(pl.lit("replace")).otherwise(pl.lit("add")),
        calendar=pl.col("calendar").replace_strict(
            {NO_CALENDAR: None, **dict(enumerate(calendar_names))}, return_dtype=pl.String
        ),
    )
    return [Event(*row) for row in fields.iter_rows()]
