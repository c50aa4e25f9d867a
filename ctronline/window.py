"""The window: an ad's raw counts for its last `lag` + 1 buckets.

An ad's state is its cloud as it stood before the window, plus these counts. Events only change counts. `plan_walks`
applies them and writes down the *walks* that an engine must then take from the stored cloud through the buckets.
That one mechanism gives smoothing, late events and restatements, and makes estimates a function of the counts alone.

Storing a cloud costs more than a few steps do, so it *absorbs* settled buckets four at a time. Their counts stay until
then.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c

from ctronline import repeats
from ctronline.compiling import inline, kernel, subroutine
from ctronline.events import MAX_COUNT, Outcome, Records
from ctronline.repeats import Memory

MAX_LAG = 2000
MOST_UNABSORBED = 3  # Settled buckets.
INCOMPLETE, COMPLETE, SMOOTHED_EARLY, SETTLED = range(4)  # A row's revision, modulo 4.
_TURNS = MOST_UNABSORBED + 1  # Ads take turns, so that Redis gets as many clouds in each bucket.
_NEVER = 2**31 - 1
NO_BUCKET = -_NEVER

WINDOW = np.dtype(
    [
        ("absorbed_events", "i8"),  # Accepted events in buckets that the cloud has absorbed.
        ("first_open", "i4"),  # Earlier buckets have settled. Not stored: a smaller lag may leave their rows owed.
        ("first_unsmoothed", "i4"),  # Earlier buckets' last rows have gone out.
        ("size", "i4"),  # How many COUNTS the ad has. Zero until its first accepted event.
        ("backfilled", "i4"),  # History files gave the totals up to this bucket.
        ("seen_start", "i4"),
        ("seen_size", "i4"),
        ("seed", "i8"),  # See `seed_of`.
        ("calendar", "i2"),
        ("filling", "?"),  # The newest bucket had a one-sided event, so it is incomplete.
        ("changed", "?"),
        ("cloud_changed", "?"),
    ],
    align=True,
)

# Only buckets that had events are kept, oldest first. Sums are signed, and clamped when read.
COUNTS = np.dtype([("impressions", "<i8"), ("clicks", "<i8"), ("events", "<u4"), ("bucket", "<i4")], align=True)

STEP = np.dtype(
    [
        ("impressions", "i8"),
        ("clicks", "i8"),
        ("revision", "i8"),
        ("ad", "i4"),
        ("bucket", "i4"),
        ("slot", "i2"),
        ("next_slot", "i2"),
        ("complete", "?"),
        ("report", "?"),  # Whether this step's row goes out.
        ("latest", "?"),  # It goes out, and is the walk's last complete one.
        ("growing", "?"),  # The newest bucket of an ad that gets several events in each.
    ],
    align=True,
)

# Steps [start, stop) of one ad. The cloud is saved after those before `absorbed`. [unsmoothed, smoothed) are smoothed.
_POSITIONS = ("start", "absorbed", "unsmoothed", "smoothed", "stop")
WALK = np.dtype([(name, "i8") for name in ("ad", "seed", "rest_day", *_POSITIONS)], align=True)


class Plan(NamedTuple):
    """An ad's walks are adjacent and in order: each starts from the cloud that the one before saved."""

    walks: Records
    steps: Records

    def only(self, chosen: Any) -> "Plan":
        """These walks as ads 0, 1, ..., with nothing to absorb or smooth."""
        walks = self.walks[chosen]
        lengths = walks["stop"] - walks["start"]
        starts = np.cumsum(lengths) - lengths
        steps = self.steps.take(np.arange(lengths.sum()) + np.repeat(walks["start"] - starts, lengths))
        walks["ad"], walks["stop"], steps["ad"] = (
            np.arange(len(walks)),
            starts + lengths,
            np.repeat(np.arange(len(walks)), lengths),
        )
        walks["start"] = walks["absorbed"] = walks["unsmoothed"] = walks["smoothed"] = starts
        return Plan(walks, steps)

    def reporting(self, chosen: Any) -> "Plan":
        """With only these steps reported. The plan must smooth nothing."""
        steps = self.steps.copy()
        steps["report"], steps["latest"] = chosen, False
        return Plan(self.walks, steps)

    def split(self, parts: int) -> list["Plan"]:
        """Plans of about equal length that share no ad."""
        ads = self.walks["ad"]
        middles = np.searchsorted(self.walks["stop"], np.arange(1, parts) * len(self.steps) // parts)
        plans = []
        for walks in filter(len, np.split(self.walks.copy(), np.searchsorted(ads, ads[middles]))):
            first, stop = int(walks[0]["start"]), int(walks[-1]["stop"])
            for name in _POSITIONS:
                walks[name] -= first
            plans.append(Plan(walks, self.steps[first:stop]))
        return plans


def seed_of(ad_id: str) -> int:
    """63 bits that stand for an ad: its random numbers, its own settings, and its turn to store its cloud."""
    encoded = ad_id.encode()
    return crc32c(encoded) << 31 ^ zlib.crc32(encoded)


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
        _copy(stored[ad], 0, counts, window.size)
        _slide(window, counts, lag)
        repeats.begin(memory, window, remembered)
        first_stale = _NEVER  # Rows from this bucket on must go out again.
        while position < len(order) and events[order[position]].ad == ad:
            event = events[order[position]]
            position += 1
            if event.outcome != Outcome.ACCEPTED.value:
                continue
            place = repeats.find(memory, window, event) if event.key else -1
            event.outcome = _admit(window, event, place >= 0 and event.sequence <= memory.after[place].sequence)
            if event.outcome != Outcome.ACCEPTED.value:
                continue
            if event.total_of and _has_total(window, counts, event):
                event.outcome = Outcome.DUPLICATE.value
                window.changed |= event.key != 0  # Its id is worth saving.
            else:
                if _would_alter_settled_row(window, counts, event.bucket, lag):
                    walks = _write_walk(plan, walks, ad, window, counts, _NEVER, False)
                first_stale = min(first_stale, _apply(window, counts, event))
                _slide(window, counts, lag)
            if event.key and event.outcome != Outcome.BAD_COUNT.value:
                repeats.remember(memory, window, event, place)
        repeats.forget_old(memory, window)
        remembered = window.seen_start + window.seen_size
        if window.size and (finish or first_stale != _NEVER):
            walks = _write_walk(plan, walks, ad, window, counts, first_stale, finish)
        if window.changed:
            _copy(counts, 0, stored[ad], window.size)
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
    place = _place(window, counts, event.bucket)
    if place == window.size or (event.replace and window.filling):  # A restatement completes a bucket.
        return False
    total = counts[place]
    return bool(total.bucket == event.bucket and (total.impressions, total.clicks) == (event.impressions, event.clicks))


@inline
def _place(window: Any, counts: Records, bucket: int) -> int:
    """Where a bucket is, or belongs."""
    place: int = window.size
    while place and counts[place - 1].bucket >= bucket:
        place -= 1
    return place


@inline
def _copy(source: Records, start: int, target: Records, size: int) -> None:
    for index in range(size):
        target[index] = source[start + index]


@inline
def _slide(window: Any, counts: Records, lag: int) -> None:
    """Bucket t settles when bucket t + lag + 1 begins."""
    if window.size:
        window.first_open = max(window.first_open, counts[window.size - 1].bucket - lag)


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
    place = _place(window, counts, event.bucket)
    first_stale: int = event.bucket
    if place == window.size and window.filling:
        first_stale, window.filling = counts[place - 1].bucket, False
    if place == window.size or counts[place].bucket != event.bucket:
        _insert(window, counts, place, event.bucket)

    total = counts[place]
    impressions = event.impressions + (0 if event.replace and event.has_impressions else total.impressions)
    clicks = event.clicks + (0 if event.replace and event.has_clicks else total.clicks)
    if max(abs(impressions), abs(clicks)) > MAX_COUNT:  # Never so in a new bucket, as events are within the limit.
        event.outcome = Outcome.BAD_COUNT.value
        return _NEVER
    total.impressions, total.clicks = impressions, clicks
    total.events += 1
    if place == window.size - 1:
        if event.replace and event.has_impressions and event.has_clicks:
            window.filling = False
        elif not (event.has_impressions and event.has_clicks) or (event.impressions == 0 and event.clicks > 0):
            window.filling = True
    window.changed = True
    return first_stale


@inline
def _insert(window: Any, counts: Records, place: int, bucket: int) -> None:
    for index in range(window.size, place, -1):
        counts[index] = counts[index - 1]
    window.size += 1
    new = counts[place]
    new.bucket, new.impressions, new.clicks, new.events = bucket, 0, 0, 0


@subroutine
def _write_walk(plan: Plan, walks: int, ad: int, window: Any, counts: Records, first_stale: int, finish: bool) -> int:
    """Add a walk through all of `counts`, and drop those that it absorbs. Returns the new number of walks."""
    start = plan.walks[walks - 1].stop if walks else 0
    first_kept = window.first_open - (window.first_open + window.seed % _TURNS) % _TURNS
    events, absorbed, settled_before, settled = window.absorbed_events, 0, 0, 0
    for index in range(window.size):
        total, step = counts[index], plan.steps[start + index]
        events += total.events
        step.ad, step.bucket = ad, total.bucket
        step.impressions, step.clicks = max(total.impressions, 0), max(total.clicks, 0)
        step.complete = index < window.size - 1 or not window.filling
        if total.bucket < window.first_open:
            status, settled = SETTLED, index + 1
        else:
            status = SMOOTHED_EARLY if finish else COMPLETE if step.complete else INCOMPLETE
        if total.bucket < first_kept:
            absorbed, window.absorbed_events = index + 1, events
        if total.bucket < window.first_unsmoothed:
            settled_before = index + 1
        step.revision = 4 * events + status
        step.report = index >= settled_before and (status >= SMOOTHED_EARLY or total.bucket >= first_stale)
        step.latest = step.report and index == window.size - 1 - window.filling
        step.growing = index == window.size - 1 and max(total.events, counts[max(index - 1, 0)].events) > 1

    walk = plan.walks[walks]
    walk.ad, walk.seed, walk.start, walk.stop = ad, window.seed, start, start + window.size
    walk.absorbed, walk.unsmoothed = start + absorbed, start + settled_before
    walk.smoothed = walk.stop if finish else start + settled
    window.changed |= settled > settled_before
    window.first_unsmoothed = window.first_open
    if absorbed:
        window.size -= absorbed
        window.changed = window.cloud_changed = True
        _copy(counts, absorbed, counts, window.size)
    return walks + 1
