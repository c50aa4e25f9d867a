"""What overlapping files add up to, once published and read back as a worker would."""

import pytest

from ctronline.estimator import Estimator
from ctronline.events.tables import read_events
from ctronline.models import make_engine
from ctrstream.operations.publishing import Publisher
from ctrstream.settings import load_settings
from ctrstream.sources.files import FileSource, digest_of
from ctrstream.wire.json_decoder import JsonDecoder

EVENTS, REPORT = "timestamp,impressions,clicks", "Date,Impr.,Clicks"


class Topic(list):
    def send(self, topic, keys, values):
        self.extend(values)

    def flush(self):
        pass


def totals_after(tmp_path, interval, header, files, lags=None, mode="auto"):
    settings, stored = load_settings({"one_ad": "a", "mode": mode}), None
    for number, rows in enumerate(files):
        path, topic = tmp_path / f"{number}.csv", Topic()
        path.write_text("\n".join([header, *rows.split()]))
        source, publisher = FileSource([path], settings, order="time"), Publisher(topic, settings, digest_of(path))
        for batch in source.batches():
            publisher.send(batch)
        estimator = Estimator(make_engine(interval), lags and lags[number])
        states = estimator.codec.decode(["a"], [stored])
        estimator.advance(states, read_events(JsonDecoder(settings).decode(topic).frame, []).events)
        if states.windows["changed"][0]:
            (stored,) = estimator.codec.encode(states, [0])
    return estimator.codec.decode(["a"], [stored]).window_counts(0)[["impressions", "clicks"]].tolist()


@pytest.mark.parametrize(
    ("interval", "header", "files", "totals"),
    [
        ("day", EVENTS, ["2026-05-01,9,1", "2026-05-01,9,1 2026-05-02,9,1"], [(9, 1), (9, 1)]),
        ("day", EVENTS, ["2026-05-01,9,1", "2026-05-01,4,2"], [(4, 2)]),
        ("day", EVENTS, ["2026-05-01,9,1", "2026-05-01,4,2", "2026-05-01,9,1"], [(9, 1)]),
        ("day", EVENTS, ["2026-05-01,9,1 2026-05-02,5,", "2026-05-01,9,1 2026-05-02,8,2"], [(9, 1), (8, 2)]),
        ("day", EVENTS, ["2026-05-01,9,1", "2026-05-01,,2"], [(9, 3)]),
        ("hour", EVENTS, ["2026-05-01T03:00+05:30,9,1", "2026-05-01T03:00+05:30,4,2"], [(4, 2)]),
        ("day", EVENTS, ["2026-05-01T03:00,9,1 2026-05-01T04:00,9,1", "2026-05-01T04:00,4,2"], [(13, 3)]),
        ("day", EVENTS, ["2026-05-01T03:00,9,1 2026-05-01T04:00,9,1", "2026-05-01,4,2"], [(4, 2)]),
        ("day", EVENTS, ["2026-05-01,9,1", "2026-05-01T04:00,4,2"], [(9, 1)]),  # Rejected as other_period.
        ("day", EVENTS, ["2026-05-01,9,1 2026-05-01,9,1"], [(18, 2)]),
        ("day", EVENTS, ["2026-05-01T00:00,9,1", "2026-05-01T00:00,9,1 2026-05-02T00:00,5,0"], [(9, 1), (5, 0)]),
        ("day", EVENTS, ["2026-05-01T00:00,9,1", "2026-05-01T01:00,9,1"], [(18, 2)]),
        ("hour", EVENTS, ["2026-05-01T03:00,9,1", "2026-05-01T03:00,9,1 2026-05-01T04:00,5,0"], [(9, 1), (5, 0)]),
        ("hour", EVENTS, ["2026-05-01T03:00,9,1", "2026-05-01T03:30,9,1"], [(18, 2)]),
        ("day", f"{EVENTS},mode", ["2026-05-01,9,1,", "2026-05-01,9,1,add"], [(18, 2)]),
        ("day", REPORT, ["2026-05-01,9,1", "2026-05-01,20,1 2026-05-01,5,2"], [(25, 3)]),
        ("day", REPORT, ["2026-05-01,9,1", "2026-05-01,-2,0"], [(7, 1)]),
        ("day", f"Hour,{REPORT}", ["3,2026-05-01,9,1 4,2026-05-01,9,1", "5,2026-05-01,2,0"], [(20, 2)]),
        ("hour", f"Hour,{REPORT}", ["3,2026-05-01,9,1", "3,2026-05-01,12,2"], [(12, 2)]),
    ],
)
def test_overlapping_files(tmp_path, interval, header, files, totals):
    assert totals_after(tmp_path, interval, header, files) == totals


def test_parts_add_and_count_once(tmp_path):
    first, late = "2026-05-01,9,1 2026-05-02,5,0", "2026-05-02,1,1"
    assert totals_after(tmp_path, "day", EVENTS, [first, late, first, late], mode="add") == [(9, 1), (6, 1)]


@pytest.mark.parametrize("mode", ["auto", "replace"])
def test_overlapping_hourly_reports_to_daily_workers(tmp_path, mode):
    files = [" ".join(f"{hour},2026-05-01,100,2" for hour in hours) for hours in (range(24), range(12, 24), range(24))]
    assert totals_after(tmp_path, "day", f"Hour,{REPORT}", files, mode=mode) == [(2400, 48)]


def test_a_repeat_under_a_smaller_lag_leaves_the_state_sound(tmp_path):
    files = ["2026-05-01,9,1 2026-05-09,5,0", "2026-05-09,5,0"]
    assert totals_after(tmp_path, "day", EVENTS, files, lags=[28, 2]) == [(9, 1), (5, 0)]
