"""What a window makes of clicks that are yet to come: which buckets are complete, and whether an ad's have stopped."""

import math
from typing import Any, NamedTuple

import numpy as np

from ctronline.events.records import Records
from ctronline.numerics.compiling import inline
from ctronline.numerics.lanes import Floats
from ctronline.window.counts import NEVER, NO_BUCKET, place_of

MINUTE_MS = 60_000
PROMPT_MINUTES = 5
_DRY_CLICKS = 30.0  # So many were due from impressions that got none.
_DRY_STEPS = 1024  # COUNTS hold a dry spell's impressions as so many times their logarithm.

# How clicks stand in one partition, for the ads of one calendar.
STANDING = np.dtype(
    [
        ("first_incomplete", "i4"),  # NEVER if clicks come with their impressions.
        ("minute", "i4"),  # How far impressions have got.
        ("prompt", "f4"),  # The share of clicks that is in after a few minutes. 0 while they are stalled or unknown.
        ("stalled", "f4"),  # Impressions whose clicks the whole fleet is waiting for.
        ("trusts_whole", "?"),  # A bucket that came as one event with clicks seldom gets more.
        ("trusts_totals", "?"),  # Nor does one that was stated as a total.
        ("is_sure", "?"),  # A growing bucket's clicks are known to keep up.
        ("is_guessed", "?"),  # The delay is still being learned, and rough shares are only for ads without a past.
    ],
    align=True,
)


class Arrival(NamedTuple):
    standings: Records  # STANDING. A window's `standing` says which is its own.
    # For each, the share of clicks that is in, from its first incomplete bucket on. Negative if rough, 0 if not known.
    shares: Floats


def fixed_arrival(first_incomplete: int) -> Arrival:
    standings = np.zeros(1, STANDING)
    standings[["first_incomplete", "trusts_totals", "is_sure"]] = first_incomplete, True, True
    return Arrival(standings, np.zeros((1, 0), np.float32))


AT_ONCE = fixed_arrival(NEVER)  # As in files.
AS_STORED = fixed_arrival(NO_BUCKET)  # Nothing becomes complete.


@inline
def share_in(arrival: Arrival, window: Any, bucket: int) -> float:
    place = np.int64(bucket) - arrival.standings[window.standing].first_incomplete
    return float(arrival.shares[window.standing, place]) if 0 <= place < arrival.shares.shape[1] else 0.0


@inline
def complete_buckets(standing: Any, window: Any, counts: Records) -> int:
    """Returns the first that has become complete, or NEVER."""
    ended = window.size - (window.filling or (standing.is_guessed and not standing.trusts_whole))
    first = max(window.first_incomplete, window.first_open, standing.first_incomplete)
    place = place_of(window, counts, first)
    for later in range(place, ended):
        if standing.trusts_whole and counts[later].events == 1 and counts[later].clicks > 0:
            place = later + 1
    first = counts[min(place, ended) - 1].bucket + 1 if min(place, ended) else NO_BUCKET
    before, window.first_incomplete = window.first_incomplete, max(window.first_incomplete, first)
    return counts[place_of(window, counts, before)].bucket if first > before else NEVER


@inline
def dry_impressions(code: int) -> float:
    return math.expm1(code / _DRY_STEPS)


@inline
def note_event(window: Any, counts: Records, event: Any, minute: int) -> int:
    """Follow the run of impressions without a click. `minute` is the present. Returns the first bucket that changes."""
    own, stale = event.time // MINUTE_MS, NEVER
    if event.clicks > 0 and own >= window.dry_since - 1:
        if window.dry_bucket != NO_BUCKET:
            stale = _end_dry_spell(window, counts, own < minute - PROMPT_MINUTES and own < window.dry_until - 1)
        window.dry_impressions = 0.0
    elif event.impressions > 0 and event.clicks <= 0 and not event.replace:
        if not window.dry_impressions:
            window.dry_since = window.dry_until = own
        window.dry_until = max(window.dry_until, own)
        window.dry_impressions += event.impressions
    return stale


@inline
def _end_dry_spell(window: Any, counts: Records, was_late: bool) -> int:
    """If its clicks were only late, it never was one, and the ad gets more time from now on."""
    place, newest = place_of(window, counts, window.dry_bucket), counts[window.size - 1]
    is_open = place < window.size and counts[place].bucket == window.dry_bucket >= window.first_open
    window.dry_bucket = NO_BUCKET
    if was_late and is_open:
        counts[place].dry, window.dry_patience = 0, min(2 * (window.dry_until - window.dry_since), 1440)
        return int(counts[place].bucket)
    newest.wet = True
    return int(newest.bucket)


@inline
def mark_dry_spell(standing: Any, window: Any, counts: Records) -> int:
    """On the newest bucket, for the monitor to open an incident from. Returns that bucket, or NEVER."""
    newest = counts[window.size - 1]
    if window.is_fleet:
        impressions = standing.stalled
        if not impressions and window.dry_bucket != NO_BUCKET:
            return _end_dry_spell(window, counts, False)
    else:
        is_long = window.dry_until - window.dry_since >= max(PROMPT_MINUTES, window.dry_patience)
        is_dry = (
            is_long
            and window.changes
            and standing.prompt
            and window.dry_impressions * standing.prompt * _lowest_rate(window, counts) >= _DRY_CLICKS
        )
        impressions = window.dry_impressions * standing.prompt if is_dry else 0.0
    if not impressions or (window.dry_bucket != NO_BUCKET and window.dry_bucket != newest.bucket):
        return NEVER
    newest.dry, newest.wet, window.dry_bucket = round(_DRY_STEPS * math.log1p(impressions)), False, newest.bucket
    return int(newest.bucket)


@inline
def _lowest_rate(window: Any, counts: Records) -> float:
    """Of the ad's CTRs before the dry spell: in the last two buckets, in the window, and a day or so ago."""
    impressions, clicks, lowest = -float(window.dry_impressions), 0.0, 1.0
    for place in range(window.size - 1, -1, -1):
        total = counts[place]
        impressions, clicks = impressions + total.impressions, clicks + total.clicks
        if impressions > 0 and (place == 0 or place == window.size - 2):
            lowest = min(lowest, clicks / impressions)
        if total.bucket == counts[window.size - 1].bucket - 24 and total.impressions > 0:
            lowest = min(lowest, (total.clicks + 3) / total.impressions)
    return lowest if impressions > 0 else 0.0
