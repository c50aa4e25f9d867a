"""The window: an ad's raw counts for its last `lag` + 1 buckets.

An ad's state is its cloud as it stood before the window, plus these counts. A walk from that cloud is long, so
rows are smoothed a few at a time, and the cloud absorbs a storing period at once. Until then, their counts stay.
"""

import math
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c

from ctronline.calendar import Integers
from ctronline.events.records import Records
from ctronline.numerics.compiling import inline

MAX_LAG = 2000
MAX_SETTLE_EVERY = 24
_GRACE_SHARE = 4  # Of the lag.
MOST_UNABSORBED = 2 * (MAX_SETTLE_EVERY - 1) + MAX_LAG // _GRACE_SHARE  # Settled buckets.
NO_HEAD = -1
NEVER = 2**31 - 1
NO_BUCKET = -NEVER

WINDOW = np.dtype(
    [
        ("absorbed_events", "i8"),  # Accepted events in buckets that the cloud has absorbed.
        ("first_open", "i4"),  # Earlier buckets have settled.
        ("first_undue", "i4"),  # Not stored: earlier buckets' last rows go out with the next walk.
        ("first_unsmoothed", "i4"),  # Earlier buckets' last rows have gone out.
        ("size", "i4"),  # How many COUNTS the ad has. Zero until its first accepted event.
        ("backfilled", "i4"),  # History files gave the totals up to this bucket.
        ("files_written", "i8"),  # When those files were written, in epoch milliseconds.
        ("resent_through", "i4"),  # Since then, their events have been sent again up to this bucket.
        ("first_remembered", "i4"),  # Earlier buckets' ids were forgotten to make room.
        ("seen_start", "i4"),  # The ad's part of the SEEN records at hand.
        ("seen_size", "i4"),
        ("id_pages", "i4"),  # Zero while its SEEN records are few enough to be stored with the window.
        ("usual_pause", "i4"),  # In buckets. See `detection.silence`.
        ("forgotten", "i4"),  # Not stored: ids that this batch's events made it forget early.
        ("restatements", "i4"),  # Not stored: those of its events that changed earlier counts.
        ("head", "i4"),  # Not stored: the number of the ad's head, or NO_HEAD.
        ("head_before", "i4"),  # Not stored: the head has taken in all earlier buckets. NO_BUCKET if it is of no use.
        ("cloud_checksum", "u4"),
        ("grouped_since", "i4"),  # Earlier buckets were counted by a release that had no groups.
        ("changes", "i4"),  # Not stored: how many CHANGE records this batch's events made.
        ("first_incomplete", "i4"),  # Earlier buckets' clicks are in.
        ("dry_impressions", "f4"),  # Since its last click, between these two minutes.
        ("dry_since", "i4"),
        ("dry_until", "i4"),
        ("dry_bucket", "i4"),  # That which is marked for a dry spell that still lasts, or NO_BUCKET.
        ("dry_patience", "i2"),  # Minutes for which its clicks have been known to lag.
        ("standing", "i2"),  # Not stored: see `Arrival`.
        ("is_fleet", "?"),  # Not stored: it is the group `all`.
        ("lifetime_clicks", "f4"),  # Not stored, nor the next two: as `Levels` had them when the feed was made.
        ("recent_impressions", "f4"),
        ("recent_clicks", "f4"),
        ("weight", "u1"),  # How many bits its impressions take. Causes are looked for among a group's heaviest ads.
        ("reweighed", "?"),
        ("seed", "i8"),  # See `seeds_of`.
        ("calendar", "i2"),
        ("filling", "?"),  # The newest bucket had a one-sided event, so it is incomplete.
        ("hurried", "?"),  # An earlier bucket was restated since the newest began.
        ("trails", "?"),  # Its clicks have come apart from its impressions, so its smoothing waits for them.
        ("changed", "?"),
        ("cloud_missing", "?"),  # Its stored cloud and monitor have not been read.
        ("cloud_changed", "?"),
    ],
    align=True,
)

