"""`Estimator.advance` for one ad and one event at a time. All room is made beforehand, which is most of the work."""

import numpy as np

from ctronline.detection.monitor import findings_room, watcher
from ctronline.engines.base import allocate
from ctronline.estimator import Estimator
from ctronline.events.records import Records, blank_events
from ctronline.numerics.compiling import kernel
from ctronline.state.heads import Heads
from ctronline.state.states import States
from ctronline.window.arrival import AT_ONCE
from ctronline.window.counting import planner
from ctronline.window.counts import CHANGE
from ctronline.window.deduplication import make_memory
from ctronline.window.plan import STEP, WALK, Plan

REPORTED = np.dtype([(name, STEP[name]) for name in ("bucket", "impressions", "clicks", "complete", "revision")])
_SLOTS_KEPT, _NO_SLOT = 256, 2**62  # Each is kept with its bucket, in the bits above its own eight.
_GIVEN = ("bucket", "impressions", "clicks", "has_impressions", "has_clicks", "replace", "outcome")


class Stepper:
    """It keeps no ledger of incidents, and its events have no ids."""

    def __init__(self, estimator: Estimator, states: States) -> None:
        self._interval, self._calendar, capacity = (
            estimator.interval,
            estimator.calendar_of(states, 0),
            states.counts.shape[1],
        )
        heads = Heads(estimator.engine, Heads.bytes_of_one(estimator.engine))
        heads.lend([""], heads.find([""]), states)
        events, longest = blank_events(1), Plan(np.empty(3, WALK), np.ones(3 * capacity + 1, STEP))
        self._fields, out = [events[name].data for name in _GIVEN], allocate(estimator.engine, longest)
        memory = make_memory(states.seen, events, estimator.remembered_ids)._replace(after=states.seen)
        self._plan = planner(
            states.windows, states.counts, events, memory, estimator.pace, False, np.empty(1, CHANGE), AT_ONCE
        )
        self._walk = estimator.engine.walker(states.clouds, estimator.lag, out)
        self._watch = watcher(
            states.monitors, states.windows, out, estimator.rules, self._interval.per_day, findings_room(longest)
        )
        self._reported, self._rates = np.empty(len(longest.steps), REPORTED), out.rates
        self._slots = np.full(_SLOTS_KEPT, _NO_SLOT)

    def step(
        self, bucket: int, impressions: int | None, clicks: int | None, replace: bool
    ) -> tuple[int, Records, Records]:
        """The event's outcome, and the REPORTED steps with their rates, which last until the next call."""
        in_bucket, its_impressions, its_clicks, has_impressions, has_clicks, replaces, outcome = self._fields
        in_bucket[0], its_impressions[0], its_clicks[0], outcome[0] = bucket, int(impressions or 0), int(clicks or 0), 0
        has_impressions[0], has_clicks[0], replaces[0] = impressions is not None, clicks is not None, replace
        plan = self._plan()
        self._learn_slot(bucket + 1)
        place, rows = _complete(plan.steps, 0, self._slots, self._reported, 0)
        while place < len(plan.steps):
            self._learn_slot(unknown := int(plan.steps["bucket"][place]))
            self._learn_slot(unknown + 1)
            place, rows = _complete(plan.steps, place, self._slots, self._reported, rows)
        self._walk(plan)
        self._watch(plan)
        return outcome[0], self._reported[:rows], self._rates[:rows]

    def _learn_slot(self, bucket: int) -> None:
        self._slots[bucket % _SLOTS_KEPT] = bucket << 8 | self._calendar.slot(self._interval, bucket)


@kernel
def _complete(steps: Records, start: int, slots: Records, reported: Records, rows: int) -> tuple[int, int]:
    """Fill in slots and gather the reported steps, up to the first with unknown slots. Returns how far it got."""
    for place in range(start, len(steps)):
        step = steps[place]
        own, following = slots[step.bucket % _SLOTS_KEPT], slots[(step.bucket + 1) % _SLOTS_KEPT]
        if own >> 8 != step.bucket or following >> 8 != step.bucket + 1:
            return place, rows
        step.slot, step.next_slot = own & 255, following & 255
        if step.report:
            row, rows = reported[rows], rows + 1
            row.bucket, row.impressions, row.clicks = step.bucket, step.impressions, step.clicks
            row.complete, row.revision = step.complete, step.revision
    return len(steps), rows
