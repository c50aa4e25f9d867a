"""The promises of docs/guarantees.md that need no server, for every engine."""

import random
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctronline import BootstrapModel, Calendar
from ctronline.api.frames import rows_frame
from ctronline.engines.estimate import RATES
from ctronline.estimator import Estimator, Want
from ctronline.events.records import Outcome
from ctronline.events.tables import read_events
from ctronline.models import make_engine
from ctronline.state.heads import Heads

ADS, LAG, GRACE = ["a", "b"], 3, 1
FILTERED = [name for name in RATES if not name.startswith("smoothed")]
SCHEMA = {"ad_id": str, "bucket": int, "impressions": int, "clicks": int, "mode": str, "event_id": str}


class Event(NamedTuple):
    ad_id: str
    bucket: int
    impressions: int | None
    clicks: int | None
    mode: str = "add"
    event_id: str | None = None


@pytest.fixture(scope="module", params=["day", "hour", "bootstrap"])
def estimator(request):
    engine = make_engine("day", BootstrapModel(64)) if request.param == "bootstrap" else make_engine(request.param)
    return Estimator(engine, LAG, Calendar("America/New_York", "US"), settle_every=1, remembered_ids=3)


def settling_every(buckets, estimator):
    return Estimator(estimator.engine, LAG, estimator.calendars.all[0], settle_every=buckets, remembered_ids=3)


@st.composite
def streams(draw, kinds=("add", "replace"), ids=(None,) * 4 + tuple("vwxyz")):
    events, now = [], 0
    for _ in range(draw(st.integers(1, 45))):
        now += draw(st.sampled_from([0, 0, 0, 1, 1, 2, 9]))
        mode, late = draw(st.sampled_from(kinds)), draw(st.sampled_from([0, 0, 0, 1, 2, 3, 4]))
        count = st.none() | st.sampled_from([0, 1, 40, 5000] + [-40] * (mode == "add"))
        impressions = draw(count | st.just(100_000))
        clicks = draw(count.filter(lambda clicks, other=impressions: clicks is not None or other is not None))
        events.append(
            Event(draw(st.sampled_from(ADS)), now - late, impressions, clicks, mode, draw(st.sampled_from(ids)))
        )
    return events


