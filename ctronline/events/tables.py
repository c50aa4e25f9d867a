"""Data frames to events."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.calendar import Interval
from ctronline.errors import InputError
from ctronline.events.labels import parse_labels
from ctronline.events.records import (
    MAX_ID_BYTES,
    NO_CALENDAR,
    NO_LABELS,
    Outcome,
    Records,
    blank_events,
    check_values,
    event_key,
    reject,
)
from ctronline.events.timestamps import SMALLEST_EPOCH, TimeKind, parse_epochs, parse_timestamp

FIELDS = (
    "ad_id",
    "timestamp",
    "impressions",
    "clicks",
    "type",
    "mode",
    "calendar",
    "labels",
    "event_id",
    "event_sequence",
    "total_of",
    "ctronline_origin",
    "ctronline_sent",
)
_UNKNOWN = -2


class EventTable(NamedTuple):
    ad_ids: pl.Series
    events: Records  # EVENT, one for each row of the frame. Those that cannot be used say why in their outcome.
    labels: Sequence[dict[str, str]] = ()


def read_events(frame: pl.DataFrame, calendar_names: Sequence[str], *, replace: bool = False) -> EventTable:
    """Check a frame that has some of `FIELDS`, as text or in their natural types.

    `replace` is the mode of events that state none.
    """
    _require_columns(frame)
    events = blank_events(frame.height)
    events["replace"] = replace
    ad_ids = _read_ids(frame["ad_id"], events)
    events["time"], events["time_kind"] = _read_times(frame["timestamp"])
    for name in {"impressions", "clicks"}.intersection(frame.columns):
        _read_counts(frame[name], events)

    stated_replace = np.zeros(frame.height, bool)
    if (mode := _read_choice(frame, "mode", ("add", "replace"))) is not None:
        reject(events, mode == _UNKNOWN, Outcome.BAD_MODE)
        stated_replace = mode == 1
        events["replace"] = stated_replace | (replace & (mode != 0))
    if (kind := _read_choice(frame, "type", ("impression", "click"))) is not None:
        mixed = (kind >= 0) & (events["has_impressions"] | events["has_clicks"] | stated_replace)
        reject(events, (kind == _UNKNOWN) | mixed, Outcome.BAD_TYPE)
        for index, name in enumerate(("impressions", "clicks")):
            events[name][kind == index], events[f"has_{name}"][kind == index] = 1, True
        events["replace"][kind >= 0] = False
    if (period := _read_choice(frame, "total_of", list(Interval))) is not None:
        reject(events, period == _UNKNOWN, Outcome.BAD_MODE)
        for index, interval in enumerate(Interval):
            events["total_of"][period == index] = interval.per_day
    if (calendar := _read_choice(frame, "calendar", calendar_names, exact=True)) is not None:
        reject(events, calendar == _UNKNOWN, Outcome.UNKNOWN_CALENDAR)
        events["calendar"] = np.maximum(calendar, NO_CALENDAR)
    check_values(events)
    _read_event_ids(frame, events)
    return EventTable(ad_ids, events, _read_labels(frame, events))


def _require_columns(frame: pl.DataFrame) -> None:
    needed = ("ad_id", "timestamp") if "type" in frame.columns else FIELDS[:4]
    if missing := [name for name in needed if name not in frame.columns]:
        raise InputError(
            f"Missing column{'s' * (len(missing) > 1)} {', '.join(missing)}. Events need ad_id, timestamp, and either "
            f"impressions and clicks or type. Found: {', '.join(map(repr, frame.columns[:20]))}."
        )


def _read_ids(column: pl.Series, events: Records) -> pl.Series:
    ids = column.cast(pl.String).fill_null("")
    unusable = ~ids.str.len_bytes().is_between(1, MAX_ID_BYTES)
    if unusable.any():
        reject(events, unusable.to_numpy(), Outcome.BAD_ID)
        ids = ids.set(unusable, "")
    distinct, events["ad"] = factorise(ids)
    return distinct


def factorise(texts: pl.Series) -> tuple[pl.Series, NDArray[np.int32]]:
    distinct = texts.unique(maintain_order=True)
    return distinct, texts.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).to_numpy()


def _read_times(column: pl.Series) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    if column.dtype.is_numeric():
        return parse_epochs(column.cast(pl.Float64).to_numpy())
    if column.dtype in (pl.Date, pl.Datetime):
        zoned = isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone is not None
        kind = TimeKind.DATE if column.dtype == pl.Date else TimeKind.INSTANT if zoned else TimeKind.LOCAL
        kinds = np.where(column.is_null().to_numpy(), TimeKind.INVALID, kind).astype(np.uint8)
        return column.dt.epoch("ms").fill_null(0).to_numpy(), kinds

    texts, places = factorise(column.cast(pl.String).fill_null(""))
    numbers = texts.str.strip_chars().cast(pl.Float64, strict=False).to_numpy()
    times, kinds = parse_epochs(numbers)
    if len(worded := np.flatnonzero(~(numbers >= SMALLEST_EPOCH))):
        times[worded], kinds[worded] = zip(*map(parse_timestamp, texts.gather(worded)), strict=True)
    return times[places], kinds[places]


def _read_counts(column: pl.Series, events: Records) -> None:
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = column.cast(pl.String).str.strip_chars().replace("", None)
    elif column.dtype.is_float():
        column = column.fill_nan(None)
    given = column.is_not_null().to_numpy()
    numbers = column.cast(pl.Float64, strict=False).to_numpy()
    whole = (np.abs(numbers) < 2.0**53) & (numbers == np.floor(numbers))
    reject(events, given & ~whole, Outcome.BAD_COUNT)
    events[column.name], events[f"has_{column.name}"] = np.where(whole, numbers, 0), given


def _read_choice(
    frame: pl.DataFrame, name: str, choices: Sequence[str], exact: bool = False
) -> NDArray[np.int16] | None:
    """Each row's index in `choices`, -1 where it is blank, or `_UNKNOWN`. None if no row has a value."""
    if not has_values(frame, name):
        return None
    texts, places = factorise(frame[name].cast(pl.String).fill_null(""))
    known = {"": -1} | {choice: index for index, choice in enumerate(choices)}
    words = (text.strip() if exact else text.strip().lower() for text in texts)
    return np.array([known.get(word, _UNKNOWN) for word in words], np.int16)[places]


