"""Applying events to windows.

Events only change counts. `plan_walks` applies them and writes down the walks that an engine must then take. That one
mechanism gives smoothing, late events and restatements, and makes estimates a function of the counts alone.
"""

from typing import Any

import numpy as np

from ctronline.events.records import MAX_COUNT, Outcome, Records
from ctronline.numerics.compiling import inline, kernel
from ctronline.window import deduplication
from ctronline.window.counts import COUNTS, NEVER, copy_counts, insert_bucket, place_of, slide
from ctronline.window.deduplication import Memory
from ctronline.window.plan import STEP, WALK, Plan
from ctronline.window.walks import write_walk


def plan_walks(windows: Records, counts: Records, events: Records, memory: Memory, lag: int, finish: bool) -> Plan:
    """Apply events to their ads' windows as if one at a time, and mark those that cannot be accepted.

    windows: WINDOW (ads,). counts: COUNTS (ads, more than `lag` + MOST_UNABSORBED). events: EVENT, with buckets.
    With `finish`, every row still in a window is reported too, smoothed with the buckets there are.
    """
    order = np.argsort(events["ad"], kind="stable")
    buckets, capacity = events["bucket"][order], counts.shape[1]
    most_walks = 2 * len(windows) + np.count_nonzero(buckets[1:] < buckets[:-1])
    plan = Plan(np.empty(most_walks, WALK), np.empty(len(events) + most_walks * capacity, STEP))
    scratch = np.empty(capacity + len(events), COUNTS)
    walks = plan.walks[: _plan(windows, counts, events, order, plan, scratch, memory, lag, finish)]
    return Plan(walks, plan.steps[: walks[-1]["stop"] if len(walks) else 0])


@kernel
def _plan(
    windows: Records,
    stored: Records,
    events: Records,
    order: Any,
    plan: Plan,
    counts: Records,
    memory: Memory,
    lag: int,
    finish: bool,
) -> int:
    walks = position = remembered = 0
    for ad in range(len(windows)):
        window = windows[ad]
        copy_counts(stored[ad], 0, counts, window.size)
        slide(window, counts, lag)
        deduplication.begin(memory, window, remembered)
        first_stale = NEVER  # Rows from this bucket on must go out again.
        while position < len(order) and events[order[position]].ad == ad:
            event = events[order[position]]
            position += 1
            if event.outcome != Outcome.ACCEPTED.value:
                continue
            place = deduplication.find(memory, window, event) if event.key else -1
            event.outcome = _admit(window, event, place >= 0 and event.sequence <= memory.after[place].sequence)
            if event.outcome != Outcome.ACCEPTED.value:
                continue
            if event.total_of and _has_total(window, counts, event):
                event.outcome = Outcome.DUPLICATE.value
                window.changed |= event.key != 0  # Its id is worth saving.
            else:
                if _would_alter_settled_row(window, counts, event.bucket, lag):
                    walks = write_walk(plan, walks, ad, window, counts, NEVER, False)
                first_stale = min(first_stale, _apply(window, counts, event))
                slide(window, counts, lag)
            if event.key and event.outcome != Outcome.BAD_COUNT.value:
                deduplication.remember(memory, window, event, place)
        deduplication.forget_old(memory, window)
        remembered = window.seen_start + window.seen_size
        if window.size and (finish or first_stale != NEVER):
            walks = write_walk(plan, walks, ad, window, counts, first_stale, finish)
        if window.changed:
            copy_counts(counts, 0, stored[ad], window.size)
    return walks


@inline
def _admit(window: Any, event: Any, repeated: bool) -> int:
    if repeated:
        return Outcome.DUPLICATE.value
    if event.bucket <= window.backfilled and not event.replace:
        return Outcome.BACKFILLED.value
    return Outcome.TOO_LATE.value if event.bucket < window.first_open else Outcome.ACCEPTED.value


@inline
def _has_total(window: Any, counts: Records, event: Any) -> bool:
    place = place_of(window, counts, event.bucket)
    if place == window.size or (event.replace and window.filling):  # A restatement completes a bucket.
        return False
    total = counts[place]
    return bool(total.bucket == event.bucket and (total.impressions, total.clicks) == (event.impressions, event.clicks))


@inline
def _would_alter_settled_row(window: Any, counts: Records, bucket: int, lag: int) -> bool:
    """Whether a row that settled in this batch must be smoothed first, with the counts as they were then."""
    if window.size == 0 or bucket >= counts[window.size - 1].bucket or counts[0].bucket >= window.first_open:
        return False
    last_settled = window.size - 1
    while counts[last_settled].bucket >= window.first_open:
        last_settled -= 1
    return bool(max(window.first_unsmoothed, bucket - lag) <= counts[last_settled].bucket)


@inline
def _apply(window: Any, counts: Records, event: Any) -> int:
    """Count an event. Returns the earliest bucket whose row changes."""
    place = place_of(window, counts, event.bucket)
    first_stale: int = event.bucket
    if place == window.size and window.filling:
        first_stale, window.filling = counts[place - 1].bucket, False
    if place == window.size or counts[place].bucket != event.bucket:
        insert_bucket(window, counts, place, event.bucket)

    total = counts[place]
    impressions = event.impressions + (0 if event.replace and event.has_impressions else total.impressions)
    clicks = event.clicks + (0 if event.replace and event.has_clicks else total.clicks)
    if max(abs(impressions), abs(clicks)) > MAX_COUNT:  # Never so in a new bucket, as events are within the limit.
        event.outcome = Outcome.BAD_COUNT.value
        return NEVER
    total.impressions, total.clicks = impressions, clicks
    total.events += 1
    if place == window.size - 1:
        if event.replace and event.has_impressions and event.has_clicks:
            window.filling = False
        elif not (event.has_impressions and event.has_clicks) or (event.impressions == 0 and event.clicks > 0):
            window.filling = True
    window.changed = True
    return first_stale
