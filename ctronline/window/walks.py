"""Writing down one walk through an ad's window."""

from typing import Any

from ctronline.events.records import Records
from ctronline.numerics.compiling import inline, subroutine
from ctronline.window.arrival import Arrival, share_in
from ctronline.window.counts import NEVER, NO_BUCKET, NO_HEAD, Pace, copy_counts, place_of
from ctronline.window.plan import Plan
from ctronline.window.revisions import COMPLETE, INCOMPLETE, SETTLED, SMOOTHED_EARLY, revision_at

_JUDGED_SHARE = 0.75
_FEW_CLICKS = 100
_TELLING_SHARE = 0.4  # Of the bucket before.


@subroutine
def write_walk(
    plan: Plan,
    walks: int,
    ad: int,
    window: Any,
    counts: Records,
    pace: Pace,
    arrival: Arrival,
    first_stale: int,
    finish: bool,
) -> int:
    """Add a walk to the newest of `counts`, and drop those that it absorbs. Returns the new number of walks."""
    if finish:
        window.first_undue = window.first_open
    absorbed = _count_before(window, counts, window.first_undue - window.first_undue % pace.storing_period)
    unsmoothed = _count_before(window, counts, window.first_unsmoothed)
    settled = _count_before(window, counts, window.first_undue)
    from_head = NO_BUCKET < window.head_before <= first_stale and not (finish or absorbed or settled > unsmoothed)
    first = place_of(window, counts, window.head_before) if from_head else 0

    walk, start = plan.walks[walks], plan.walks[walks - 1].stop if walks else 0
    walk.ad, walk.seed, walk.head, walk.from_head = ad, window.seed, window.head, from_head
    walk.start, walk.absorbed, walk.stop = start, start + absorbed, start + window.size - first
    walk.unsmoothed = start + max(unsmoothed - first, 0)
    walk.smoothed = walk.stop if finish else start + max(settled - first, 0)
    _write_counts(plan.steps[start : walk.stop], ad, window, counts)
    is_only_to_smooth = first_stale == NEVER and not finish  # Smoothed values depend on nothing but the ad's counts.
    feeding = _allow_for_late_clicks(plan.steps[start : walk.stop], window, counts, arrival, not is_only_to_smooth)
    _write_revisions(plan.steps, walk, window, counts, start + settled - first, finish)
    _choose_reported(plan.steps, walk, first_stale, start + feeding)
    _place_head(plan.steps, walk, window, counts)

    window.changed |= settled > unsmoothed
    window.first_unsmoothed = window.first_undue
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
    """Of the newest buckets."""
    first, newest = window.size - len(steps), window.size - 1
    for index in range(first, window.size):
        total, step = counts[index], steps[index - first]
        step.ad, step.bucket, step.future = ad, total.bucket, False
        step.impressions, step.clicks = max(total.impressions, 0), max(total.clicks, 0)
        step.complete = step.judged = total.bucket < window.first_incomplete and (index < newest or not window.filling)
        step.back, step.dry, step.wet = newest - index, total.dry, total.wet
        step.growing = index == newest and max(total.events, counts[max(index - 1, 0)].events) > 1


@inline
def _allow_for_late_clicks(steps: Records, window: Any, counts: Records, arrival: Arrival, scales: bool) -> int:
    """An incomplete bucket is evidence in proportion. Returns the place of the last step that is any."""
    standing, feeding, newest = arrival.standings[window.standing], -1, counts[window.size - 1]
    for place, step in enumerate(steps):
        is_growing = step.back == 0 and window.filling
        if step.complete:
            feeding = place
        elif is_growing and (standing.first_incomplete == NEVER or step.bucket < window.first_incomplete):
            # Its clicks may come in one event of their own. And its first few impressions pass for a change of budget.
            is_telling = window.size == 1 or (
                standing.is_sure and newest.impressions >= _TELLING_SHARE * counts[window.size - 2].impressions
            )
            if (newest.clicks > 0 or newest.events > 2) and is_telling:
                feeding = place
        elif scales:
            share = share_in(arrival, window, step.bucket)
            is_telling = (
                not is_growing
                or window.size == 1
                or share * step.impressions >= _TELLING_SHARE * counts[window.size - 2].impressions
            )
            is_rough = share <= 0 or not is_telling
            share = abs(share) * (not is_rough or _takes_rough_shares(standing, window, counts))
            step.impressions, step.judged = (
                round(share * step.impressions),
                share >= _JUDGED_SHARE and not (is_growing or is_rough),
            )
            step.clicks, feeding = (step.clicks, place) if step.impressions else (0, feeding)
    return feeding


@inline
def _takes_rough_shares(standing: Any, window: Any, counts: Records) -> bool:
    """Whether the ad has nothing better to go by."""
    if not window.absorbed_events and counts[0].bucket >= window.first_incomplete:
        return True
    if standing.is_guessed:
        return False
    clicks = 0
    for place in range(window.size):
        clicks += counts[place].clicks
    return clicks < _FEW_CLICKS


@inline
def _write_revisions(steps: Records, walk: Any, window: Any, counts: Records, settled: int, finish: bool) -> None:
    events = window.absorbed_events
    for place in range(window.size):
        events, index = events + counts[place].events, walk.stop - window.size + place
        if index >= walk.start:
            unsettled = SMOOTHED_EARLY if finish else COMPLETE if steps[index].complete else INCOMPLETE
            steps[index].revision = revision_at(events, SETTLED if index < settled else unsettled)


@inline
def _choose_reported(steps: Records, walk: Any, first_stale: int, feeding: int) -> None:
    """A row goes out when it is smoothed, or when its counts or earlier ones have changed."""
    for index in range(walk.start, walk.stop):
        step = steps[index]
        step.report = index >= walk.unsmoothed and (index < walk.smoothed or step.bucket >= first_stale)
        step.latest = step.report and step.complete and (index == walk.stop - 1 or not steps[index + 1].complete)
        step.feeds = step.report and index == feeding


@inline
def _place_head(steps: Records, walk: Any, window: Any, counts: Records) -> None:
    """After the newest bucket, unless more events for it, or for those before it, are likely."""
    walk.kept = walk.stop
    while walk.kept > walk.start and (steps[walk.kept - 1].growing or not steps[walk.kept - 1].complete):
        walk.kept -= 1
    taken = window.size - (walk.stop - walk.kept)
    if window.head == NO_HEAD or (walk.from_head and walk.kept == walk.start):
        walk.kept = -1
    else:
        window.head_before = counts[taken - 1].bucket + 1 if taken else NO_BUCKET


@inline
def _absorb(window: Any, counts: Records, absorbed: int) -> None:
    for index in range(absorbed):
        window.absorbed_events += counts[index].events
    window.size -= absorbed
    window.changed = window.cloud_changed = True
    copy_counts(counts, absorbed, counts, window.size)