def _read_event_ids(frame: pl.DataFrame, events: Records) -> None:
    if has_values(frame, "event_id"):
        events["key"] = _keys(frame["event_id"])
    if has_values(frame, "event_sequence"):
        sequences = frame["event_sequence"].fill_null(0).cast(pl.UInt32, strict=False)
        reject(events, sequences.is_null().to_numpy(), Outcome.BAD_COUNT)
        events["sequence"] = sequences.fill_null(0).to_numpy()
        numbered = events["sequence"] > 0
        events["stream"][numbered], events["key"][numbered] = events["key"][numbered], 0
    if has_values(frame, "ctronline_origin"):
        origins = _keys(frame["ctronline_origin"])
        events["key"] = np.where(origins, origins, events["key"])
    if has_values(frame, "ctronline_sent"):
        events["first_sent"] = frame["ctronline_sent"].cast(pl.Int64, strict=False).fill_null(0).to_numpy()


def _keys(ids: pl.Series) -> NDArray[np.uint64]:
    return np.array([event_key(text) if text else 0 for text in ids.cast(pl.String).to_list()], np.uint64)


def _read_labels(frame: pl.DataFrame, events: Records) -> list[dict[str, str]]:
    """From a column of JSON objects, or of structs."""
    if not has_values(frame, "labels"):
        return []
    column = frame["labels"]
    column = column.struct.json_encode() if isinstance(column.dtype, pl.Struct) else column.cast(pl.String)
    texts, places = factorise(column.fill_null(""))
    labels = [parse_labels(text) if text else {} for text in texts.to_list()]
    reject(events, np.array([each is None for each in labels])[places], Outcome.BAD_LABELS)
    events["labels"] = np.where(np.array(list(map(bool, labels)))[places], places, NO_LABELS)
    return [each or {} for each in labels]


def has_values(frame: pl.DataFrame, name: str) -> bool:
    return name in frame.columns and frame[name].null_count() < frame.height
