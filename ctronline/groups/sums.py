"""Groups' counts, which are sums that can be added in any order."""

from collections.abc import Iterable

import numpy as np

from ctronline.events.records import Records

# A group's counts in a bucket, or a part of them, or a correction. `group` is the seed of its name.
SUM = np.dtype([("group", "<i8"), ("bucket", "<i4"), ("ads", "<i4"), ("impressions", "<i8"), ("clicks", "<i8")])
_ADDED = ("ads", "impressions", "clicks")  # `ads` counts those that had impressions.


def make_sums(groups: Records | int, buckets: Records, impressions: Records, clicks: Records, sign: int = 1) -> Records:
    """From single ads' counts."""
    sums = np.empty(len(buckets), SUM)
    sums["group"], sums["bucket"], sums["ads"] = groups, buckets, sign * (impressions > 0)
    sums["impressions"], sums["clicks"] = sign * impressions, sign * clicks
    return sums


def added_up(sums: Records, apart: Records | None = None) -> tuple[Records, Records]:
    """One for each group and bucket, in order. Those that differ in `apart`, which is returned too, stay apart."""
    apart = np.zeros(len(sums), np.int64) if apart is None else apart
    if not len(sums):
        return sums, apart
    groups, numbers = (
        (sums["group"][:1], 0) if np.ptp(sums["group"]) == 0 else np.unique(sums["group"], return_inverse=True)
    )
    buckets = sums["bucket"].astype(np.int64) - sums["bucket"].min()
    keys = (apart.astype(np.int64) * len(groups) + numbers) * (buckets.max() + 1) + buckets
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    totals = sums.take(order[starts])
    for name in _ADDED:
        totals[name] = np.add.reduceat(sums[name][order], starts)
    return totals, apart[order[starts]]


def total_of(parts: Iterable[Records]) -> Records:
    return added_up(np.frombuffer(b"".join(parts), SUM))[0]  # type: ignore[arg-type]
