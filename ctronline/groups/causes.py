"""Why a group's CTR moved. Mix is the change that its ads' earlier CTRs would have given under the new impressions."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ctronline.detection.findings import Rules, Signal
from ctronline.detection.ledger import Incident
from ctronline.events.records import Records
from ctronline.groups.membership import Members
from ctronline.state.states import Cause, Contributor

_CONTRIBUTORS = 5
_MOST_OF_IT = 0.7
_SEVERE = 0.5  # A fall of the ads' own CTRs that an open change of mix must not hide.


class _Sides(NamedTuple):
    """For each ad that has counts in either period: impressions and clicks, (2, ads)."""

    ads: Records
    groups: Records
    earlier: Records
    alike: Records  # The part of `earlier` at the same times of the week or day as `now`.
    now: Records


class _Effects(NamedTuple):
    """For each ad, in clicks."""

    rate: Records
    mix: Records
    due: float  # At the ads' earlier CTRs.


def find_cause(members: Members, name: str, incident: Incident, reach: int, per_day: int, rules: Rules) -> Cause:
    """As it stood when the incident opened. `reach` is how many buckets it may look back."""
    sides = _compare(members, max(incident.onset, incident.opened - reach // 2), incident.opened, reach, per_day)
    if incident.signal == Signal.VOLUME:
        return _describe(members, name, sides, _volume_lost(sides, incident), Cause())
    if not (sides.earlier[0].any() and sides.now[0].any()):
        return Cause(is_one_ads=len(set(members.ad_ids) - {""}) == 1 and not sides.now[0].any())
    rate, mix, due = _effects(sides)
    side = -1 if incident.signal == Signal.DROP else 1
    is_rate = side * rate.sum() >= min(side * mix.sum(), rules.min_drop * due * (2 if side > 0 else 1))
    share = max(side * rate.sum(), 0) / max(max(side * rate.sum(), 0) + max(side * mix.sum(), 0), 1e-9)
    return _describe(
        members, name, sides, side * (rate + mix), Cause("rate" if is_rate else "mix", round(float(share), 3))
    )


def severe_fall(members: Members, name: str, bucket: int, reach: int, per_day: int, rules: Rules) -> Cause | None:
    """Whether several ads' own CTRs collapsed in this bucket, whatever had moved the group before."""
    sides = _compare(members, bucket, bucket, reach, per_day)
    if not (sides.earlier[0].any() and sides.now[0].any()):
        return None
    rate, _, due = _effects(sides)
    if -rate.sum() < max(_SEVERE * due, 5 * np.sqrt(due), rules.min_lost_clicks):
        return None
    cause = _describe(members, name, sides, -rate, Cause("rate", 1.0))
    return None if cause.is_one_ads else cause


def _compare(members: Members, first: int, last: int, reach: int, per_day: int) -> _Sides:
    rows = slice(*np.searchsorted(members.buckets, [last - reach, last + 1]))
    ads, lasts, places = np.unique(members.ads[rows][::-1], return_index=True, return_inverse=True)
    buckets, counts = members.buckets[rows][::-1], (members.impressions[rows][::-1], members.clicks[rows][::-1])
    alike = (buckets < first) & ((buckets - first) % (7 if per_day == 1 else per_day) <= last - first)

    def by_ad(chosen: Records) -> Records:
        return np.array([np.bincount(places, each * chosen, len(ads)) for each in counts], np.float64)

    periods = buckets < first, alike if counts[0][alike].any() else buckets < first, buckets >= first
    return _Sides(ads, members.groups[rows][::-1][lasts], *map(by_ad, periods))


def _effects(sides: _Sides) -> _Effects:
    (earlier, earlier_clicks), (alike, alike_clicks), (now, clicks) = sides.earlier, sides.alike, sides.now
    average, own = (earlier_clicks.sum() + 0.5) / earlier.sum(), earlier_clicks / np.maximum(earlier, 1)
    calendar = (alike_clicks.sum() + 1) / (alike @ own + 1)
    # An ad that is new, or far larger than it was, is taken to have moved as the others have.
    unknown = np.maximum(now / 4 - earlier, 0)
    is_known = unknown == 0
    moved = (clicks[is_known].sum() + 1) / ((now * own)[is_known].sum() + 1)
    guess = (earlier_clicks + unknown / np.maximum(now, 1) * clicks + 1) / (earlier + unknown * moved + 1 / average)
    rates = calendar * np.where(is_known, own, guess)
    before = alike @ rates / alike.sum()
    return _Effects(
        clicks - now * rates, (now - alike * now.sum() / alike.sum()) * (rates - before), float(now @ rates)
    )


def _volume_lost(sides: _Sides, incident: Incident) -> Records:
    usual = sides.alike[0] / max(sides.alike[0].sum(), 1)
    return usual - (1 - incident.drop) * sides.now[0] / max(sides.now[0].sum(), 1)


def _describe(members: Members, name: str, sides: _Sides, changes: Records, cause: Cause) -> Cause:
    """`changes` are positive where an ad moved as the group did."""

    def ad_id(place: int) -> str:
        return str(members.ad_ids[sides.ads[place]])

    running = np.flatnonzero(sides.now[0] + sides.earlier[0])
    cause.is_one_ads = bool(cause.kind) and len(running) == 1 and ad_id(running[0]) != ""
    if changes.sum() > 0:
        shares, by_group = changes / changes.sum(), Counter[str]()
        largest = (place for place in np.argsort(-shares, kind="stable")[: _CONTRIBUTORS + 1].tolist() if ad_id(place))
        found = [Contributor(ad_id(place), round(float(shares[place]), 3)) for place in largest]
        cause.contributors = [each for each in found if each.share > 0][:_CONTRIBUTORS]
        by_set = np.bincount(sides.groups, shares)
        for number in np.flatnonzero(by_set).tolist():
            by_group.update(dict.fromkeys(members.sets[number], by_set[number]))
        cause.within = sorted(other for other, share in by_group.items() if share >= _MOST_OF_IT and other != name)
    return cause
