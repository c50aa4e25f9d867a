"""An ad's window and forecast, worked out from its stored state."""

import math
from typing import Any

import msgspec
import polars as pl

from ctronline.surface import (
    AS_STORED,
    SETTLED,
    Estimated,
    Estimator,
    States,
    StoredState,
    Want,
    blank_events,
    events_of,
    is_told,
    labels_of_group,
    report,
    stage_of,
)
from ctrstream.ui.web.answers import Forecast, GroupWindow, Window
from ctrstream.wire.encoding import json_lines
from ctrstream.wire.messages import GroupRow, Row

_DEFAULT_HORIZON = {"day": 14, "hour": 24}
_SAME_WITHIN = 1e-3  # Another CPU may round differently.
_OTHER_SETTINGS = (
    "These estimates differ from the ones that a worker last sent for this ad, because the model or the holidays have "
    "changed since. They will agree after its next event."
)

ROW_DECODERS = {False: msgspec.json.Decoder(Row), True: msgspec.json.Decoder(GroupRow)}  # By whether of groups.
_decode_forecast = msgspec.json.Decoder(Forecast).decode_lines


def read_window(estimator: Estimator, name: str, stored: StoredState, horizon: int | None, published: Any) -> Any:
    """A `Window` or a `GroupWindow`. `published` is its row in the feed."""
    names, states = pl.Series([name]), estimator.codec.decode([name], [stored])
    estimator = _with_stored_lag(estimator, states)
    # Before advancing, which would judge them again by our rules instead of the workers'.
    incidents = [
        report(estimator, states, 0, each) for each in states.extras[0].incidents if is_told(estimator, states, 0, each)
    ]
    estimated = Estimated(
        estimator, names, states, estimator.advance(states, blank_events(0), Want(finish=True), arrival=AS_STORED)
    )
    unsettled = json_lines(estimated.rows.filter(stage_of(pl.col("revision")) != SETTLED))
    rows = ROW_DECODERS[estimator.of_groups].decode_lines(unsettled)
    forecast = _decode_forecast(json_lines(estimated.forecast(horizon or _DEFAULT_HORIZON[estimator.interval])))
    differs = published is not None and any(_contradicts(row, published) for row in rows)
    kind, labels = (GroupWindow, labels_of_group(name)) if estimator.of_groups else (Window, states.extras[0].labels)
    return kind(name, rows, forecast, incidents, _OTHER_SETTINGS if differs else None, labels, False)


def _with_stored_lag(estimator: Estimator, states: States) -> Estimator:
    """The window shows the workers' lag. Under a shorter one, its first rows would pass for settled."""
    return estimator.with_lag(max(int(states.window_counts(0)["bucket"][-1]) - int(states.windows["first_open"][0]), 0))


def _contradicts(ours: Row, theirs: Row) -> bool:
    """Under the same settings, the same events give the same row."""
    same_events = ours.bucket == theirs.bucket and events_of(ours.revision) == events_of(theirs.revision)
    return same_events and not all(
        math.isclose(getattr(ours, name), getattr(theirs, name), rel_tol=_SAME_WITHIN)
        for name in ("ctr", "ctr_low", "ctr_high", "next_ctr")
    )
