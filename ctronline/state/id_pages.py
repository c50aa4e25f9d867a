"""A busy ad's SEEN records, kept in pages of about 16 apart from its window, so that an event touches one.

Pages are added one at a time by linear hashing: each new one takes half the records of one older one.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from ctronline.calendar import Integers
from ctronline.events.records import Outcome, Records, reject
from ctronline.window.deduplication import SEEN, keys_wanted

MOST_WITH_WINDOW = 128
_PER_PAGE = 16

# Given the pages wanted of some ads, returns each ad's, joined. None if any is missing.
ReadPages = Callable[[Mapping[int, list[int]]], Sequence[bytes | None]]


class IdPages:
    """For the states of one batch. Without it, all records stay with their windows."""

    def __init__(self, read: ReadPages) -> None:
        self._read, self._at_hand = read, dict[int, list[int]]()

    def load(self, windows: Records, counts: Records, seen: Records, events: Records) -> Records:
        """Returns `seen` with the pages that the events need, among them those that must split to make room."""
        if not windows["id_pages"].any():
            return seen
        ads, keys = keys_wanted(events)
        paged = windows["id_pages"][ads] > 0
        ads, keys, before = ads[paged].astype(np.int64), keys[paged], windows["id_pages"].astype(np.int64)
        coming = np.bincount(ads, minlength=len(windows))
        held = np.where(np.arange(counts.shape[1]) < windows["size"][:, None], counts["ids"], 0).sum(
            axis=1, dtype=np.int64
        )
        after = np.where(coming, np.maximum(before, (held + coming) // _PER_PAGE), before)
        growing = np.repeat(np.arange(len(windows)), after - before)
        new_pages = after[growing] - 1 - (np.arange(len(growing)) - np.searchsorted(growing, growing))
        ads = np.concatenate([ads, growing])
        stored = _page_of(np.concatenate([_hashes(keys), new_pages]), before[ads])

        wanted, parts, start = _by_ad(ads, stored), [seen.tobytes()], len(seen)
        self._at_hand = {ad: [*pages, *range(before[ad], after[ad])] for ad, pages in wanted.items()}
        for ad, records in zip(wanted, self._read(wanted), strict=True):
            if records is None or len(records) % SEEN.itemsize:
                reject(events, events["ad"] == ad, Outcome.BAD_STATE)
                del self._at_hand[ad]
                continue
            size = len(records) // SEEN.itemsize
            windows["seen_start"][ad], windows["seen_size"][ad], windows["id_pages"][ad] = start, size, after[ad]
            parts.append(records)
            start += size
        return np.frombuffer(bytearray().join(parts), SEEN)

    def spread(self, windows: Records) -> None:
        """Give pages to the ads whose records have become too many."""
        for ad in np.flatnonzero((windows["id_pages"] == 0) & (windows["seen_size"] > MOST_WITH_WINDOW)).tolist():
            windows["id_pages"][ad] = windows["seen_size"][ad] // _PER_PAGE
            self._at_hand[ad] = list(range(windows["id_pages"][ad]))

    def written(self, windows: Records, seen: Records, ads: Container[int]) -> Iterator[tuple[int, list[int | bytes]]]:
        """For each of these ads that has pages at hand, their numbers and bytes in turn."""
        chosen = [ad for ad in self._at_hand if ad in ads]
        if not chosen:
            return
        sizes, starts = windows["seen_size"][chosen], windows["seen_start"][chosen]
        owners = np.repeat(chosen, sizes)
        records = seen.take(np.arange(len(owners)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes))
        places = owners << 32 | _page_of(_hashes(records["key"]), windows["id_pages"][owners].astype(np.int64))
        order = np.argsort(places, kind="stable")
        content, pages = records.take(order).tobytes(), [ad << 32 | page for ad in chosen for page in self._at_hand[ad]]
        bounds = SEEN.itemsize * np.searchsorted(places[order], np.array([pages]).T + np.arange(2))
        pieces = (content[start:stop] for start, stop in bounds.tolist())
        for ad in chosen:
            yield ad, list(chain.from_iterable(zip(self._at_hand[ad], pieces, strict=False)))


def _hashes(keys: Records) -> Integers:
    return (keys >> np.uint64(32)).astype(np.int64)


def _page_of(hashes: Integers, pages: Integers) -> Integers:
    """A hash's lowest bits, with one bit fewer where that page does not exist yet."""
    span = np.int64(1) << np.frexp(pages - 1)[1]
    page = hashes & (span - 1)
    return np.where(page < pages, page, page - span // 2)


def _by_ad(ads: Integers, pages: Integers) -> dict[int, list[int]]:
    found = defaultdict(list)
    for place in np.unique(ads << 32 | pages).tolist():
        found[place >> 32].append(place & 0xFFFFFFFF)
    return found
