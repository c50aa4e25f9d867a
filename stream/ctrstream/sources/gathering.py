"""Raw events wait a few seconds, so that a busy ad is stepped, emitted and saved once for many of them."""

import time

import numpy as np

from ctronline.surface import Outcome, Records, TimeKind
from ctrstream.sources.topic_batches import TopicBatch, joined

_MOST_BYTES = 160 << 20
_BYTES_AN_EVENT = 250  # Beside its message.
_MOST_IDS = 100_000  # Each may need a page from Redis.
_QUARTER_MS = 900_000


class Gathering:
    """Nothing here has been saved, so after a crash or a rebalance it is simply read again."""

    def __init__(self, seconds: float, most_ads: int) -> None:
        self._seconds, self._most_ads, self._taken = seconds, most_ads, -np.inf
        self.clear()

    def __bool__(self) -> bool:
        return bool(self._batches)

    def clear(self) -> None:
        self._batches, self._ad_ids = list[TopicBatch](), set[str]()
        self._bytes = self._ids = 0
        self._has_parts = self._has_whole = False

    def add(self, batch: TopicBatch) -> None:
        events = batch.events
        usable, is_part = events["outcome"] == Outcome.ACCEPTED, _is_part(events)
        self._has_parts |= bool((usable & is_part).any())
        self._has_whole |= bool((usable & ~is_part).any())
        self._batches.append(batch)
        if not self._has_whole:
            self._ad_ids.update(batch.ad_ids.to_list())
            self._bytes += batch.message_bytes + _BYTES_AN_EVENT * len(events)
            self._ids += int(np.count_nonzero(events["key"]))

    @property
    def seconds_left(self) -> float:
        """A whole bucket waits for nothing, and takes along all that came before it."""
        is_full = self._bytes >= _MOST_BYTES or self._ids >= _MOST_IDS or len(self._ad_ids) >= self._most_ads
        if is_full or self._has_whole or not self._has_parts:
            return 0.0
        return max(self._taken + self._seconds - time.monotonic(), 0.0)

    def take(self) -> TopicBatch:
        batch, self._taken = joined(self._batches), time.monotonic()
        self.clear()
        return batch


def _is_part(events: Records) -> Records:
    """One kind of count, or a single impression at some odd moment."""
    is_total = events["replace"] | (events["total_of"] > 0) | (events["time_kind"] == TimeKind.DATE)
    is_single = (events["impressions"] <= 1) & (events["time"] % _QUARTER_MS != 0) & ~is_total
    return np.asarray(is_single | ~(events["has_impressions"] & events["has_clicks"]))
