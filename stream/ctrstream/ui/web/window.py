"""An ad's window and forecast, worked out from its stored state."""

import math

import msgspec
import polars as pl

from ctronline.surface import (
    SETTLED,
    Estimated,
    Estimator,
    States,
    StoredState,
    Want,
    blank_events,
    events_of,
    report,
    stage_of,
)
from ctrstream.ui.web.answers import Forecast, Window
from ctrstream.wire.encoding import json_lines
from ctrstream.wire.messages import Row

_DEFAULT_HORIZON = {"day": 14, "hour": 24}
_SAME_WITHIN = 1e-3  # Another CPU may round differently.
_OTHER_SETTINGS = (
    "These estimates differ from the ones that a worker last sent for this ad, because the model or the holidays have "
    "changed since. They will agree after its next event."
)

_decode_rows = msgspec.json.Decoder(Row).decode_lines
_decode_forecast = msgspec.json.Decoder(Forecast).decode_lines


def read_window(
    estimator: Estimator, ad_id: str, stored: StoredState, horizon: int | None, published: Row | None
) -> Window:
    """`published` is the ad's row in the feed."""
    ad_ids, states = pl.Series([ad_id]), estimator.codec.decode([ad_id], [stored])
    estimator = _with_stored_lag(estimator, states)
    # Before advancing, which would judge them again by our rules instead of the workers'.
    incidents = [report(estimator, ad_id, states, 0, each) for each in states.extras[0].incidents]
    estimated = Estimated(estimator, ad_ids, states, estimator.advance(states, blank_events(0), Want(finish=True)))
    rows = _decode_rows(json_lines(estimated.rows.filter(stage_of(pl.col("revision")) != SETTLED)))
    forecast = estimated.forecast(horizon or _DEFAULT_HORIZON[estimator.interval])
    differs = published is not None and any(_contradicts(row, published) for row in rows)
    return Window(ad_id, rows, _decode_forecast(json_lines(forecast)), incidents, _OTHER_SETTINGS if differs else None)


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
