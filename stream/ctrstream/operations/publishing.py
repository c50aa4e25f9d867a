"""Events to the events topic."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import msgspec
import numpy as np
import polars as pl

from ctronline import Interval
from ctronline.surface import NO_CALENDAR, NO_LABELS, Outcome, Records, TimeKind
from ctrstream import brokers
from ctrstream.brokers.base import Producer
from ctrstream.brokers.fitted import FittedProducer
from ctrstream.factory import calendar_names
from ctrstream.pipeline import Batch
from ctrstream.settings import Settings
from ctrstream.wire.messages import Event

_MESSAGES_IN_FLIGHT = 20_000
_PERIODS = {0: None} | {interval.per_day: str(interval) for interval in Interval}


class Publisher:
    """Events without an id of their own get `source` and a running number, so that sending them again counts none."""

    def __init__(self, producer: Producer, settings: Settings, source: str) -> None:
        self._producer, self._settings, self._source = producer, settings, source
        self.sent = 0

    def send(self, batch: Batch, event_ids: pl.Series | None = None) -> None:
        """One event a message, keyed by ad. Returns once Kafka has them."""
        usable = np.flatnonzero(batch.events["outcome"] == Outcome.ACCEPTED)
        for start in range(0, len(usable), _MESSAGES_IN_FLIGHT):
            events = self._as_events(batch, usable[start : start + _MESSAGES_IN_FLIGHT], event_ids)
            keys = [str(event.ad_id).encode() for event in events]
            self._producer.send(self._settings.writable_topic, keys, list(map(msgspec.json.encode, events)))
            self._producer.flush()
            self.sent += len(events)

    def _as_events(self, batch: Batch, part: Records, event_ids: pl.Series | None) -> list[Event]:
        """Each states its mode, so that the worker's default cannot change its meaning."""
        events = batch.events[part]
        columns = pl.DataFrame({name: np.ascontiguousarray(events[name]) for name in events.dtype.names or ()})
        own_id = pl.lit(None if event_ids is None else event_ids[part], pl.String).replace("", None)
        moment, kind, has_id = pl.col("time").cast(pl.Datetime("ms")), pl.col("time_kind"), own_id.is_not_null()
        number, is_total = self.sent + 1 + pl.int_range(pl.len()), pl.col("replace") & (pl.col("total_of") > 0)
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
            calendar=_choose(pl.col("calendar"), calendar_names(self._settings)),
            event_id=own_id.fill_null(self._source),
            event_sequence=pl.when(~has_id).then(number).when(pl.col("sequence") > 0).then("sequence"),
            total_of=pl.col("total_of").replace_strict(_PERIODS, return_dtype=pl.String),
            # A sequence cannot tell which of its events were rejected, as `replay` must. A total needs no id.
            ctronline_origin=pl.when(~has_id & ~is_total).then(pl.format("{}/{}", pl.lit(self._source), number)),
            ctronline_sent=None,
            labels="labels",
            ctronline=1,  # So that a worker's field mapping leaves these alone.
        )
        values = {name: fields[name].to_list() for name in Event.__struct_fields__}
        values["labels"] = [None if index == NO_LABELS else batch.labels[index] for index in values["labels"]]
        return list(map(Event, *values.values()))


@contextmanager
def publisher(settings: Settings, source: str) -> Iterator[Publisher]:
    with ExitStack() as resources:
        broker = resources.enter_context(closing(brokers.connect(settings)))
        broker.create_topics([settings.writable_topic])
        producer = FittedProducer(broker, [settings.writable_topic])
        yield Publisher(resources.enter_context(closing(producer)), settings, source)


def _choose(indices: pl.Expr, names: Sequence[str]) -> pl.Expr:
    return indices.replace_strict({NO_CALENDAR: None, **dict(enumerate(names))}, return_dtype=pl.String)
