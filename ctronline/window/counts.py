"""The window: an ad's raw counts for its last `lag` + 1 buckets.

An ad's state is its cloud as it stood before the window, plus these counts. Storing a cloud costs more than a few steps
do, so it absorbs settled buckets four at a time. Their counts stay until then.
"""

import zlib
from typing import Any

import numpy as np
from crc32c import crc32c

from ctronline.events.records import Records
from ctronline.numerics.compiling import inline

MAX_LAG = 2000
MOST_UNABSORBED = 3  # Settled buckets.
NEVER = 2**31 - 1
NO_BUCKET = -NEVER

WINDOW = np.dtype(
    [
        ("absorbed_events", "i8"),  # Accepted events in buckets that the cloud has absorbed.
        ("first_open", "i4"),  # Earlier buckets have settled. Not stored: a smaller lag may leave their rows owed.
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
        ("seed", "i8"),  # See `seed_of`.
        ("calendar", "i2"),
        ("filling", "?"),  # The newest bucket had a one-sided event, so it is incomplete.
        ("changed", "?"),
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
        ("by_hours", "?"),  # A day that has had nothing but hours' totals.
    ],
    align=True,
)


def seed_of(ad_id: str) -> int:
    """63 bits that stand for an ad: its random numbers, its own settings, and its turn to store its cloud."""
    encoded = ad_id.encode()
    return crc32c(encoded) << 31 ^ zlib.crc32(encoded)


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
def slide(window: Any, counts: Records, lag: int) -> None:
    """Bucket t settles when bucket t + lag + 1 begins."""
    if window.size:
        window.first_open = max(window.first_open, counts[window.size - 1].bucket - lag)


@inline
def insert_bucket(window: Any, counts: Records, place: int, bucket: int) -> None:
    for index in range(window.size, place, -1):
        counts[index] = counts[index - 1]
    window.size += 1
    new = counts[place]
    new.bucket, new.impressions, new.clicks, new.events = bucket, 0, 0, 0
    new.restated, new.ids, new.by_hours = 0, 0, False
