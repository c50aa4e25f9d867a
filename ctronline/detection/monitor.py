"""The kernel that follows an engine along its walks, and shows each detector what it expected and what came.

Like a cloud, an ad's monitor is stored as it stood before the window. So late data can change or withdraw an incident.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ctronline.detection import drops, spikes, watch
from ctronline.detection.detector import Sight, in_turn
from ctronline.detection.findings import FINDING, Rules
from ctronline.detection.levels import LEVELS, count_recent
from ctronline.detection.silence import PAUSES, has_paused, note_pause, usual_pause
from ctronline.engines.base import Walked
from ctronline.engines.estimate import DROP
from ctronline.events.records import Records
from ctronline.numerics.compiling import bound, inline, kernel
from ctronline.window.plan import Plan

DETECTORS = (drops.DETECTOR, spikes.DETECTOR)

MONITOR = np.dtype(
    [
        *((each.field, each.state) for each in DETECTORS),
        ("levels", LEVELS),
        ("pauses", PAUSES),
        ("bucket", "<i4"),  # The last complete one that had impressions.
        ("observed", "<i4"),  # How many have had any.
    ],
    align=True,
)


class Monitors(NamedTuple):
    stored: Records  # MONITOR (ads,)
    heads: Records  # MONITOR (heads,)


_observe = reduce(in_turn, [each.observe for each in DETECTORS])
_pause = reduce(in_turn, [each.pause for each in DETECTORS])
_stand = reduce(in_turn, [each.stand for each in DETECTORS])


def findings_room(plan: Plan) -> Records:
    return np.empty(len(DETECTORS) * (3 * len(plan.steps) + len(plan.walks)), FINDING)


def watcher(
    monitors: Monitors, windows: Records, walked: Walked, rules: Rules, per_day: int, findings: Records
) -> Callable[[Plan], int]:
    """What fills in a plan's drop probabilities, moves the monitors as the clouds moved, and notes usual pauses.

    That returns how many `findings` it wrote, in order: each incident as it opened, and as it ended or now stands.
    """
    return bound(_monitor, monitors, windows, walked, rules, per_day, np.empty(1, MONITOR), findings)


@kernel
def _monitor(
    monitors: Monitors,
    windows: Records,
    walked: Walked,
    rules: Rules,
    per_day: int,
    scratch: Records,
    findings: Records,
    plan: Plan,
) -> int:
    row = found = 0
    for number, walk in enumerate(plan.walks):
        scratch[0] = monitors.heads[walk.head] if walk.from_head else monitors.stored[walk.ad]
        monitor, first = scratch[0], found
        found_settled = found
        for index in range(walk.start, walk.stop):
            step = plan.steps[index]
            if index == walk.kept:
                monitors.heads[walk.head] = scratch[0]
            if (step.complete or step.impressions) and has_paused(monitor, step, per_day):
                found = _pause(monitor, findings, found)
            if step.impressions:
                found = _show(monitor, step, walked.baselines[index], rules, per_day, findings, found)
            if step.dry or step.wet:
                found = drops.follow_dry_spell(
                    Sight(monitor, step, walked.baselines[index], rules, per_day, 0.0), findings, found
                )
            if step.feeds:
                window, levels = windows[walk.ad], monitor.levels
                window.lifetime_clicks, window.recent_impressions, window.recent_clicks = (
                    levels.clicks,
                    levels.recent_impressions,
                    levels.recent_clicks,
                )
            if step.report:
                days_on = 0.0 if step.impressions else (step.bucket - monitor.bucket) / per_day
                probability = watch.drop_probability(monitor.drops.watch, days_on)
                walked.rates[row, DROP] = probability if monitor.observed > 1 else 0.0
                row += 1
            if index + 1 == walk.absorbed:
                monitors.stored[walk.ad], found_settled = scratch[0], found
        if walk.kept == walk.stop:
            monitors.heads[walk.head] = scratch[0]
        if number + 1 < len(plan.walks) and plan.walks[number + 1].ad == walk.ad:
            found = found_settled  # The next walk goes over the rest again.
        else:
            found = _stand(monitor, findings, found)
        windows[walk.ad].usual_pause = usual_pause(monitor.pauses)
        for index in range(first, found):
            findings[index].ad, findings[index].settled = walk.ad, index < found_settled
    return found


@inline
def _show(monitor: Any, step: Any, baseline: Any, rules: Rules, per_day: int, findings: Records, found: int) -> int:
    gap = step.bucket - monitor.bucket
    count_recent(monitor.levels, step, gap / per_day)
    found = _observe(Sight(monitor, step, baseline, rules, per_day, min(gap / per_day, 1.0)), findings, found)
    if monitor.observed:
        note_pause(monitor.pauses, gap - 1, step.bucket, per_day)
    if step.judged or not monitor.observed:
        monitor.bucket = step.bucket
    monitor.observed = min(monitor.observed + 1, 1 << 30)
    return found
