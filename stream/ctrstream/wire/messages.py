"""What the topics carry. `stream/schemas/` is generated from these types."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ctronline import Estimate
from ctronline.surface import Bucket, IncidentReport

MAX_MESSAGE_BYTES = 4 << 20
MAX_EVENTS_IN_MESSAGE = 20_000
MAX_NESTING = 200
MAX_REJECTED_BYTES = 512 << 10

Count = Annotated[int, Meta(ge=-(2**62), le=2**62)]
Rate = Annotated[float, Meta(ge=0, le=1)]


class Event(msgspec.Struct, gc=False, omit_defaults=True):
    """Impressions and clicks of one ad. A message holds one event or an array of them. Other fields are ignored."""

    ad_id: str | int
    timestamp: Annotated[str | int | float, Meta(description="ISO 8601, or epoch seconds or milliseconds.")]
    impressions: Count | None = None
    clicks: Count | None = None
    type: Annotated[str | None, Meta(description="'impression' or 'click': one raw event, in place of counts.")] = None
    mode: Annotated[str | None, Meta(description="'add' to the bucket, or 'replace' its total.")] = None
    calendar: Annotated[str | None, Meta(description="A calendar from the settings. The ad keeps its first.")] = None
    event_id: Annotated[str | int | None, Meta(description="The producer's own id of this event.")] = None
    event_sequence: Annotated[
        Annotated[int, Meta(ge=1, lt=2**32)] | None,
        Meta(description="Where many events share an event_id: a number that rises from each to the next."),
    ] = None
    total_of: Annotated[
        str | None,
        Meta(description="'day' or 'hour': the counts are that whole period's, so they are not counted twice."),
    ] = None
    ctronline_origin: Annotated[
        str | None, Meta(description="Set by `publish` and `replay`: an id of this event alone, in place of event_id.")
    ] = None
    ctronline_sent: Annotated[
        Annotated[int, Meta(ge=1, le=2**62)] | None,
        Meta(description="Set by `replay`: when the original came, in epoch milliseconds, or 1 if that is not known."),
    ] = None
    labels: Annotated[
        dict[str, str | int | None] | None,
        Meta(description="Up to 8, such as campaign or country. Incidents get them."),
    ] = None
    ctronline: Annotated[
        Literal[1] | None, Meta(description="Says that the fields have these names, whatever mapping the reader has.")
    ] = None


_ON_THE_WIRE: dict[object, object] = {
    date | datetime: Bucket,
    float: Rate,
    float | None: Rate | None,
}
Row: Any = msgspec.defstruct(
    "Estimate",
    [("ad_id", str), *((name, _ON_THE_WIRE.get(kind, kind)) for name, kind in Estimate.__annotations__.items())],
    namespace={"__doc__": "One ad's bucket. For each ad_id and bucket, the highest revision is the truth."},
    forbid_unknown_fields=True,
)

GroupRow: Any = msgspec.defstruct(
    "GroupEstimate",
    [("group", str), *((field.name, field.type) for field in msgspec.structs.fields(Row)[1:])],
    namespace={"__doc__": "One group's bucket. For each group and bucket, the highest revision is the truth."},
    forbid_unknown_fields=True,
)


class Rejection(msgspec.Struct, forbid_unknown_fields=True):
    """An event that could not be used. Topic, partition, offset and index identify it; it may be sent again."""

    reason: str
    detail: str
    topic: str
    partition: int
    offset: int
    index: Annotated[int | None, Meta(description="The event's place in its message, if that is an array.")]
    timestamp: Annotated[int, Meta(description="The Kafka record's, in epoch milliseconds.")]
    original: Annotated[bytes, Meta(description="The event's own bytes.")]
    truncated: Annotated[bool, Meta(description="Whether `original` was cut to fit the topic, or to 512 KiB.")]
    preview: Annotated[str, Meta(description="The start of `original`, as text.")]

    def place(self) -> str:
        return place_text(self.topic, self.partition, self.offset, self.index, self.timestamp)

    def encode(self, most_bytes: int) -> bytes:
        """With as much of the original as fits."""
        encoded = msgspec.json.encode(self)
        if (excess := len(encoded) - most_bytes) <= 0:
            return encoded
        kept = max(len(self.original) - 3 * (excess // 4 + 1), 0)  # Four characters of base64 hold three bytes.
        preview = self.preview if kept else ""
        return msgspec.json.encode(
            msgspec.structs.replace(self, original=self.original[:kept], truncated=True, preview=preview)
        )


def place_text(topic: str, partition: int, offset: int, index: int | None, timestamp: int) -> str:
    """Identifies an event, even in a topic that has been created again."""
    return f"{topic}/{partition}/{offset}/{index}/{timestamp}"


TOPICS = {
    "events": Event | list[Event],
    "estimates": Row,
    "groups": GroupRow,
    "alerts": IncidentReport,
    "rejected": Rejection,
}
