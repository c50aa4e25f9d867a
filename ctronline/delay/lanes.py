"""Learning from one partition's events, in the order that they came.

Time is that of the newest impression, in slices, so a backlog teaches what the live stream did. A click's age is how
far that clock has moved past it. Each age has the clicks that came at it, and the impressions that lived through it.
"""

from typing import Any, NamedTuple

import numpy as np

from ctronline.calendar import Integers, Interval
from ctronline.events.records import Outcome, Records
from ctronline.events.timestamps import TimeKind
from ctronline.numerics.compiling import inline, kernel, subroutine
from ctronline.window.arrival import MINUTE_MS, PROMPT_MINUTES

SLICES = 2880
STALL_CLICKS = 15.0  # So many were due, and none came.
PATIENCE_MINUTES = 24 * 60  # Then clicks that have not come are taken for lost.
_CATCHING_UP_MINUTES = 120  # The same, after others have begun to come again.
_CAUGHT_UP = 0.9
_MEMORY = 2 * SLICES
_CLOCK_ERROR_MS, _ZONE_MS = 60_000, 14 * 3_600_000

LANE = np.dtype(
    [
        ("ads", "<u8"),  # A bit for each hash of an id that it has had.
        ("clock", "<i4"),  # 0 until its first impression.
        ("start", "<i4"),  # Of what has been learned. Earlier impressions' clicks are only counted, as `beyond`.
        ("lived", "<i4"),  # The greatest age that impressions have lived through.
        ("unsure_since", "<i4"),  # Until the delay is known, no later impression's clicks are taken to be in.
        *((name, "<f4") for name in ("together", "beyond")),  # Clicks: in their impressions' event, and as above.
        *((name, "<f4") for name in ("whole", "split")),  # Impressions: with a count of clicks, and without.
        ("streak", "<i4"),  # Of events of the second kind.
        ("last_click", "<i4"),
        *((name, "<f4") for name in ("due", "came", "waiting")),  # Since then, or since the stall began.
        ("stalled", "<i4"),  # When it was noticed, or 0.
        ("resumed", "<i4"),
        ("gave_up", "?"),
        ("is_local", "?"),  # Its times are readings of a wall clock.
        *((name, "<f4", SLICES) for name in ("impressions", "arrivals")),  # Rings, by slice.
        *((name, "<f4", SLICES) for name in ("clicks", "exposure")),  # By age.
    ],
    align=True,
)


class Slicing(NamedTuple):
    minutes: int

    @classmethod
    def of(cls, interval: Interval) -> "Slicing":
        return cls(5 if interval is Interval.DAY else 1)


@kernel
def learn(lanes: Records, numbers: Integers, events: Records, seeds: Integers, slicing: Slicing) -> None:
    """`numbers` has each event's lane, or -1. Stated totals say nothing of delay."""
    for place, event in enumerate(events):
        slack = _CLOCK_ERROR_MS if event.time_kind == TimeKind.INSTANT.value else _ZONE_MS
        is_total = event.total_of or (event.replace and event.has_impressions) or event.first_sent
        if (
            numbers[place] < 0
            or event.outcome != Outcome.ACCEPTED.value
            or is_total
            or not 0 < event.time <= event.received + slack
        ):
            continue
        lane, own = lanes[numbers[place]], event.time // (slicing.minutes * MINUTE_MS)
        if event.impressions > 0:
            if own > lane.clock:
                _move_on(lane, own, slicing)
            lane.ads |= np.uint64(1) << np.uint64(seeds[event.ad] & 63)
            _take_impressions(lane, event, own)
        if event.clicks > 0 and lane.clock:
            _take_clicks(lane, event, own)
        elif lane.due >= STALL_CLICKS and not (lane.stalled or lane.gave_up):
            lane.stalled = lane.clock * ((lane.clock - lane.last_click) * slicing.minutes >= PROMPT_MINUTES)


@inline
def _start_over(lane: Any) -> None:
    lane.start, lane.lived = lane.clock, 0
    lane.together = lane.beyond = lane.whole = lane.split = 0.0
    lane.clicks[:] = 0.0
    lane.exposure[:] = 0.0
    _carry_on(lane)


