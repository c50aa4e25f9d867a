"""Which groups an ad's buckets count towards.

A bucket belongs as a whole to the groups that the ad's labels named when it last changed as the ad's newest. So an ad
that changes label takes its newest bucket along, and a late event counts where the rest of its bucket does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from ctronline.calendar import Integers
from ctronline.events.records import NO_LABELS, Records
from ctronline.groups.naming import ALL, WATCHED, Grouping
from ctronline.groups.sums import make_sums
from ctronline.state.states import States
from ctronline.window.counts import CHANGE, seeds_of

Names = tuple[str, ...]
History = list[tuple[int, Names]]


class Members(NamedTuple):
    """A group's ads' counts, ordered by bucket. Those of ads that are not known may be given as one ad's, named ''."""

    ad_ids: Sequence[str]
    sets: Sequence[Names]
    ads: Records  # For each row, as the rest: an index into `ad_ids`.
    groups: Records  # An index into `sets`.
    buckets: Records
    impressions: Records
    clicks: Records


@dataclass
class Regrouped:
    """Changes of ads' counts, with the groups that each bucket was in before and is in now."""

    changes: Records  # CHANGE
    before: Integers  # Indices into `sets`.
    now: Integers
    sets: list[Names]  # Without `all`. The first is empty.
    in_all: Records
    left: dict[int, Names]  # The groups of ads that now have others.

    @cached_property
    def names(self) -> list[str]:
        return [ALL, *set(chain.from_iterable(self.sets))]

    @cached_property
    def sums(self) -> tuple[Records, Records]:
        """SUM records, and the ad that each comes from."""
        changes, moved = self.changes, self.before != self.now
        differences = make_sums(seeds_of([ALL])[0], changes["bucket"], changes["impressions"], changes["clicks"])
        earlier = make_sums(0, changes["bucket"], changes["old_impressions"], changes["old_clicks"], -1)
        whole = differences.copy() if len(self.sets) > 1 else differences
        for name in ("ads", "impressions", "clicks"):
            differences[name] += earlier[name]
        parts = [(differences.compress(self.in_all), changes["ad"][self.in_all])]
        if len(self.sets) > 1:
            parts.append(self._for_each_group(differences, self.now * ~moved))
            parts += [self._for_each_group(whole, self.now * moved), self._for_each_group(earlier, self.before * moved)]
        return np.frombuffer(b"".join(sums.data for sums, _ in parts), differences.dtype), np.concatenate(
            [ads for _, ads in parts]
        )

    @cached_property
    def _seeds(self) -> tuple[Integers, Integers]:
        """Of all sets' names in a row, and how many each set has."""
        return seeds_of(chain.from_iterable(self.sets)), np.array(list(map(len, self.sets)))

    def _for_each_group(self, sums: Records, sets: Integers) -> tuple[Records, Records]:
        seeds, sizes = self._seeds
        places, ends = np.repeat(np.arange(len(sums)), sizes[sets]), np.cumsum(sizes[sets])
        repeated = sums.take(places)
        repeated["group"] = seeds[np.cumsum(sizes)[sets[places]] - (ends[places] - np.arange(len(places)))]
        return repeated, self.changes["ad"][places]


def regroup(grouping: Grouping, states: States, changes: Records, labels: Sequence[dict[str, str]]) -> Regrouped:
    """Also gives each ad the labels of its last accepted event that had any."""
    before, now, numbers, left = (
        np.zeros(len(changes), np.int64),
        np.zeros(len(changes), np.int64),
        dict[Names, int]({(): 0}),
        dict[int, Names](),
    )
    in_all = changes["bucket"] >= states.windows["grouped_since"][changes["ad"]]
    concerned, is_looked_at = _worth_a_look(grouping, states, changes)
    places = np.flatnonzero(is_looked_at)
    runs = changes[["ad", "bucket", "labels", "is_newest"]][places].tolist()
    known: dict[int, Names] = {}
    found = []
    for ad, bucket, index, is_newest in runs:
        extras = states.extras[ad]
        if index != NO_LABELS:
            extras.labels = labels[index]
        old = new = names_at(extras.groups, bucket)
        if is_newest:
            if index == NO_LABELS or (new := known.get(index)) is None:  # type: ignore[assignment]
                new = known[index] = grouping.names_of(extras.labels)
            if grouping.watched and states.ad_ids[ad] in grouping.watched:
                new += (WATCHED + states.ad_ids[ad],)
            if new != old:
                left.setdefault(ad, old)
                extras.groups = _from_then_on(extras.groups, bucket, new)
        found.append((numbers.setdefault(old, len(numbers)), numbers.setdefault(new, len(numbers))))
    for ad in left:
        states.extras[ad].groups = _within(states.extras[ad].groups, int(states.counts["bucket"][ad, 0]))
    if found:  # The changes that were passed over are like the one before.
        now[:] = before[:] = np.array([new for _, new in found])[np.cumsum(is_looked_at) - 1] * concerned
        before[places] = [old for old, _ in found]
    return Regrouped(changes, before, now, list(numbers), in_all, left)


