"""Writing down one walk through an ad's window."""

from typing import Any

from ctronline.events.records import Records
from ctronline.numerics.compiling import inline, subroutine
from ctronline.window.counts import MOST_UNABSORBED, copy_counts
from ctronline.window.plan import Plan
from ctronline.window.revisions import COMPLETE, INCOMPLETE, SETTLED, SMOOTHED_EARLY, revision_at

_TURNS = MOST_UNABSORBED + 1  # Ads take turns, so that Redis gets as many clouds in each bucket.


@subroutine
def write_walk(plan: Plan, walks: int, ad: int, window: Any, counts: Records, first_stale: int, finish: bool) -> int:
    """Add a walk through all of `counts`, and drop those that it absorbs. Returns the new number of walks."""
    start = plan.walks[walks - 1].stop if walks else 0
    steps = plan.steps[start : start + window.size]
    first_kept = window.first_open - (window.first_open + window.seed % _TURNS) % _TURNS
    absorbed = _count_before(window, counts, first_kept)
    smoothed_before = _count_before(window, counts, window.first_unsmoothed)
    settled = _count_before(window, counts, window.first_open)

    _write_counts(steps, ad, window, counts)
    _write_revisions(steps, window.absorbed_events, counts, settled, finish)
    _choose_reported(steps, smoothed_before, window.size if finish else settled, first_stale, window.filling)

    walk = plan.walks[walks]
    walk.ad, walk.seed, walk.start, walk.stop = ad, window.seed, start, start + window.size
    walk.absorbed, walk.unsmoothed = start + absorbed, start + smoothed_before
    walk.smoothed = walk.stop if finish else start + settled
    window.changed |= settled > smoothed_before
    window.first_unsmoothed = window.first_open
    if absorbed:
        _absorb(window, counts, absorbed)
    return walks + 1


@inline
def _count_before(window: Any, counts: Records, bucket: int) -> int:
    before = 0
    while before < window.size and counts[before].bucket < bucket:
        before += 1
    return before


@inline
def _write_counts(steps: Records, ad: int, window: Any, counts: Records) -> None:
    newest = window.size - 1
    for index in range(window.size):
        total, step = counts[index], steps[index]
        step.ad, step.bucket, step.future = ad, total.bucket, False
        step.impressions, step.clicks = max(total.impressions, 0), max(total.clicks, 0)
        step.complete = index < newest or not window.filling
        step.growing = index == newest and max(total.events, counts[max(index - 1, 0)].events) > 1


@inline
def _write_revisions(steps: Records, events: int, counts: Records, settled: int, finish: bool) -> None:
    """`events` were accepted before the first step."""
    for index in range(len(steps)):
        events += counts[index].events
        unsettled = SMOOTHED_EARLY if finish else COMPLETE if steps[index].complete else INCOMPLETE
        steps[index].revision = revision_at(events, SETTLED if index < settled else unsettled)


@inline
def _choose_reported(steps: Records, smoothed_before: int, smoothed_now: int, first_stale: int, filling: bool) -> None:
    """A row goes out when it is smoothed, or when its counts or earlier ones have changed."""
    for index in range(len(steps)):
        step = steps[index]
        step.report = index >= smoothed_before and (index < smoothed_now or step.bucket >= first_stale)
        step.latest = step.report and index == len(steps) - 1 - filling


@inline
def _absorb(window: Any, counts: Records, absorbed: int) -> None:
    for index in range(absorbed):
        window.absorbed_events += counts[index].events
    window.size -= absorbed
    window.changed = window.cloud_changed = True
    copy_counts(counts, absorbed, counts, window.size)
