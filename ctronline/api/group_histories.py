"""Groups' whole histories, added up from their ads' as these go by."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import polars as pl

from ctronline.api.estimated import Estimated
from ctronline.api.explaining import explain_incidents
from ctronline.errors import InputError
from ctronline.estimator import Estimator, Want
from ctronline.events.records import Records
from ctronline.groups.membership import Members, Names, Regrouped
from ctronline.groups.naming import ALL, WATCHED
from ctronline.groups.series import as_events, sums_by_place, with_empty_buckets
from ctronline.groups.sums import SUM, added_up, total_of
from ctronline.state.states import States

_MEMBER = np.dtype([("ad", "i4"), ("set", "i4"), ("bucket", "i4"), ("impressions", "f4"), ("clicks", "f4")])
_MOST_PARTS = 64


class GroupHistories:
    def __init__(self, estimator: Estimator, *, with_causes: bool) -> None:
        """Causes need every ad's counts, at 20 bytes a row."""
        self.estimator, self._with_causes = estimator.for_groups, with_causes
        self._sums, self._names = [np.empty(0, SUM)], set[str]()
        self._members, self._ad_ids, self._sets = list[Records](), list[str](), dict[Names, int]()

    def add(self, ad_ids: Sequence[str], regrouped: Regrouped) -> None:
        """Of whole ads, whose events came oldest first."""
        self._names.update(regrouped.names)
        if len(self._names) > (grouping := self.estimator.grouping).most + len(grouping.watched) + 1:
            raise InputError(grouping.too_many(list(self._names)))
        self._sums.append(added_up(regrouped.sums[0])[0])
        if len(self._sums) > _MOST_PARTS:
            self._sums = [total_of(self._sums)]
        if self._with_causes:
            changes, rows = regrouped.changes, np.empty(len(regrouped.changes), _MEMBER)
            rows["set"] = np.array([self._sets.setdefault(each, len(self._sets)) for each in regrouped.sets])[
                regrouped.now
            ]
            rows["ad"], rows["bucket"] = len(self._ad_ids) + changes["ad"], changes["bucket"]
            for name in ("impressions", "clicks"):
                rows[name] = changes[name] - changes[f"old_{name}"]
            self._members.append(rows)
            self._ad_ids += ad_ids

    def batches(self) -> Iterator[tuple[States, Records]]:
        """New states of some groups, `all` first, and their events."""
        sums, estimator = total_of(self._sums), self.estimator
        names, last = [ALL, *sorted(self._names - {ALL})], int(sums["bucket"].max(initial=-(2**31)))
        most = max(1, min(estimator.ads_at_once, 500_000 // (last - int(sums["bucket"].min(initial=last)) + 1)))
        for first in range(0, len(names), most):
            states = estimator.codec.new(names[first : first + most])
            totals = with_empty_buckets(states, sums_by_place(states, sums), last, estimator.interval.per_day)
            yield states, as_events(totals, partial(estimator.calendars.all[0].starts, estimator.interval))

    def estimated(self, want: Want = Want(finish=True)) -> Iterator[Estimated]:
        for label in self.estimator.grouping.by if self._names else ():
            if not any(name.startswith(f"{label}=") for name in self._names):
                raise InputError(f"No ad has the label {label!r} to group by. Name a column, or a key of the labels.")
        for states, events in self.batches():
            advance = self.estimator.advance(states, events, want)
            groups = Estimated(self.estimator, pl.Series(states.ad_ids, dtype=pl.String), states, advance)
            if self._with_causes:
                explain_incidents(groups, partial(self.members, states))
            yield groups

    def members(self, states: States, group: int) -> Members:
        (rows, starts, sets_of), name = self._by_set, states.ad_ids[group]
        if name != ALL:
            rows = np.concatenate([rows[starts[number] : starts[number + 1]] for number in sets_of[name]])
        rows = rows.take(np.argsort(rows["bucket"], kind="stable"))
        return Members(self._ad_ids, list(self._sets), *(rows[field] for field in _MEMBER.names or ()))

    @cached_property
    def _by_set(self) -> tuple[Records, Records, dict[str, list[int]]]:
        rows, sets_of = np.frombuffer(b"".join(self._members), _MEMBER), defaultdict(list)  # type: ignore[arg-type]
        self._members.clear()
        for names, number in self._sets.items():
            for name in names:
                sets_of[name].append(number)
        rows = rows.take(np.argsort(rows["set"], kind="stable")) if len(self._sets) > 1 else rows
        return rows, np.searchsorted(rows["set"], np.arange(len(self._sets) + 1)), sets_of


def is_shown(even_if_empty: pl.Expr | bool = False) -> pl.Expr:
    """Not the series of watched ads, nor the empty buckets that only show a group to have stopped."""
    return ~pl.col("group").str.starts_with(WATCHED) & ((pl.col("impressions") + pl.col("clicks") > 0) | even_if_empty)


def shown(rows: pl.DataFrame) -> pl.DataFrame:
    """Of estimates or forecasts."""
    return rows.filter(is_shown() if "clicks" in rows.columns else ~pl.col("group").str.starts_with(WATCHED))
