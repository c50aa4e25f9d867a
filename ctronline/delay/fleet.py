"""All partitions' lanes, and what they say of each bucket."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ctronline.calendar import Calendar, Integers
from ctronline.delay.curves import ALL_IN, Curve, curve_of
from ctronline.delay.lanes import LANE, PATIENCE_MINUTES, SLICES, STALL_CLICKS, Slicing, learn
from ctronline.events.bucketing import Calendars
from ctronline.events.records import Records
from ctronline.window.arrival import MINUTE_MS, PROMPT_MINUTES, STANDING, Arrival
from ctronline.window.counts import NEVER, NO_BUCKET, seeds_of

_FEWEST_ADS = 5  # For a lack of clicks to be the fleet's.
_LEAST_SHARE, _MOST_DOUBT, _FEWEST_CLICKS = 0.5, 0.1, 500  # For an incomplete bucket to be evidence.
_LEAST_HINT = 0.05  # The same, for an ad with few clicks, whose own noise is larger than any error in the share.
_MOSTLY = 0.75
_SAME_START_MINUTES = 60


class DelayStatus(NamedTuple):
    is_known: bool = True
    median_seconds: float = 0.0
    complete_seconds: float = 0.0  # Until a bucket counts as complete.
    stalled_seconds: float = 0.0  # 0 unless the whole fleet's clicks have stopped.


class FleetDelay:
    def __init__(self, calendars: Calendars) -> None:
        self._calendars, self._slicing = calendars, Slicing.of(calendars.interval)
        self.lanes, self._curves = np.zeros(0, LANE), dict[bytes, Curve]()

    def make_room(self, lanes: int) -> None:
        if lanes > len(self.lanes):
            self.lanes = np.concatenate([self.lanes, np.zeros(lanes - len(self.lanes), LANE)])

    def restore(self, lane: int, stored: bytes | None) -> None:
        self.make_room(lane + 1)
        self.lanes[lane], self._curves = (
            np.frombuffer(stored, LANE)[0] if stored and len(stored) == LANE.itemsize else 0,
            {},
        )

    def learn(self, ad_ids: Sequence[str], events: Records, lanes: Integers) -> None:
        """`lanes` has each event's, or -1 for one that has been seen before."""
        self.make_room(int(lanes.max(initial=0)) + 1)
        learn(self.lanes, lanes, events, seeds_of(ad_ids), self._slicing)
        self._curves = {}

    def arrival(self, lanes: Iterable[int]) -> Arrival:
        """With a standing for each of these lanes and each calendar."""
        timed = [lane if self.lanes["clock"][lane] else self._busiest() for lane in lanes]  # One may have only clicks.
        found = [self._standing(self.lanes[lane], calendar) for lane in timed for calendar in self._calendars.all]
        shares = np.zeros((len(found), max(len(each) for _, each in found)), np.float32)
        for row, (_, each) in zip(shares, found, strict=True):
            row[: len(each)] = each
        return Arrival(np.array([standing for standing, _ in found], STANDING), shares)

    def for_groups(self) -> Arrival:
        """A group has ads in every partition, for which the busiest stands."""
        self.make_room(1)
        standings, shares = self.arrival([self._busiest()])
        standings[["prompt", "trusts_whole", "trusts_totals"]] = 0, False, False
        if standings["stalled"].any():
            standings["stalled"] = self.lanes["waiting"][self.lanes["stalled"] > 0].sum()
        return Arrival(standings[:1], shares[:1])

    def status(self) -> DelayStatus:
        self.make_room(1)
        lane, seconds = self.lanes[self._busiest()], 60.0 * self._slicing.minutes
        curve, stalled = self._curve(lane), seconds * int(lane["clock"] - lane["last_click"]) * self.is_stalled(lane)
        if curve.is_prompt or not curve.clicks:
            return DelayStatus(not self._is_waiting(lane, curve) or not lane["clock"], 0.0, 0.0, stalled)
        return DelayStatus(bool(curve.is_known), seconds * curve.age_of(0.5), seconds * curve.age_of(ALL_IN), stalled)

    def is_stalled(self, lane: Records) -> bool:
        """Its clicks have stopped, and as far as the other lanes have got, so have theirs."""
        if not (lane["stalled"] and self._is_a_fleet()):
            return False
        silence = np.arange(
            lane["last_click"] + 1 + (lane["last_click"] + 1 < lane["stalled"]),
            int(lane["resumed"] or lane["clock"] + 1),
        )
        silence = silence[: max(len(silence) - 2 * bool(lane["resumed"]), 1)][-SLICES:]
        covered = (silence <= self.lanes["clock"][:, None]) & (silence > self.lanes["clock"][:, None] - SLICES)
        return bool((self.lanes["arrivals"][:, silence % SLICES] * covered).sum() <= 0.02 * lane["due"])

    def _is_a_fleet(self) -> bool:
        return int(np.bitwise_or.reduce(self.lanes["ads"])).bit_count() >= _FEWEST_ADS

    def _busiest(self) -> int:
        is_current = (
            self.lanes["clock"]
            >= self.lanes["clock"].max() - 1440 // self._calendars.interval.per_day // self._slicing.minutes
        )
        return int(((self.lanes["whole"] + self.lanes["split"] + 1) * is_current).argmax())

    def _curve(self, lane: Records) -> Curve:
        """Lanes that have not started over as this one has may know an older delay."""
        since = (
            lane["start"] - _SAME_START_MINUTES // self._slicing.minutes if lane["unsure_since"] != lane["start"] else 0
        )
        chosen = (self.lanes["start"] >= since) & ~self.lanes["gave_up"] | (self.lanes["clock"] == 0)
        if (key := chosen.tobytes()) not in self._curves:
            self._curves[key] = curve_of(self.lanes[chosen] if chosen.any() else np.zeros(1, LANE))
        return self._curves[key]

    def _standing(self, lane: Records, calendar: Calendar) -> tuple[tuple[object, ...], Records]:
        curve, minutes, clock = self._curve(lane), self._slicing.minutes, int(lane["clock"])
        is_stalled, is_waiting = self.is_stalled(lane), self._is_waiting(lane, curve)
        is_doubtful = is_stalled or (
            _clicks_due(lane) >= STALL_CLICKS and not lane["stalled"] and not lane["gave_up"] and self._is_a_fleet()
        )
        prompt = curve.shares[1 + PROMPT_MINUTES // minutes] * (curve.is_sure and curve.is_known and not is_doubtful)
        trusts_whole = curve.shares[0] >= _MOSTLY
        is_guessed = (is_waiting or (curve.is_known and not curve.is_sure)) and not is_doubtful
        is_sure = curve.is_sure and not is_doubtful
        waiting, prompt = lane["waiting"] * is_stalled, prompt * (prompt >= _LEAST_SHARE)
        rest = minutes * clock, prompt, waiting, trusts_whole, True, is_sure, is_guessed
        if not clock or lane["gave_up"] or not (is_stalled or is_waiting or (curve.is_known and not curve.is_prompt)):
            return (NEVER, *rest), np.empty(0)
        least, most = curve.shares[:-1], curve.shares[1:]  # The clock may just have moved, or be about to.
        is_old = np.arange(SLICES) > clock - lane["unsure_since"]
        guessed = np.maximum(is_old, curve.reached * most)
        if is_waiting:
            least = most = is_old.astype(np.float64)
        elif is_stalled:
            least = np.append(np.zeros(clock - int(lane["last_click"]) + 1), least)[:SLICES]
        oldest, (low, high, guess) = self._by_bucket(lane, calendar, least, most, guessed)
        first, share = int(np.append(low < ALL_IN, True).argmax()), (low + high) / 2
        is_evidence = (share >= _LEAST_SHARE) & (high - low <= _MOST_DOUBT * share) & (curve.clicks >= _FEWEST_CLICKS)
        is_evidence &= (low >= ALL_IN * high) | (not is_doubtful)
        hint = guess if is_guessed else share * ((high - low <= share) & (not is_doubtful))
        shares = np.where(is_evidence, share, -hint * (hint >= _LEAST_HINT))
        return (max(oldest + first, NO_BUCKET), *rest), shares[first:]

    def _by_bucket(self, lane: Records, calendar: Calendar, *by_age: Records) -> tuple[int, list[Records]]:
        """The oldest bucket, and from it on each one's mean of these, weighted by the lane's impressions."""
        slices = int(lane["clock"]) - np.arange(SLICES)
        times = slices * self._slicing.minutes * MINUTE_MS
        buckets = calendar.buckets(self._calendars.interval, times, local=bool(lane["is_local"]))
        weights, places = lane["impressions"][slices % SLICES].astype(np.float64), buckets - buckets[-1]
        total = np.bincount(places, weights)
        sums = (np.bincount(places, weights * each) for each in by_age)
        return int(buckets[-1]), [np.divide(each, total, out=np.ones(len(total)), where=total > 0) for each in sums]

    def _is_waiting(self, lane: Records, curve: Curve) -> bool:
        """For the delay to show. Totals without any click yet are believed, unless they are a whole fleet's."""
        is_long = (
            lane["clock"] - lane["start"]
        ) * self._slicing.minutes >= PATIENCE_MINUTES + 1440 // self._calendars.interval.per_day
        return not curve.is_known and bool(curve.clicks or (not is_long and (lane["split"] > 0 or self._is_a_fleet())))


def _clicks_due(lane: Records) -> float:
    """Since the last one, in the slice that has not ended too."""
    at_once = lane["clicks"][0] / lane["exposure"][0] if lane["exposure"][0] else 0.0
    unanswered = lane["impressions"][lane["clock"] % SLICES] * (lane["last_click"] != lane["clock"])
    return float(lane["due"] + at_once * unanswered)
