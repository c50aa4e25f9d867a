"""What is read from a store, and how often."""

from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from ctrstream.errors import UnavailableError
from ctrstream.factory import make_estimator
from ctrstream.settings import Settings
from ctrstream.stores.memory import MemoryStore
from ctrstream.ui.web.caching import Cached
from ctrstream.ui.web.fleet import FleetReader
from tests.service.ui.web.fleets import feed


@pytest.fixture
def parts():
    estimator = make_estimator(Settings())
    feed(estimator, store := MemoryStore(estimator.codec))
    view = Mock(wraps=store)
    return view, FleetReader(view, MemoryStore(estimator.codec), estimator, cache_seconds=3600)


def test_a_large_fleet_is_listed_once_and_rows_are_read_by_the_page(parts):
    view, reader = parts
    view.ad_ids.return_value = [f"ad-{number}" for number in range(100_000)] + ["99"]
    assert reader.search("", 50_000, 20).total == 100_001
    assert reader.search("ad-9999", 0, 5).total == 11
    assert view.ad_ids.call_count == view.open_incidents.call_count == 1
    assert [len(call.args[1]) for call in view.feed.call_args_list] == [20, 5]


def test_an_exact_match_comes_first(parts):
    view, reader = parts
    view.ad_ids.return_value = ["15", "5", "55", "25"]
    view.windows.side_effect = lambda ad_ids: view._mock_wraps.windows(["steady"] * len(ad_ids))
    assert [ad.ad_id for ad in reader.search("5", 0, 9).ads] == ["5", "15", "25", "55"]


def test_only_an_incidents_highest_revision_is_listed_as_ended(parts):
    view, reader = parts
    reopened, (ended, _) = view.open_incidents()[0], view.ended_incidents()
    withdrawn = replace(ended, status="withdrawn", revision=ended.revision + 4)
    view.ended_incidents.return_value = [withdrawn, ended, replace(reopened, status="recovered", revision=2)]
    assert reader.incidents("ended", 0, 9).incidents == [withdrawn]


def test_values_and_failures_are_kept_until_they_expire():
    clock = Mock(return_value=0)
    cached = Cached(Mock(side_effect=["first", UnavailableError("down"), "second"]), 2, clock=clock)
    assert cached() == cached() == "first"
    clock.return_value = 2
    for _ in range(2):
        with pytest.raises(UnavailableError):
            cached()
    clock.return_value = 4
    assert cached() == "second"


def test_a_slow_read_is_repeated_less_often():
    clock = Mock(return_value=0)

    def read_for_a_second():
        clock.return_value += 1
        return clock()

    cached = Cached(read_for_a_second, 2, 30, clock)
    assert cached() == 1
    clock.return_value = 20
    assert cached() == 1
    clock.return_value = 21
    assert cached() == 22
