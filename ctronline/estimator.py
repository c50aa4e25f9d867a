"""Events and states in, rows and new states out. Every interface goes through `Estimator.advance`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Final, NamedTuple

import numba
import numpy as np

from ctronline.calendar import Calendar
from ctronline.detection.findings import Rules
from ctronline.detection.ledger import Found, Incident, Newest, fall_silent, is_ahead, reconcile
from ctronline.detection.monitor import findings_room, watcher
from ctronline.detection.volume import watch_volume
from ctronline.engines.base import Engine, Walked, allocate
from ctronline.engines.estimate import CTR, DROP, EXPECTED
from ctronline.errors import InputError
from ctronline.events.bucketing import DEFAULT_CALENDAR, Calendars, Indices, runs
from ctronline.events.records import Records
from ctronline.groups.membership import Regrouped, regroup
from ctronline.groups.naming import Grouping
from ctronline.numerics.lanes import Floats
from ctronline.state.codec import StateCodec
from ctronline.state.states import States
from ctronline.window.arrival import AT_ONCE, Arrival
from ctronline.window.counting import planner
from ctronline.window.counts import CHANGE, MAX_LAG, MAX_SETTLE_EVERY, NEVER, NO_BUCKET, Pace
from ctronline.window.deduplication import DEFAULT_REMEMBERED, make_memory
from ctronline.window.plan import Plan
from ctronline.window.revisions import events_of

_VALUES_WORTH_A_THREAD = 2_000_000  # Steps times the size of a cloud.
_BYTES_AT_ONCE, _BYTES_A_STEP = 36 << 20, 150


class Want(NamedTuple):
    """What `advance` should work out, beyond the rows that changed."""

    finish: bool = False  # Unsettled rows too, smoothed with the buckets there are.
    silent: bool = False  # The ads have sent nothing for long, which finishes them and ends their incidents.
    states: bool = False
    outlook: int = 0  # For so many buckets from each ad's newest complete one.


@dataclass
class Advance:
    """Rows are ordered by ad and bucket."""

    steps: Records  # STEP (rows,)
    rates: Floats  # (rows, RATES)
    calendars: Indices  # (rows,)
    states: Floats  # (rows, engine.state_size), if wanted.
    outlooks: Floats  # (ads, buckets), if wanted, for ads that have a row marked `feeds`.
    collapsed: int  # Rows whose limits cannot be trusted.
    changed_from: Records = field(default_factory=lambda: np.empty(0))  # For groups: each one's first changed bucket.
    regrouped: Regrouped | None = None
    announcements: list[tuple[int, Incident]] = field(default_factory=list)  # With their ads, in order.


class Estimator:
    def __init__(
        self,
        engine: Engine,
        lag: int | None = None,
        calendar: Calendar | None = None,
        calendars: Mapping[str, Calendar] | None = None,
        rules: Rules | None = None,
        *,
        settle_every: int | None = None,
        remembered_ids: int = DEFAULT_REMEMBERED,
        threads: int | None = None,
        grouping: Grouping = Grouping(),
        of_groups: bool = False,
    ) -> None:
        """`calendar` is for ads whose events name none of `calendars`. `threads` are by default all cores."""
        self.grouping: Final = grouping
        self.of_groups: Final = of_groups  # Whether its "ads" are groups.
        self.engine: Final = engine
        self.interval: Final = engine.interval
        self.rules: Final = Rules(*map(float, rules or Rules()))
        self.lag: Final = self.interval.default_lag if lag is None else int(lag)
        if not 0 <= self.lag <= MAX_LAG:
            raise InputError(f"The lag must be between 0 and {MAX_LAG} buckets, not {lag}.")
        every = self.interval.default_settle_every if settle_every is None else int(settle_every)
        if not 1 <= every <= MAX_SETTLE_EVERY:
            raise InputError(f"settle_every must be between 1 and {MAX_SETTLE_EVERY} buckets, not {settle_every}.")
        self.pace: Final = Pace.of(self.lag, every, self.interval.storing_period)
        self.calendars: Final = Calendars(self.interval, calendar, calendars)
        self.codec: Final = StateCodec(engine, self.calendars.by_name, self.pace)
        self.threads: Final[int] = threads or numba.config.NUMBA_NUM_THREADS
        self.remembered_ids: Final = remembered_ids
        bytes_an_ad = engine.cloud_bytes + _BYTES_A_STEP * self.pace.capacity
        self.ads_at_once: Final = max(1, min(4096, _BYTES_AT_ONCE // bytes_an_ad))  # For callers to batch by.

    def advance(
        self,
        states: States,
        events: Records,
        want: Want = Want(),
        labels: Sequence[dict[str, str]] = (),
        arrival: Arrival = AT_ONCE,
    ) -> Advance:
        """Apply `events` (EVENT) to `states` in place, and write each one's outcome. Their `labels` index `labels`.

        Each window's `standing` must be the first of `arrival` for its partition, which has one for each calendar.
        """
        plan, changes = self.plan(states, events, finish=want.finish or want.silent, arrival=arrival)
        steps = plan.steps.compress(plan.steps["report"])
        slots, outlooks = self._outlook_room(states, steps, want.outlook)
        walk = partial(self._walk, states, want.states, slots, outlooks)
        if (parts := min(self.threads, len(plan.steps) * self.engine.cloud_size // _VALUES_WORTH_A_THREAD)) > 1:
            with ThreadPoolExecutor(parts) as threads:
                rates, means, findings, collapsed = map(
                    np.concatenate, zip(*threads.map(walk, plan.split(parts)), strict=True)
                )
        else:
            rates, means, findings, collapsed = walk(plan)
        if want.outlook:
            outlooks[steps["ad"][steps["feeds"]], 0] = rates[steps["feeds"], CTR]
        _restore_counts(states, steps)
        result = Advance(steps, rates, states.windows["calendar"][steps["ad"]], means, outlooks, int(collapsed.sum()))
        if self.of_groups:
            findings = np.concatenate([findings, self._watch_volume(states, plan)])
            result.changed_from = np.full(len(states), NEVER)
            np.minimum.at(result.changed_from, changes["ad"], changes["bucket"])
        else:
            result.regrouped = regroup(self.grouping, states, changes, labels)
        if len(findings) or states.extras:
            _announce(states, plan, findings, result)
        if want.silent:
            _fall_silent(states, result)
        return result

    def with_lag(self, lag: int) -> "Estimator":
        return self._like(lag, self.of_groups)

    @cached_property
    def for_groups(self) -> "Estimator":
        """A group is one more series through the same filter, under the default calendar."""
        return self._like(self.lag, True)

    def _like(self, lag: int, of_groups: bool) -> "Estimator":
        others = dict(self.calendars.by_name)
        default = others.pop(DEFAULT_CALENDAR)
        options: Any = {"remembered_ids": self.remembered_ids, "threads": self.threads, "grouping": self.grouping}
        options["settle_every"] = self.pace.settle_every
        return Estimator(self.engine, lag, default, others, self.rules, of_groups=of_groups, **options)

    def calendar_of(self, states: States, ad: int) -> Calendar:
        return self.calendars.all[states.windows["calendar"][ad]]

    def plan(
        self, states: States, events: Records, *, finish: bool = False, arrival: Arrival = AT_ONCE
    ) -> tuple[Plan, Records]:
        """The first half of `advance`: update the counts. Returns what the engine must walk, and CHANGE records."""
        self.calendars.place(states.windows, events)
        if states.id_pages:
            states.seen = states.id_pages.load(states.windows, states.counts, states.seen, events)
        memory = make_memory(states.seen, events, self.remembered_ids)
        if len(arrival.standings) > 1:
            states.windows["standing"] += states.windows["calendar"]
        if self.of_groups:  # Their events are all totals, however their ads' came.
            states.windows["trails"] = arrival.standings["first_incomplete"][0] != NEVER
        changes = np.empty(len(events), CHANGE)
        plan = planner(states.windows, states.counts, events, memory, self.pace, finish, changes, arrival)()
        states.seen = memory.after
        if states.id_pages:
            states.id_pages.spread(states.windows)
        if states.read_clouds:
            ads = plan.walks["ad"][plan.walks["from_head"] == 0]
            states.read_clouds(states, np.unique(ads[states.windows["cloud_missing"][ads]]).tolist())
        plan.walks["rest_day"] = self.calendars.rest_days[states.windows["calendar"][plan.walks["ad"]]]
        self.fill_slots(states, plan.steps)
        return plan, changes[: states.windows["changes"].sum()]

    def fill_slots(self, states: States, steps: Records) -> None:
        buckets = steps["bucket"][:, None] + np.arange(2)
        steps["slot"], steps["next_slot"] = self.calendars.slots(states.windows["calendar"][steps["ad"]], buckets).T

    def _walk(
        self, states: States, with_states: bool, slots: Indices, outlooks: Floats, plan: Plan
    ) -> tuple[Floats, Floats, Records, Records]:
        out: Walked = allocate(self.engine, plan, states=with_states)._replace(outlook_slots=slots, outlooks=outlooks)
        collapsed = self.engine.walker(states.clouds, self.lag, out)(plan)
        findings = findings_room(plan)
        found = watcher(states.monitors, states.windows, out, self.rules, self.interval.per_day, findings)(plan)
        return out.rates, out.states, findings[:found].copy(), np.array([collapsed])

    def _watch_volume(self, states: States, plan: Plan) -> Records:
        everyone = [states.extras[group] for group in range(len(states))]
        _restore_counts(states, plan.steps)
        stored, findings = watch_volume((each.volume for each in everyone), plan, self.interval.per_day)
        for extras, state in zip(everyone, stored, strict=True):
            extras.volume = state.rstrip(b"\0")
        return findings

    def _outlook_room(self, states: States, steps: Records, horizon: int) -> tuple[Indices, Floats]:
        slots = np.zeros((len(states) if horizon else 0, horizon), np.int16)
        if horizon:
            ads = steps["ad"][steps["feeds"]]
            calendars, buckets, places = runs(states.windows["calendar"][ads], steps["bucket"][steps["feeds"]], horizon)
            slots[ads] = self.calendars.slots(calendars, buckets).astype(np.int16)[places]
        return slots, np.empty(slots.shape, np.float32)


def _restore_counts(states: States, steps: Records) -> None:
    """Rows show what has been counted, and not the share of it that was evidence."""
    places = np.flatnonzero(~steps["complete"])
    ads = steps["ad"][places]
    for name in ("impressions", "clicks"):
        steps[name][places] = np.maximum(
            states.counts[name][ads, states.windows["size"][ads] - 1 - steps["back"][places]], 0
        )


def _announce(states: States, plan: Plan, findings: Records, result: Advance) -> None:
    found: dict[int, list[Found]] = defaultdict(list)
    for finding in findings.tolist():
        found[finding[0]].append(Found.of(finding[1:]))
    concerned = np.array([*found, *(ad for ad, extras in states.extras.items() if extras.incidents)], np.int32)
    ads = np.intersect1d(concerned, result.steps["ad"])
    last = np.searchsorted(result.steps["ad"], ads, side="right") - 1
    steps, rates, walks = (
        result.steps[last],
        result.rates[last],
        plan.walks[np.searchsorted(plan.walks["ad"], ads, "right") - 1],
    )
    columns = (
        steps["bucket"],
        events_of(steps["revision"]),
        rates[:, DROP],
        steps["clicks"] > steps["impressions"] * rates[:, EXPECTED],
        np.where(walks["from_head"], plan.steps["bucket"][walks["start"]], NO_BUCKET),
    )
    for ad, newest in zip(ads.tolist(), map(Newest, *(column.tolist() for column in columns)), strict=True):
        announcements, states.extras[ad].incidents = reconcile(states.extras[ad].incidents, found[ad], newest)
        result.announcements += [(ad, incident) for incident in announcements]
        if any(is_ahead(incident, newest) for incident in states.extras[ad].incidents):
            states.windows["head_before"][ad] = NO_BUCKET  # Only a whole walk can tell whether it stands.


def _fall_silent(states: States, result: Advance) -> None:
    states.windows["weight"] = 0
    states.windows["reweighed"] = states.windows["changed"] = states.windows["size"] > 0
    for ad, extras in states.extras.items():
        ended, extras.incidents = fall_silent(extras.incidents, states.accepted_events(ad))
        result.announcements += [(ad, incident) for incident in ended]
