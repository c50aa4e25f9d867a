"""When a fall in a group's impressions becomes an incident. docs/alerts.md states these rules in words.

What is usual is what the same weekday and hour had in the last weeks, so a schedule's empty buckets are usual too.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ctronline.detection.findings import FINDING, Signal, Status
from ctronline.events.records import Records
from ctronline.numerics.compiling import inline, kernel
from ctronline.numerics.limits import Z95
from ctronline.window.plan import Plan

_WEEKS = 3
_FAR_BELOW, _BACK = 0.2, 0.5  # Shares of the usual.
_DEVIATIONS = 4.5  # Of its own scatter, by which a group that has not stopped must also have fallen.
_FEWEST_DUE = 100.0
_MOST_LAPSES = 0.03  # A group that is far below this often is sporadic.
_OPEN_DAYS, _LEVEL_DAYS, _SCATTER_DAYS = 3, 2.0, 30.0


def volume_state(per_day: int) -> np.dtype[np.void]:
    """Zeros have seen nothing."""
    return np.dtype(
        [
            ("past", "<f4", (7 * per_day, _WEEKS)),  # For each slot, newest first: impressions + 1, or 0.
            *((name, "<f4") for name in ("shortfall", "scatter", "lapses", "judged")),  # Running averages.
            *((name, "<f4") for name in ("impressions", "clicks")),
            *((name, "<f4") for name in ("seen", "due")),  # Since the onset.
            *((name, "<i4") for name in ("onset", "opened", "bucket", "low", "back")),  # The last two count buckets.
            ("is_open", "?"),
        ],
        align=True,
    )


def watch_volume(stored: Iterable[bytes], plan: Plan, per_day: int) -> tuple[list[bytes], Records]:
    """As `monitor.watcher`, for walks from the stored state. Returns the new states and the findings."""
    kind = volume_state(per_day)
    states = np.array(list(stored), f"S{kind.itemsize}").view(kind)
    findings = np.empty(len(plan.steps) + len(plan.walks), FINDING)
    found = _watch(states, plan, per_day, np.empty(1, kind), findings)
    return states.view(f"V{kind.itemsize}").tolist(), findings[:found]


@kernel
def _watch(states: Records, plan: Plan, per_day: int, scratch: Records, findings: Records) -> int:
    found = 0
    for number, walk in enumerate(plan.walks):
        scratch[0] = states[walk.ad]
        state, first, found_settled = scratch[0], found, found
        for index in range(walk.start, walk.stop - 1):  # Some ads may have yet to report the newest bucket.
            status = _observe(state, plan.steps[index], per_day)
            if status:
                found = _describe(state, status, findings, found)
            if index + 1 == walk.absorbed:
                states[walk.ad], found_settled = scratch[0], found
        if number + 1 < len(plan.walks) and plan.walks[number + 1].ad == walk.ad:
            found = found_settled
        elif state.is_open:
            found = _describe(state, Status.OPEN.value, findings, found)
        for index in range(first, found):
            findings[index].ad, findings[index].settled = walk.ad, index < found_settled
    return found


@inline
def _usual(past: Any) -> float:
    """The middle one of three weeks, or the lower of fewer."""
    if past[2]:
        return float(max(min(past[0], past[1]), min(max(past[0], past[1]), past[2])) - 1)
    return float(max((min(past[0], past[1]) if past[1] else past[0]) - 1, 0))


@inline
def _observe(state: Any, step: Any, per_day: int) -> int:
    """Returns the incident's status if that has changed, and otherwise 0."""
    past, seen = state.past[step.slot], float(step.impressions)
    usual = _usual(past)
    past[0], past[1], past[2] = seen + 1, past[0], past[1]
    due, needed, state.bucket = usual * (1 - state.shortfall), 1 if per_day == 1 else 2, step.bucket
    if state.is_open:
        if seen < _BACK * due:  # A recovered incident keeps the size that it had.
            state.seen, state.due = state.seen + seen, state.due + due
        if due >= _FEWEST_DUE / 4:
            state.back = state.back + 1 if seen >= _BACK * due else 0
        return _verdict(state, needed, per_day)
    is_low = due >= _FEWEST_DUE / needed and _is_far_below(state, seen, due)
    if is_low and not state.low:
        state.onset, state.seen, state.due = step.bucket, 0.0, 0.0
    if is_low:
        state.low, state.seen, state.due = state.low + 1, state.seen + seen, state.due + due
    elif seen or due >= _FEWEST_DUE / needed:
        _learn(state, step, usual, per_day)
        state.low = 0
    if is_low and state.low >= needed and state.lapses < _MOST_LAPSES:
        state.is_open, state.opened, state.back, state.low = True, step.bucket, 0, 0
        return Status.OPEN.value
    if is_low and state.low >= _OPEN_DAYS * per_day:
        state.shortfall = 1 - (1 - state.shortfall) * state.seen / state.due
    return 0


@inline
def _is_far_below(state: Any, seen: float, due: float) -> bool:
    """A group's first weeks say little of its scatter, which is then taken to be large."""
    scatter = (state.judged * state.scatter + 0.5) / (state.judged + 2)
    return seen == 0 or seen < due * min(_FAR_BELOW, math.exp(-_DEVIATIONS * math.sqrt(scatter)))


@inline
def _learn(state: Any, step: Any, usual: float, per_day: int) -> None:
    kept = 1 - 1 / (_LEVEL_DAYS * per_day)
    state.impressions, state.clicks = kept * state.impressions + step.impressions, kept * state.clicks + step.clicks
    if usual > 0:
        error = math.log((step.impressions + 10) / (usual * (1 - state.shortfall) + 10))
        state.judged = min(state.judged + 1, _SCATTER_DAYS * per_day)
        state.scatter += (min(error * error, 4.0) - state.scatter) / state.judged
        state.lapses += (min(state.low, 1) - state.lapses) / max(state.judged, 7 * per_day)
        state.shortfall += (1 - kept) * (max(1 - step.impressions / usual, -0.3) - state.shortfall)
        state.shortfall = max(state.shortfall, 0.0)


@inline
def _verdict(state: Any, needed: int, per_day: int) -> int:
    if state.back < needed and state.bucket - state.opened < _OPEN_DAYS * per_day:
        return 0
    state.is_open = False
    state.lapses += _MOST_LAPSES * 0.6  # So that a group which keeps stopping is soon left in peace.
    if state.back >= needed:
        return Status.RECOVERED.value
    state.shortfall = 1 - (1 - state.shortfall) * min(state.seen / state.due, 1.0)
    return Status.NEW_NORMAL.value if state.seen > 0.02 * state.due else Status.SILENT.value


@inline
def _describe(state: Any, status: int, findings: Records, found: int) -> int:
    finding, kept, reach = findings[found], state.seen / state.due, math.exp(Z95 * math.sqrt(state.scatter))
    finding.signal, finding.status, finding.gradual = Signal.VOLUME.value, status, False
    finding.onset, finding.opened, finding.bucket = state.onset, state.opened, state.bucket
    finding.ctr_before = finding.ctr_now = min(state.clicks / max(state.impressions, 1.0), 1.0)
    finding.drop, finding.drop_low, finding.drop_high = 1 - kept, 1 - kept * reach, 1 - kept / reach
    finding.clicks_lost = (state.due - state.seen) * finding.ctr_before
    return found + 1
