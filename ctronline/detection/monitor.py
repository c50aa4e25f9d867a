"""The kernel that follows an engine along its walks, and shows each detector what it expected and what came.

Like a cloud, an ad's monitor is stored as it stood before the window. So late data can change or withdraw an incident.
"""

from functools import reduce
from typing import Any

import numpy as np

from ctronline.detection import drops, spikes, watch
from ctronline.detection.detector import Sight, in_turn
from ctronline.detection.findings import FINDING, Rules
from ctronline.detection.levels import LEVELS
from ctronline.detection.silence import PAUSES, has_paused, note_pause, usual_pause
from ctronline.engines.base import Walked
from ctronline.engines.estimate import DROP
from ctronline.events.records import Records
from ctronline.numerics.compiling import inline, kernel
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

_observe = reduce(in_turn, [each.observe for each in DETECTORS])
_pause = reduce(in_turn, [each.pause for each in DETECTORS])
_stand = reduce(in_turn, [each.stand for each in DETECTORS])


def monitor_walks(
    monitors: Records, windows: Records, plan: Plan, walked: Walked, rules: Rules, per_day: int
) -> Records:
    """Fill in the drop probabilities, and move `monitors` (ads,) past the steps that are absorbed.

    Each of `windows` is told its ad's usual pause.
    Returns FINDING records in order: each incident as it opened, and as it ended or now stands.
    """
    findings = np.empty(len(DETECTORS) * (2 * len(plan.steps) + len(plan.walks)), FINDING)
    found = _monitor(monitors, windows, plan, walked, rules, per_day, np.empty(1, MONITOR), findings)
    return findings[:found].copy()


@kernel
def _monitor(
    monitors: Records,
    windows: Records,
    plan: Plan,
    walked: Walked,
    rules: Rules,
    per_day: int,
    scratch: Records,
    findings: Records,
) -> int:
    row = found = 0
    for number, walk in enumerate(plan.walks):
        scratch[0] = monitors[walk.ad]
        monitor, first = scratch[0], found
        found_settled = found
        for index in range(walk.start, walk.stop):
            step = plan.steps[index]
            if has_paused(monitor, step, per_day):
                found = _pause(monitor, findings, found)
            if step.impressions:
                found = _show(monitor, step, walked.baselines[index], rules, per_day, findings, found)
            if step.report:
                days_on = 0.0 if step.impressions else (step.bucket - monitor.bucket) / per_day
                probability = watch.drop_probability(monitor.drops.watch, days_on)
                walked.rates[row, DROP] = probability if monitor.observed > 1 else 0.0
                row += 1
            if index + 1 == walk.absorbed:
                monitors[walk.ad], found_settled = scratch[0], found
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
    found = _observe(Sight(monitor, step, baseline, rules, per_day, min(gap / per_day, 1.0)), findings, found)
    if monitor.observed:
        note_pause(monitor.pauses, gap - 1, step.bucket, per_day)
    if step.complete or not monitor.observed:
        monitor.bucket = step.bucket
    monitor.observed = min(monitor.observed + 1, 1 << 30)
    return found
