"""Events as arrays, and what can become of one."""

import hashlib
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctronline.events.timestamps import EARLIEST, LATEST, TimeKind

Records = NDArray[Any]  # A structured array. Each use names its dtype.

MAX_COUNT = 10**12  # Of an event, and of a bucket's total.
MAX_ID_BYTES = 512
NO_CALENDAR = NO_LABELS = -1
NO_HOUR = -(2**31)

EVENT = np.dtype(
    [
        ("time", "i8"),  # Milliseconds, to be read as `time_kind` says.
        ("received", "i8"),  # The instant against which an event counts as being in the future.
        ("first_sent", "i8"),  # For an event that `replay` sent again, when the original came. Otherwise 0.
        ("impressions", "i8"),
        ("clicks", "i8"),
        ("key", "u8"),  # A digest of an id that is the event's own, or 0.
        ("stream", "u8"),  # A digest of an id that it shares with others, among which `sequence` rises, or 0.
        ("sequence", "u4"),
        ("labels", "i4"),  # Index into the batch's label maps, or NO_LABELS.
        ("ad", "i4"),  # Index into the batch's ad ids.
        ("bucket", "i4"),
        ("hour", "i4"),  # Where buckets are days and the event is one hour's total, that hour. Otherwise NO_HOUR.
        ("calendar", "i2"),  # Index of the calendar that the event names, or NO_CALENDAR.
        ("time_kind", "u1"),
        ("has_impressions", "?"),
        ("has_clicks", "?"),
        ("replace", "?"),
        ("total_of", "u1"),  # The `per_day` of the interval that its counts are the whole of, or 0.
        ("outcome", "u1"),
    ],
    align=True,
)


class Outcome(IntEnum):
    """An event stays ACCEPTED until some check gives a reason to reject it."""

    ACCEPTED = 0
    MALFORMED = 1
    BAD_ID = 2
    BAD_TIMESTAMP = 3
    BARE_DATE = 4
    BAD_COUNT = 5
    NO_COUNTS = 6
    BAD_MODE = 7
    BAD_TYPE = 8
    UNKNOWN_CALENDAR = 9
    OTHER_CALENDAR = 10
    FUTURE = 11
    TOO_LATE = 12
    BAD_LABELS = 13
    BACKFILLED = 14
    BAD_STATE = 15
    OTHER_PERIOD = 16
    # These are not rejections.
    DUPLICATE = 17
    SKIPPED = 18  # It was counted before a restart, or will be when it is read again.

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Outcome.ACCEPTED: "accepted",
    Outcome.MALFORMED: "not a JSON event",
    Outcome.BAD_ID: f"ad_id must be text of 1 to {MAX_ID_BYTES} bytes",
    Outcome.BAD_TIMESTAMP: "timestamp must be ISO 8601, or epoch seconds or milliseconds, in the years 1900 to 2199",
    Outcome.BARE_DATE: "hourly buckets need a time of day; for daily data use the interval 'day'",
    Outcome.BAD_COUNT: "counts and bucket totals must be whole numbers up to 10^12, and a replacement not negative",
    Outcome.NO_COUNTS: "an event needs impressions, clicks or a type",
    Outcome.BAD_MODE: "mode must be 'add' or 'replace', and total_of 'day' or 'hour'",
    Outcome.BAD_TYPE: "type must be 'impression' or 'click', and cannot be combined with counts or 'replace'",
    Outcome.UNKNOWN_CALENDAR: "the event names a calendar that the settings do not define",
    Outcome.OTHER_CALENDAR: "the ad keeps the calendar of its first event, and this event names another",
    Outcome.FUTURE: "the bucket is more than one ahead of when the event was received; check the sender's clock",
    Outcome.TOO_LATE: "the bucket has settled; a larger lag accepts later events",
    Outcome.BAD_LABELS: "labels must map at most 8 names like campaign_id to texts of at most 128 characters",
    Outcome.BACKFILLED: "a backfill gave this bucket's totals, which may include this event; "
    "if they do not, run `ctronline replay --reason backfilled`",
    Outcome.OTHER_PERIOD: "this is an hour's total, but its day has counts that are not known by the hour; "
    "publish the day's total, or give --mode add for further counts",
    Outcome.BAD_STATE: "the ad's stored state cannot be used; `ctronline state reset AD`, then `ctronline replay`",
    Outcome.DUPLICATE: "this event_id, or this total, was counted already",
    Outcome.SKIPPED: "read again after a restart",
}


def blank_events(count: int) -> Records:
    """None of them counts as being in the future until its `received` is set."""
    events = np.zeros(count, EVENT)
    events["received"], events["calendar"], events["labels"] = LATEST, NO_CALENDAR, NO_LABELS
    events["hour"] = NO_HOUR
    return events


def reject(events: Records, where: NDArray[np.bool_], outcome: Outcome) -> None:
    """Give `outcome` to the chosen events, unless they already have a reason."""
    if where.any():
        events["outcome"][where & (events["outcome"] == Outcome.ACCEPTED)] = outcome


def check_values(events: Records) -> None:
    """Reject events whose times or counts are out of range."""
    time, impressions, clicks = events["time"], events["impressions"], events["clicks"]
    reject(
        events, (events["time_kind"] == TimeKind.INVALID) | (time < EARLIEST) | (time >= LATEST), Outcome.BAD_TIMESTAMP
    )
    least = np.where(events["replace"], 0, -MAX_COUNT)
    out_of_range = (np.minimum(impressions, clicks) < least) | (np.maximum(impressions, clicks) > MAX_COUNT)
    reject(events, out_of_range, Outcome.BAD_COUNT)
    reject(events, ~(events["has_impressions"] | events["has_clicks"]), Outcome.NO_COUNTS)


def rejected(events: Records) -> NDArray[np.intp]:
    return np.flatnonzero((events["outcome"] != Outcome.ACCEPTED) & (events["outcome"] < Outcome.DUPLICATE))


def event_key(event_id: str) -> int:
    """Never 0, which means no id. The two lowest bits are left for the kinds of count."""
    return int.from_bytes(hashlib.blake2b(event_id.encode(), digest_size=8).digest()) & ~3 or 4