# Only buckets that had events are kept, oldest first. Sums are signed, and clamped when read.
COUNTS = np.dtype(
    [
        ("impressions", "i8"),
        ("clicks", "i8"),
        ("restated", "i8"),  # When its totals were last replaced, in epoch milliseconds, or 0.
        ("events", "u4"),
        ("bucket", "i4"),
        ("ids", "u4"),  # How many SEEN records its events have left.
        ("dry", "u2"),  # Its ad's clicks stopped in it: see `arrival.dry_impressions`.
        ("wet", "?"),  # They came again in it.
        ("by_hours", "?"),  # A day that has had nothing but hours' totals.
    ],
    align=True,
)


# What a run of one ad's events did to one bucket. Counts are clamped.
CHANGE = np.dtype(
    [
        *((name, "i8") for name in ("old_impressions", "old_clicks", "impressions", "clicks")),
        ("ad", "i4"),
        ("bucket", "i4"),
        ("labels", "i4"),  # Of the last of them that had any.
        ("is_newest", "?"),  # The ad had no later bucket then.
    ],
    align=True,
)


class Pace(NamedTuple):
    """All in buckets."""

    lag: int
    settle_every: int  # Settled rows are smoothed so many at a time.
    storing_period: int
    grace: int  # Where clicks trail, a row is smoothed so much later, when the last of its `lag` buckets have them.

    @classmethod
    def of(cls, lag: int, settle_every: int, storing_period: int) -> "Pace":
        return cls(lag, settle_every, storing_period, math.ceil(lag / _GRACE_SHARE))

    @property
    def capacity(self) -> int:
        """The most COUNTS that an ad needs."""
        return self.lag + self.grace + self.settle_every + self.storing_period - 1


def seeds_of(ad_ids: Iterable[str]) -> Integers:
    """63 bits that stand for an ad: its random numbers, its own settings, and its turn to smooth its rows."""
    encoded = list(map(str.encode, ad_ids))
    upper, lower = (np.fromiter(map(checksum, encoded), np.int64, len(encoded)) for checksum in (crc32c, zlib.crc32))
    return upper << 31 ^ lower


@inline
def place_of(window: Any, counts: Records, bucket: int) -> int:
    """Where a bucket is, or belongs."""
    place: int = window.size
    while place and counts[place - 1].bucket >= bucket:
        place -= 1
    return place


@inline
def copy_counts(source: Records, start: int, target: Records, size: int) -> None:
    for index in range(size):
        target[index] = source[start + index]


@inline
def slide(window: Any, counts: Records, pace: Pace) -> None:
    """Bucket t settles when bucket t + lag + 1 begins. Ads take turns to smooth, so that each bucket's work is alike.

    An ad that is restated all the time walks its window anyway, and would walk it twice if its rows waited.
    """
    if window.size and counts[window.size - 1].bucket - pace.lag > window.first_open:
        window.first_open = counts[window.size - 1].bucket - pace.lag
        unripe = first_unripe(window, pace)
        waiting = 0 if window.hurried else (unripe + window.seed % pace.settle_every) % pace.settle_every
        window.first_undue, window.hurried = max(window.first_undue, unripe - waiting), False


@inline
def first_unripe(window: Any, pace: Pace) -> int:
    """Earlier rows are smoothed with the counts as they are now, whenever they go out."""
    return int(max(window.first_open - pace.grace * window.trails, window.first_undue))


@inline
def insert_bucket(window: Any, counts: Records, place: int, bucket: int) -> None:
    for index in range(window.size, place, -1):
        counts[index] = counts[index - 1]
    window.size += 1
    new = counts[place]
    new.bucket, new.impressions, new.clicks, new.events = bucket, 0, 0, 0
    new.restated, new.ids, new.by_hours, new.dry, new.wet = 0, 0, False, 0, False