def process(estimator, batches, want=Want(), heads=None):
    """The highest revision of each row, the events' outcomes, and the clouds. All is stored between batches."""
    stored, rows, outcomes, length = [None] * len(ADS), {}, [], timedelta(hours=24 // estimator.interval.per_day)
    for batch in batches:
        frame = pl.DataFrame(batch, SCHEMA, orient="row")
        frame = frame.with_columns(
            timestamp=pl.Series([datetime(2026, 6, 25, 12) + each.bucket * length for each in batch], dtype=pl.Datetime)
        )
        ad_ids, events, _ = read_events(frame, [])
        places = [ADS.index(ad_id) for ad_id in ad_ids]
        states = estimator.codec.decode(ad_ids.to_list(), [stored[place] for place in places])
        if heads is not None:
            heads.lend(ad_ids.to_list(), heads.find(ad_ids.to_list()), states)
        for row in rows_frame(estimator, ad_ids, estimator.advance(states, events, want)).to_dicts():
            key = row["ad_id"], row["bucket"]
            assert key not in rows or row["revision"] > rows[key]["revision"]
            rows[key] = row
        outcomes += events["outcome"].tolist()
        if heads is not None:
            heads.take_back(states, 0)
        for ad in states.windows["changed"].nonzero()[0].tolist():
            (stored[places[ad]],) = estimator.codec.encode(states, [ad])
    return rows, outcomes, [state and state.cloud for state in stored]


def count_plainly(events, remembered):
    """Outcomes and rows' counts by the rules in words, one event at a time."""
    totals, seen, outcomes = {ad: {} for ad in ADS}, {ad: {} for ad in ADS}, []
    first_remembered, held = dict.fromkeys(ADS, -99), defaultdict(Counter)
    for event in events:
        buckets, first_open = totals[event.ad_id], max(totals[event.ad_id], default=-99) - LAG
        floor = max(first_open, first_remembered[event.ad_id])
        ids = seen[event.ad_id] = {key: old for key, old in seen[event.ad_id].items() if old["last"] >= floor}
        identity = (event.event_id, event.impressions is None, event.clicks is None)
        if identity in ids and (event.mode == "add" or ids[identity]["said"] == event):
            outcomes.append(Outcome.DUPLICATE)
        elif event.bucket < first_open:
            outcomes.append(Outcome.TOO_LATE)
        else:
            outcomes.append(Outcome.ACCEPTED)
            if event.event_id and event.bucket >= first_remembered[event.ad_id]:
                if identity in ids and ids[identity]["last"] >= event.bucket - LAG:
                    ids[identity] = {"last": max(ids[identity]["last"], event.bucket), "said": event}
                else:
                    ids[identity] = {"last": event.bucket, "said": event}
                    held[event.ad_id][event.bucket] += 1
                for bucket in +held[event.ad_id]:
                    if sum(count for later, count in held[event.ad_id].items() if later > bucket) >= remembered:
                        first_remembered[event.ad_id] = max(first_remembered[event.ad_id], bucket + 1)
            total = buckets.setdefault(event.bucket, {"impressions": 0, "clicks": 0, "events": 0})
            total["events"] += 1
            for name in ("impressions", "clicks"):
                if (count := getattr(event, name)) is not None:
                    total[name] = count + total[name] * (event.mode == "add")
    return outcomes, totals


def first_unsmoothed(accepted):
    """Once an event has added only one kind of count, smoothing waits longer."""
    first, trails = -99, False
    for event in accepted:
        trails |= event.mode == "add" and (
            None in (event.impressions, event.clicks) or event.impressions == 0 < event.clicks
        )
        first = max(first, event.bucket - LAG - GRACE * trails)
    return first


def filtered(rows):
    return {key: [row[name] for name in ("impressions", "clicks", *FILTERED)] for key, row in rows.items()}


@settings(max_examples=80)
@given(streams(), st.lists(st.integers(1, 44), max_size=12), st.sampled_from([1, 2, 5]), st.integers(0, 2))
def test_batching_restarts_and_heads_change_no_bit(estimator, events, cuts, every, room):
    estimator = settling_every(every, estimator)
    edges = sorted({0, len(events), *(cut for cut in cuts if cut < len(events))})
    batches = [events[start:stop] for start, stop in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    expected = process(estimator, singly := [[event] for event in events])
    assert process(estimator, batches) == expected
    for each in (batches, singly):
        assert (
            process(estimator, each, heads=Heads(estimator.engine, room * Heads.bytes_of_one(estimator.engine)))
            == expected
        )


@settings(max_examples=60)
@given(streams(), st.sampled_from([2, 5, 24]))
def test_rows_that_settle_together_are_only_later(estimator, events, every):
    singly = [[event] for event in events]
    (prompt, outcomes, _), later = process(estimator, singly), process(settling_every(every, estimator), singly)
    assert (filtered(later[0]), later[1]) == (filtered(prompt), outcomes)
    for ad_id in ADS:
        held_back = [key for key in prompt if key[0] == ad_id and later[0][key] != prompt[key]]
        assert len(held_back) < every
        assert all(later[0][key]["smoothed_ctr"] is None for key in held_back)


@settings(max_examples=100)
@given(streams())
def test_events_are_counted_rejected_and_settled_as_the_rules_say(estimator, events):
    rows, outcomes, _ = process(estimator, [events])
    expected_outcomes, totals = count_plainly(events, estimator.remembered_ids)
    assert outcomes == expected_outcomes
    accepted = [event for event, outcome in zip(events, outcomes, strict=True) if outcome == Outcome.ACCEPTED]
    for ad_id, buckets in totals.items():
        found, so_far = [row for key, row in sorted(rows.items()) if key[0] == ad_id], 0
        unsmoothed = first_unsmoothed([each for each in accepted if each.ad_id == ad_id])
        for row, (bucket, total) in zip(found, sorted(buckets.items()), strict=True):
            so_far, settled = so_far + total["events"], bucket < unsmoothed
            assert (row["impressions"], row["clicks"]) == (max(total["impressions"], 0), max(total["clicks"], 0))
            assert row["revision"] == 4 * so_far + (3 if settled else row["complete"])
            assert (row["smoothed_ctr"] is not None) == settled
            assert row["complete"] or bucket == max(buckets)


@settings(max_examples=60)
@given(streams())
def test_filtered_values_depend_only_on_each_buckets_counts(estimator, events):
    _, totals = count_plainly(events, estimator.remembered_ids)
    tidy = [
        Event(ad_id, bucket, max(total["impressions"], 0), max(total["clicks"], 0))
        for ad_id, buckets in totals.items()
        for bucket, total in sorted(buckets.items())
    ]
    rows = filtered(process(estimator, [events])[0])
    assert rows == filtered(process(estimator, [tidy])[0])
    if busy := [event for event in tidy if event.impressions]:  # Nor does an empty bucket's row leave a trace.
        assert filtered(process(estimator, [busy])[0]).items() <= rows.items()


@settings(max_examples=40)
@given(streams(kinds=["add"], ids=[None]), st.integers())
def test_order_within_the_window_does_not_matter(estimator, events, seed):
    ordered, chance = sorted(events, key=lambda event: event.bucket), random.Random(seed)
    shuffled = sorted(events, key=lambda event: event.bucket + chance.uniform(0, LAG))
    assert filtered(process(estimator, [shuffled])[0]) == filtered(process(estimator, [ordered])[0])


@settings(max_examples=60)
@given(streams(ids=[None]), st.integers(0, 44))
def test_nothing_but_smoothing_looks_ahead(estimator, events, place):
    events = sorted(events, key=lambda event: event.bucket)
    last, finish = events[place % len(events)], Want(finish=True)
    known = [event for event in events if event.bucket <= last.bucket]
    whole, cut = process(estimator, [events], finish)[0], process(estimator, [known], finish)[0]
    assert filtered(cut).items() <= filtered(whole).items()

    changed = process(estimator, [[*known, last._replace(impressions=None, clicks=777, mode="add")]], finish)[0]
    for name in ("expected_ctr", "expected_low", "expected_high"):
        assert [row[name] for row in changed.values()] == [row[name] for row in cut.values()]
    within_lag = process(estimator, [[event for event in events if event.bucket <= last.bucket + LAG]], finish)[0]
    assert all(within_lag[key]["smoothed_ctr"] == whole[key]["smoothed_ctr"] for key in cut)


@pytest.mark.parametrize("delay", [1, 3])
def test_clicks_that_trail_do_not_pull_smoothed_values_down(estimator, delay):
    estimator, chance = Estimator(estimator.engine, 12, settle_every=2), random.Random(delay)
    totals = [Event("a", bucket, 200, chance.randrange(12)) for bucket in range(40)]
    apart = [each._replace(clicks=None) for each in totals] + [each._replace(impressions=None) for each in totals]
    apart.sort(key=lambda event: event.bucket + delay * (event.impressions is None))
    punctual, trailing = (process(estimator, [[event] for event in events])[0] for events in (totals, apart))
    smoothed = {key: row["smoothed_ctr"] for key, row in trailing.items() if row["smoothed_ctr"]}
    assert len(smoothed) >= 23
    assert smoothed == {key: punctual[key]["smoothed_ctr"] for key in smoothed}