def _worth_a_look(grouping: Grouping, states: States, changes: Records) -> tuple[Records, Records]:
    """The changes of ads that have labels or groups, and those of them that do not just carry on the one before."""
    ads = np.zeros(len(states), bool)
    ads[changes["ad"][changes["labels"] != NO_LABELS]] = True
    ads[[ad for ad, extras in states.extras.items() if extras.groups or (grouping.by and extras.labels)]] = True
    ads[[ad for ad, ad_id in enumerate(states.ad_ids if grouping.watched else ()) if ad_id in grouping.watched]] = True
    concerned, carries_on = ads[changes["ad"]], np.zeros(len(changes), bool)
    if ads.any():
        is_same = (np.diff(changes["ad"]) == 0) & (np.diff(changes["labels"]) == 0)
        carries_on[1:] = is_same & changes["is_newest"][1:] & changes["is_newest"][:-1]
    return concerned, concerned & ~carries_on


def names_at(history: History, bucket: int) -> Names:
    for since, names in reversed(history):
        if since <= bucket:
            return names
    return ()


def _from_then_on(history: History, bucket: int, names: Names) -> History:
    earlier = [entry for entry in history if entry[0] < bucket]
    return earlier if names_at(earlier, bucket) == names else [*earlier, (bucket, names)]


def _within(history: History, first: int) -> History:
    return [entry for entry, then in zip(history, [*history[1:], None], strict=False) if not then or then[0] > first]


def windows_grouped(states: States, ads: Sequence[int]) -> Regrouped:
    """These ads' windows, as if all their counts had just come."""
    rows, places = np.nonzero(np.arange(states.counts.shape[1]) < states.windows["size"][list(ads), None])
    changes, numbers = np.zeros(len(rows), CHANGE), dict[Names, int](dict[Names, int]({(): 0}))
    changes["ad"] = owners = np.array(ads, np.int64)[rows]
    changes["bucket"], sets = states.counts["bucket"][owners, places], np.zeros(len(rows), np.int64)
    for name in ("impressions", "clicks"):
        changes[name] = np.maximum(states.counts[name][owners, places], 0)
    ends = np.cumsum(states.windows["size"][list(ads)]).tolist()
    for ad, start, stop in zip(ads, [0, *ends], ends, strict=False):
        for since, names in states.extras[ad].groups if ad in states.extras else ():
            first = start + int(changes["bucket"][start:stop].searchsorted(since))
            sets[first:stop] = numbers.setdefault(names, len(numbers))
    return Regrouped(
        changes, sets, sets, list(numbers), changes["bucket"] >= states.windows["grouped_since"][owners], {}
    )


def current_names(states: States, ad: int) -> Names:
    history = states.extras[ad].groups if ad in states.extras else ()
    return (ALL, *history[-1][1]) if history else (ALL,)


def members_in(ads: States, name: str, totals: Records) -> Members:
    """From some of a group's ads' windows. Its own COUNTS, `totals`, give the rest."""
    grouped = windows_grouped(ads, range(len(ads)))
    inside = grouped.in_all if name == ALL else np.array([name in each for each in grouped.sets])[grouped.now]
    inside &= np.isin(grouped.changes["bucket"], totals["bucket"])
    rows, rest = grouped.changes[inside], np.zeros(len(totals), CHANGE)
    rest["ad"], rest["bucket"] = len(ads), totals["bucket"]
    for count in ("impressions", "clicks"):
        known = np.bincount(np.searchsorted(totals["bucket"], rows["bucket"]), rows[count], len(totals))
        rest[count] = np.maximum(totals[count] - known, 0)
    rows, sets = np.concatenate([rows, rest]), np.pad(grouped.now[inside], (0, len(rest)))
    order = np.argsort(rows["bucket"], kind="stable")
    columns = (rows[field][order] for field in ("bucket", "impressions", "clicks"))
    return Members([*ads.ad_ids, ""], grouped.sets, rows["ad"][order], sets[order], *columns)


def whole_sums(states: States, ads: Sequence[int], sign: int) -> tuple[Records, Records]:
    """What these ads' windows have given their groups, or the reverse, as `Regrouped.sums`."""
    sums, owners = windows_grouped(states, ads).sums
    sums = sums.copy()
    for name in ("ads", "impressions", "clicks"):
        sums[name] *= sign
    return sums, owners
