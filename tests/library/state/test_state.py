"""Stored states and model files: their size, their damage, and that old ones still open."""

import struct
from datetime import date, timedelta
from pathlib import Path

import msgspec
import pytest
from crc32c import crc32c
from hypothesis import given, settings
from hypothesis import strategies as st

from ctronline import (
    BootstrapModel,
    Calendar,
    InputError,
    Interval,
    StateError,
    Tracker,
    model_from_bytes,
    model_to_bytes,
)
from ctronline.engines.mixture.model import default_model
from ctronline.state.stored import StoredState

RELEASED = Path(__file__).parents[2] / "released"
START = date(2026, 1, 1)


def tracked(days=40, **options):
    tracker = Tracker(**options)
    for day in range(days):
        tracker.update(START + timedelta(day), 50_000, 1000 + day % 5 if day < 38 else 0)
    return tracker


STATE = tracked().to_bytes()


def resealed(window):
    return struct.pack("<I", crc32c(window[4:])) + window[4:]


@settings(max_examples=300)
@given(st.integers(0, len(STATE) - 1), st.integers(1, 255), st.sampled_from(["flip", "cut", "insert"]))
def test_any_damage_is_noticed(place, byte, kind):
    changed = {"flip": bytes([STATE[place] ^ byte]), "cut": b"", "insert": bytes([byte, STATE[place]])}[kind]
    with pytest.raises(StateError):
        Tracker(state=STATE[:place] + changed + STATE[place + 1 :])


@settings(max_examples=600)
@given(
    st.lists(
        st.tuples(st.integers(4, len(StoredState.split(STATE).window) - 1), st.integers(0, 255)), min_size=1, max_size=4
    )
)
def test_nonsense_under_a_valid_checksum_is_refused_or_harmless(changes):
    window, cloud = StoredState.split(STATE)
    window = bytearray(window)
    for place, byte in changes:
        window[place] = byte
    try:
        tracker = Tracker(state=resealed(bytes(window)) + cloud)
        rows = tracker.window() + tracker.update(START + timedelta(80), 10, 1)
    except (StateError, InputError):
        return
    assert all(0 <= row.ctr <= 1 for row in rows)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"interval": "hour"}, "interval 'hour'"),
        ({"calendar": Calendar("Asia/Tokyo")}, "time zone"),
        ({"model": BootstrapModel()}, "engine"),
    ],
)
def test_a_state_from_other_settings_is_refused(options, cause):
    with pytest.raises(StateError, match=cause):
        Tracker(state=STATE, **options)


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(StateError, match="newer ctronline"):
        Tracker(state=STATE[:8] + b"\x63\x00" + STATE[10:])
    with pytest.raises(InputError, match="newer ctronline"):
        model_from_bytes(b'{"format": "ctronline-model", "version": 99, "model": 1}')


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("lag", [3, 50])
def test_a_changed_lag_loses_no_row_and_reopens_none(lag, restarted):
    tracker, day = Tracker(state=STATE, lag=lag), START + timedelta(40)
    owed = min(row.bucket for row in Tracker(state=STATE).window())
    assert START + timedelta(8) <= owed < START + timedelta(11)
    with pytest.raises(InputError, match="settled"):
        tracker.update(START + timedelta(10), 1, 1)
    if restarted:
        tracker = Tracker(state=tracker.to_bytes(), lag=lag)
    rows = {row.bucket: row for row in tracker.update(day, 50_000, 1000) + tracker.window()}
    assert sorted(rows) == [START + timedelta(each) for each in range((owed - START).days, 41)]
    assert rows[day].ctr == tracked().update(day, 50_000, 1000)[-1].ctr


def test_rows_settle_four_at_a_time_and_clouds_eight_and_ads_take_turns():
    turns = set()
    for ad_id in map(str, range(20)):
        tracker, prompt, clouds, settled, expected = tracked(ad_id=ad_id), tracked(settle_every=1), [], [], []
        for day in range(40, 65):
            settled.append([row for row in tracker.update(START + timedelta(day), 900, 9) if row.smoothed_ctr])
            expected += [row for row in prompt.update(START + timedelta(day), 900, 9) if row.smoothed_ctr]
            assert expected[-1].bucket == START + timedelta(day - 29)
            clouds.append(StoredState.split(tracker.to_bytes()).cloud)
        first, second, third = (place for place in range(1, 25) if clouds[place - 1] != clouds[place])
        assert (second, third) == (first + 8, first + 16)
        for start in (first + 1, first + 5):
            assert settled[start : start + 4] == [[], [], [], expected[start : start + 4]]
        turns.add(first)
    assert turns == {6, 7, 8, 1}  # Four days in a row, of the eight.


def test_a_cloud_carries_over_to_other_particles():
    usual = default_model(Interval.DAY)
    for before, after in (
        (usual, msgspec.structs.replace(usual, particles=usual.particles[::-1], level=0.0)),
        (BootstrapModel(3000), BootstrapModel(2000)),
    ):
        old = tracked(35, lag=0, model=before)
        new = Tracker(state=old.to_bytes(), lag=0, model=after)
        assert new.window()[0].expected_ctr == pytest.approx(old.window()[0].expected_ctr, rel=0.02)
        assert Tracker(state=new.to_bytes(), lag=0, model=after).window() == new.window()


@pytest.mark.parametrize("model", [default_model(Interval.HOUR), BootstrapModel(99)])
def test_a_model_file_round_trips(model):
    assert model_from_bytes(model_to_bytes(model)) == model


@pytest.mark.parametrize("content", [b"", b"\x80pickle", b"{}", b"[" * 10**5, model_to_bytes(BootstrapModel(1))])
def test_what_is_no_model_file(content):
    with pytest.raises(InputError):
        model_from_bytes(content)


@pytest.mark.parametrize("name", ["day", "hour", "bootstrap"])
def test_what_format_1_stored_opens_whole(name):
    """Never regenerate these files: they stand for what users have."""
    model = model_from_bytes((RELEASED / f"{name}-model-1.json").read_bytes())
    tracker = Tracker(model.interval, lag=4, model=model, state=(RELEASED / f"{name}-state-1.bin").read_bytes())
    expected = msgspec.json.decode((RELEASED / f"{name}-window-1.json").read_bytes())
    assert [[row.impressions, row.clicks, row.revision] for row in tracker.window()] == [row[:3] for row in expected]
    for row, (_, clicks, _, ctr) in zip(tracker.window(), expected, strict=True):
        assert row.ctr == pytest.approx(ctr, rel=0.05) or not clicks  # The model of a dead tracker has changed.
    assert tracker.window()[-1].ctr < 0.1 * tracker.window()[0].ctr or name == "bootstrap"