@inline
def _carry_on(lane: Any) -> None:
    lane.due = lane.came = lane.waiting = 0.0
    lane.last_click, lane.stalled, lane.resumed, lane.gave_up = lane.clock, 0, 0, False


@subroutine
def _move_on(lane: Any, to: int, slicing: Slicing) -> None:
    if to - lane.clock >= SLICES:
        lane.impressions[:] = 0.0
        lane.arrivals[:] = 0.0
        if not lane.clock:
            lane.start = lane.unsure_since = to
        lane.clock = to
        _carry_on(lane)
    lane.lived = max(lane.lived, min(lane.clock - lane.start, SLICES - 1)) if not lane.stalled else lane.lived
    was_due = lane.due
    while lane.clock < to:
        _end_slice(lane)
        lane.clock += 1
        lane.impressions[lane.clock % SLICES] = lane.arrivals[lane.clock % SLICES] = 0.0
    if lane.resumed and lane.came >= _CAUGHT_UP * was_due - 3 * np.sqrt(was_due):
        _carry_on(lane)
    elif lane.resumed and (to - lane.resumed) * slicing.minutes >= _CATCHING_UP_MINUTES:
        lane.unsure_since = lane.last_click - lane.lived  # They are lost, or the delay has grown.
        _start_over(lane)
    elif lane.stalled and (to - lane.stalled) * slicing.minutes >= PATIENCE_MINUTES:
        lane.stalled, lane.gave_up = 0, True


@inline
def _end_slice(lane: Any) -> None:
    """What comes during a stall is not learned from, nor what fails to."""
    is_learning, kept, due = not (lane.stalled or lane.gave_up), np.float32(1 - 1 / _MEMORY), 0.0
    place = lane.clock % SLICES
    for age in range(min(lane.clock - lane.start + 1, SLICES)):
        impressions = lane.impressions[place - age + SLICES * (age > place)]
        if impressions and lane.exposure[age]:
            due += impressions * lane.clicks[age] / lane.exposure[age]
        if is_learning:
            lane.clicks[age], lane.exposure[age] = kept * lane.clicks[age], kept * (lane.exposure[age] + impressions)
    if is_learning:
        lane.together, lane.whole, lane.split = kept * lane.together, kept * lane.whole, kept * lane.split
        lane.beyond *= np.float32(0.95)
    lane.due += due * (lane.last_click != lane.clock)


@inline
def _take_impressions(lane: Any, event: Any, own: int) -> None:
    if lane.clock - own < SLICES:
        lane.impressions[own % SLICES] += event.impressions
    lane.is_local, lane.waiting = event.time_kind != TimeKind.INSTANT.value, lane.waiting + event.impressions
    lane.streak = 0 if event.has_clicks else lane.streak + (7 if event.time % (15 * MINUTE_MS) else 1)
    if lane.streak >= 20 and lane.whole > 10 * lane.split:  # Totals have given way to raw events.
        lane.unsure_since = lane.clock - 1
        _start_over(lane)
    if lane.together:
        lane.due += event.impressions * lane.together / (lane.whole + lane.split)
    if not (lane.stalled or lane.gave_up):
        lane.whole += event.impressions * event.has_clicks
        lane.split += event.impressions * (not event.has_clicks)


@inline
def _take_clicks(lane: Any, event: Any, own: int) -> None:
    is_together, age = event.impressions > 0, min(max(lane.clock - own, 0), SLICES - 1)
    lane.arrivals[lane.clock % SLICES] += event.clicks
    if lane.gave_up:
        lane.unsure_since = lane.clock
        _start_over(lane)
    if lane.stalled and not (is_together and lane.stalled == lane.clock):  # Or the first few totals just had none.
        lane.came, lane.resumed = lane.came + event.clicks, lane.resumed or lane.clock
        return
    _carry_on(lane)
    if is_together:
        lane.together += event.clicks
    elif own < lane.start:
        lane.beyond += event.clicks
    else:
        lane.clicks[age] += event.clicks
