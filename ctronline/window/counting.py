"""Applying events to windows.

Events only change counts. A `planner` applies them and writes down the walks that an engine must then take. That one
mechanism gives smoothing, late events and restatements, and makes estimates a function of the counts alone.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctronline.events.records import MAX_COUNT, NO_HOUR, NO_LABELS, Outcome, Records
from ctronline.numerics.compiling import bound, inline, kernel
from ctronline.window import deduplication
from ctronline.window.admission import admit, is_clicks_only
from ctronline.window.arrival import Arrival, complete_buckets, mark_dry_spell, note_event
from ctronline.window.counts import (
    COUNTS,
    NEVER,
    NO_BUCKET,
    Pace,
    copy_counts,
    first_unripe,
    insert_bucket,
    place_of,
    slide,
)
from ctronline.window.deduplication import Memory
from ctronline.window.plan import STEP, WALK, Plan
from ctronline.window.restating import changes_nothing, note_restatement, replaced_counts
from ctronline.window.walks import write_walk


def planner(
    windows: Records,
    counts: Records,
    events: Records,
    memory: Memory,
    pace: Pace,
    finish: bool,
    changes: Records,
    arrival: Arrival,
) -> Callable[[], Plan]:
    """What applies events to their ads' windows as if one at a time, and marks those that cannot be accepted.

    windows: WINDOW (ads,). counts: COUNTS (ads, at least `pace.capacity`). events: EVENT, with buckets.
    `changes` is room for a CHANGE from each event. The windows say how many they made.
    With `finish`, every row still in a window is reported too, smoothed with the buckets there are.
    """
    ads = events["ad"].astype(np.min_scalar_type(len(windows)))  # Short integers sort in linear time.
    order = np.argsort(ads, kind="stable")
    buckets, capacity = events["bucket"][order], counts.shape[1]
    most_walks = 3 * len(windows) + np.count_nonzero(buckets[1:] < buckets[:-1])
    room = Plan(np.empty(most_walks, WALK), np.empty(len(events) + most_walks * capacity, STEP))
    scratch = np.empty(capacity + len(events), COUNTS)
    write = bound(_plan, windows, counts, events, order, room, scratch, memory, pace, finish, changes, arrival)

    def plan() -> Plan:
        walks, steps = write()
        return Plan(room.walks[:walks], room.steps[:steps])

    return plan


@kernel
def _plan(
    windows: Records,
    stored: Records,
    events: Records,
    order: Any,
    plan: Plan,
    counts: Records,
    all_memory: Memory,
    pace: Pace,
    finish: bool,
    changes: Records,
    arrival: Arrival,
) -> tuple[int, int]:
    walks = stop = remembered = changed = 0
    for ad in range(len(windows)):
        window, start, coming = windows[ad], stop, 0
        while stop < len(order) and events[order[stop]].ad == ad:
            stop, coming = stop + 1, coming + deduplication.records_needed(events[order[stop]])
        copy_counts(stored[ad], 0, counts, window.size)
        slide(window, counts, pace)
        memory = deduplication.begin(all_memory, window, remembered, coming)
        window.forgotten = window.restatements = window.changes = 0
        standing = arrival.standings[window.standing]
        first_stale = NEVER  # Rows from this bucket on must go out again.
        for index in order[start:stop]:
            event = events[index]
            if event.outcome != Outcome.ACCEPTED.value:
                continue
            event.outcome = admit(memory, window, counts, event)
            if event.outcome != Outcome.ACCEPTED.value:
                continue
            if changes_nothing(memory, window, counts, event):
                event.outcome, window.changed = Outcome.DUPLICATE.value, True  # Its id and time are worth saving.
            else:
                if _would_alter_settled_row(window, counts, event.bucket, pace):
                    window.first_undue = first_unripe(window, pace)
                    walks = _smooth_now(plan, walks, ad, window, counts, pace, arrival)
                first_stale = min(first_stale, _apply(memory, window, counts, event, changes[changed:], pace))
                slide(window, counts, pace)
                if event.outcome == Outcome.ACCEPTED.value:
                    first_stale = min(first_stale, _note_clicks(standing, window, counts, event))
            if coming and event.outcome != Outcome.BAD_COUNT.value:
                deduplication.remember(memory, window, counts, event)
        deduplication.drop_forgotten(memory, window)
        remembered = window.seen_start + window.seen_size
        if window.size:
            moved = min(complete_buckets(standing, window, counts), mark_dry_spell(standing, window, counts))
            first_stale, window.changed = min(first_stale, moved), window.changed or moved != NEVER
        if window.size and (finish or first_stale != NEVER):
            if (
                window.first_undue > window.first_unsmoothed
                and window.first_incomplete < counts[window.size - 1].bucket
            ):
                walks = _smooth_now(plan, walks, ad, window, counts, pace, arrival)
            walks = write_walk(plan, walks, ad, window, counts, pace, arrival, first_stale, finish)
        changed += window.changes
        if window.changes:
            _weigh(window, counts)
        if window.changed:
            copy_counts(counts, 0, stored[ad], window.size)
    return walks, plan.walks[walks - 1].stop if walks else 0


@inline
def _smooth_now(plan: Plan, walks: int, ad: int, window: Any, counts: Records, pace: Pace, arrival: Arrival) -> int:
    """A walk of its own for the rows that are due, with the counts as they are."""
    window.first_incomplete = max(window.first_incomplete, window.first_open)
    walks = write_walk(plan, walks, ad, window, counts, pace, arrival, NEVER, False)
    window.head_before = NO_BUCKET  # The last walk must find all incidents again.
    return walks


@inline
def _note_clicks(standing: Any, window: Any, counts: Records, event: Any) -> int:
    """Returns the earliest bucket whose row or incidents change."""
    stale = NEVER if window.is_fleet else note_event(window, counts, event, standing.minute)
    is_total = event.total_of or (event.replace and event.has_impressions and event.has_clicks)
    if is_total and standing.trusts_totals and event.hour == NO_HOUR and event.bucket >= window.first_incomplete:
        stale = min(stale, counts[place_of(window, counts, window.first_incomplete)].bucket)
        window.first_incomplete = event.bucket + 1
    return stale


@inline
def _would_alter_settled_row(window: Any, counts: Records, bucket: int, pace: Pace) -> bool:
    """Whether a settled row that has yet to go out must be smoothed first, with the counts as they were then."""
    if window.size == 0 or bucket >= counts[window.size - 1].bucket:
        return False
    first, unripe = max(window.first_unsmoothed, bucket - pace.lag), first_unripe(window, pace)
    return bool(first < unripe and place_of(window, counts, first) < place_of(window, counts, unripe))


@inline
def _apply(memory: Memory, window: Any, counts: Records, event: Any, changes: Records, pace: Pace) -> int:
    """Count an event. Returns the earliest bucket whose row changes."""
    place = place_of(window, counts, event.bucket)
    first_stale: int = event.bucket
    if place == window.size and window.filling:
        first_stale, window.filling = counts[place - 1].bucket, False
    if place == window.size or counts[place].bucket != event.bucket:
        insert_bucket(window, counts, place, event.bucket)

    total = counts[place]
    old_impressions, old_clicks = replaced_counts(memory, window, total, event)
    impressions, clicks = (
        total.impressions + event.impressions - old_impressions,
        total.clicks + event.clicks - old_clicks,
    )
    if max(abs(impressions), abs(clicks)) > MAX_COUNT:  # Never so in a new bucket, as events are within the limit.
        event.outcome = Outcome.BAD_COUNT.value
        return NEVER
    if (old_impressions or old_clicks) and (impressions, clicks) != (total.impressions, total.clicks):
        window.restatements += 1
    change = _change_of(window, changes, total, event, place == window.size - 1)
    total.impressions, total.clicks = impressions, clicks
    change.impressions, change.clicks = max(impressions, 0), max(clicks, 0)
    total.by_hours = event.hour != NO_HOUR
    total.events += 1
    if event.replace:
        note_restatement(memory, window, total, event)
    if event.replace and place < window.size - 1:
        window.first_undue, window.hurried = first_unripe(window, pace), True
    is_one_sided = is_clicks_only(event) or not event.has_clicks
    if is_one_sided and not (event.replace or window.trails):
        window.first_undue, window.trails = first_unripe(window, pace), True
    if place == window.size - 1:
        if event.replace and event.has_impressions and event.has_clicks:
            window.filling = False
        elif is_one_sided and event.bucket > window.backfilled:
            window.filling = True
    window.changed = True
    return first_stale


@inline
def _change_of(window: Any, changes: Records, total: Any, event: Any, is_newest: bool) -> Any:
    """The last one, unless that is another bucket's."""
    if not window.changes or changes[window.changes - 1].bucket != event.bucket:
        new, window.changes = changes[window.changes], window.changes + 1
        new.ad, new.bucket, new.labels, new.is_newest = event.ad, event.bucket, NO_LABELS, is_newest
        new.old_impressions, new.old_clicks = max(total.impressions, 0), max(total.clicks, 0)
    change = changes[window.changes - 1]
    change.labels = change.labels if event.labels == NO_LABELS else event.labels
    return change


@inline
def _weigh(window: Any, counts: Records) -> None:
    """It rises at once, and falls only when it is far too high, so that it seldom changes."""
    impressions, bits = 0, 1
    for place in range(window.size):
        impressions += max(counts[place].impressions, 0)
    while impressions >> bits:
        bits += 2
    if not bits <= window.weight <= bits + 2:
        window.weight, window.reweighed = bits, True
