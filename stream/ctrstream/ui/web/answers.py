"""What the API answers with. Rows and incidents are the topics' own types."""

from typing import Annotated, Any, Literal

import msgspec
from fastapi import Response
from msgspec import Meta

from ctronline.surface import Bucket, IncidentReport
from ctrstream.wire.messages import GroupRow, Row

SCHEMA_REFERENCE = "#/components/schemas/{name}"


class Clicks(msgspec.Struct):
    """How they trail their impressions, in seconds of event time."""

    is_known: Annotated[bool, Meta(description="Until it is, new buckets stay incomplete.")]
    median_seconds: float
    complete_seconds: float
    stalled_seconds: Annotated[float, Meta(description="0 unless the whole fleet's clicks have stopped.")]


class Summary(msgspec.Struct):
    source: Annotated[
        Literal["workers", "demo", "nothing"], Meta(description="'nothing' until a worker has used this Redis prefix.")
    ]
    interval: str
    engine: str
    timezone: str
    ads: int
    active: Annotated[int, Meta(description="Ads that are not silent.")]
    open_incidents: int
    clicks_lost: Annotated[int, Meta(description="In ads' open drops.")]
    groups: Annotated[int, Meta(description="With `all`.")]
    open_group_incidents: int
    group_by: Annotated[list[str], Meta(description="The labels that have groups.")]
    clicks: Clicks
    data_age: Annotated[float | None, Meta(description="Seconds since a worker last took in events.")]
    reading_age: Annotated[
        float | None, Meta(description="Seconds since the workers were last known to have read everything.")
    ]


class Ad(msgspec.Struct):
    ad_id: str
    row: Annotated[Row | None, Meta(description="The newest complete row. Null until there is one.")]
    incident: Annotated[IncidentReport | None, Meta(description="The open one, if any. A drop comes before a spike.")]
    labels: dict[str, str]
    silent: bool


class Group(msgspec.Struct):
    group: str
    row: Annotated[GroupRow | None, Meta(description="The newest complete row. Null until there is one.")]
    incident: Annotated[IncidentReport | None, Meta(description="The open one, if any: a drop, a spike, or volume.")]
    silent: bool


class GroupPage(msgspec.Struct):
    total: Annotated[int, Meta(description="How many groups match.")]
    groups: list[Group]


class Ads(msgspec.Struct):
    ads: Annotated[list[Ad | None], Meta(description="In the order asked for. Null for an unknown ad.")]


class AdPage(msgspec.Struct):
    total: Annotated[int, Meta(description="How many ads match.")]
    ads: list[Ad]


class Ctr(msgspec.Struct):
    ad_id: str
    ctr: Annotated[float, Meta(description="The mean click probability in the bucket that holds the time.")]
    age: Annotated[int, Meta(description="How many buckets that lies after the ad's newest with evidence.")]
    stale: Annotated[bool, Meta(description="It is beyond the stored forecast, and `ctr` is that forecast's last.")]


class Ctrs(msgspec.Struct):
    ads: Annotated[list[Ctr | None], Meta(description="In the order asked for. Null for an ad without an estimate.")]


class Distribution(msgspec.Struct):
    ad_id: str
    alpha: float
    beta: float
    sample: Annotated[float, Meta(description="One draw from it.")]


class Distributions(msgspec.Struct):
    ads: Annotated[list[Distribution], Meta(description="In the order asked for. An unknown ad has a prior.")]


class Forecast(msgspec.Struct):
    """`ctr` is the underlying CTR. `expected_ctr` is the click probability, with the bucket's own noise."""

    bucket: Bucket
    horizon: int
    ctr: float
    ctr_low: float
    ctr_high: float
    trend_ctr: float
    expected_ctr: float
    expected_low: float
    expected_high: float


class Window(msgspec.Struct):
    ad_id: str
    rows: Annotated[list[Row], Meta(description="Oldest first, smoothed with the buckets there are.")]
    forecast: list[Forecast]
    incidents: Annotated[list[IncidentReport], Meta(description="Those that are open, or ended lately.")]
    warning: Annotated[str | None, Meta(description="Set when these rows differ from the workers'.")]
    labels: dict[str, str]
    silent: bool


GroupWindow: Any = msgspec.defstruct(
    "GroupWindow",
    [
        ("group", str),
        ("rows", list[GroupRow]),
        *((each.name, each.type) for each in msgspec.structs.fields(Window)[2:]),
    ],
)


class IncidentPage(msgspec.Struct):
    total: int
    incidents: list[IncidentReport]


class Problem(msgspec.Struct):
    detail: Annotated[str, Meta(description="What was wrong, and what to do.")]


ANSWERS = (
    Summary,
    Ad,
    Ads,
    AdPage,
    Ctr,
    Ctrs,
    Distributions,
    Group,
    GroupPage,
    GroupWindow,
    Window,
    IncidentPage,
    Problem,
)


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


def documented(answer: type[msgspec.Struct]) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for one of `ANSWERS`. FastAPI cannot describe msgspec's types itself."""

    def response(description: str, kind: type) -> dict[str, Any]:
        schema = {"$ref": SCHEMA_REFERENCE.format(name=kind.__name__)}
        return {"description": description, "content": {Json.media_type: {"schema": schema}}}

    return {
        200: response("The answer.", answer),
        "4XX": response("The request cannot be answered.", Problem),
        503: response("Redis is down, or its state cannot be read with this server's settings.", Problem),
    }
