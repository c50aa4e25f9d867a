"""Data as pandas and NumPy users hold it."""

import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ctronline

DAYS = pd.date_range("2026-01-05", periods=3)
PLAIN = {"ad_id": [str(uuid.UUID(int=7))] * 3, "timestamp": DAYS, "impressions": [90, 80, 70], "clicks": [3, 2, 1]}


@pytest.mark.parametrize(
    "change",
    [
        {"timestamp": DAYS.to_period("D")},
        {"timestamp": DAYS.to_period("h")},
        {"timestamp": list(DAYS.to_numpy())},
        {"timestamp": pd.Categorical(DAYS)},
        {"ad_id": [uuid.UUID(int=7)] * 3},
        {"clicks": pd.Categorical([3, 2, 1])},
        {"clicks": pd.Categorical(["3", "2", "1"])},
    ],
)
@pytest.mark.parametrize("holder", [dict, pd.DataFrame])
def test_other_types_give_the_same_rows(change, holder):
    assert ctronline.estimate(holder(PLAIN | change)).equals(ctronline.estimate(PLAIN))


def test_polars_objects_and_categories():
    frame = pl.DataFrame({**PLAIN, "timestamp": DAYS.to_numpy()}).with_columns(
        ad_id=pl.Series([uuid.UUID(int=7)] * 3, dtype=pl.Object),
        clicks=pl.col("clicks").cast(pl.String).cast(pl.Categorical),
    )
    assert ctronline.estimate(frame).equals(ctronline.estimate(PLAIN))


@pytest.mark.parametrize(
    "times", [[*DAYS[:2], pd.NaT], [pd.NaT, *DAYS[1:]], pd.period_range("2026-01", periods=3, freq="M")]
)
@pytest.mark.parametrize("holder", [dict, pd.DataFrame])
def test_missing_times_and_months_are_input_errors(times, holder):
    with pytest.raises(ctronline.InputError, match=r"timestamp must be|several days"):
        ctronline.estimate(holder(PLAIN | {"timestamp": times}))


@pytest.mark.parametrize("time", [np.datetime64("2026-01-05"), DAYS.to_numpy()[0], DAYS[0], pd.Period("2026-01-05")])
def test_a_tracker_takes_any_kind_of_time(time):
    assert ctronline.Tracker().update(time, 90, 3) == ctronline.Tracker().update("2026-01-05", 90, 3)


@pytest.mark.parametrize(
    "event", [(pd.NaT, 9, 1), (np.datetime64("NaT"), 9, 1), (None, 9, 1), ([], 9, 1), (DAYS[0], "9", 1)]
)
def test_a_tracker_names_what_it_cannot_use(event):
    with pytest.raises(ctronline.InputError):
        ctronline.Tracker().update(*event)
