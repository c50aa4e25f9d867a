"""The kernel that follows an engine along its walks, and looks for drops in what it expected and what came.

Like a cloud, an ad's monitor is stored as it stood before the window. So late data can change or withdraw an incident.
"""

from typing import Any

import numpy as np

from ctronline.compiling import inline, kernel, subroutine
from ctronline.drops import incidents, watch
from ctronline.drops.incidents import CASE, FINDING, Rules, Status
from ctronline.drops.watch import WATCH
from ctronline.engines.base import DROP, Walked
from ctronline.events import Records
from ctronline.window import Plan

MONITOR = np.dtype([("watch", WATCH), ("case", CASE), ("bucket", "<i4"), ("observed", "<i4")], align=True)


def monitor_walks(monitors: Records, plan: Plan, walked: Walked, rules: Rules, per_day: int) -> Records:
    """Fill in the drop probabilities, and move `monitors` (ads,) past the steps that are absorbed.

    Returns FINDING records in order: each incident as it opened, and as it ended or now stands.
    """
    findings = np.empty(2 * len(plan.steps) + len(plan.walks), FINDING)
    found = _monitor(monitors, plan, walked, rules, per_day, np.empty(1, MONITOR), findings)
    return findings[:found].copy()


@kernel
def _monitor(
    monitors: Records, plan: Plan, walked: Walked, rules: Rules, per_day: int, scratch: Records, findings: Records
) -> int:
    row = found = 0
    for number, walk in enumerate(plan.walks):
        scratch[0] = monitors[walk.ad]
        monitor, first = scratch[0], found
        found_settled = found
        for index in range(walk.start, walk.stop):
            step = plan.steps[index]
            if monitor.case.is_open and _is_silent(monitor, step, per_day):
                found = _conclude(monitor.case, Status.SILENT.value, monitor.bucket, findings, found)
            if step.impressions:
                found = _observe(monitor, step, walked.baselines[index], rules, per_day, findings, found)
            if step.report:
                known = monitor.observed > 1
                walked.rates[row, DROP] = watch.drop_probability(monitor.watch, step.bucket, per_day) if known else 0.0
                row += 1
            if index + 1 == walk.absorbed:
                monitors[walk.ad], found_settled = scratch[0], found
        if number + 1 < len(plan.walks) and plan.walks[number + 1].ad == walk.ad:
            found = found_settled  # The next walk goes over the rest again.
        elif monitor.case.is_open:
            incidents.describe(monitor.case, monitor.bucket, Status.OPEN.value, findings[found])
            found += 1
        for index in range(first, found):
            findings[index].ad, findings[index].settled = walk.ad, index < found_settled
    return found


@inline
def _is_silent(monitor: Any, step: Any, per_day: int) -> bool:
    empty = step.bucket - monitor.bucket - (1 if step.impressions or not step.complete else 0)
    return bool(empty >= incidents.silence_buckets(per_day))


@subroutine
def _observe(monitor: Any, step: Any, baseline: Any, rules: Rules, per_day: int, findings: Records, found: int) -> int:
    case, observed, gap = monitor.case, monitor.observed, step.bucket - monitor.bucket
    monitor.bucket, monitor.observed = step.bucket, min(observed + 1, 1 << 30)
    case.clicks += step.clicks
    if observed == 0:
        watch.clear(monitor.watch)
        case.quiet_since, case.tally.onset = step.bucket + 1, step.bucket
        return found
    watch.observe_bucket(monitor.watch, step, baseline, incidents.ceiling(case, observed), gap, per_day)
    if not step.complete:
        monitor.bucket -= gap
        return found

    incidents.follow(case, step, baseline, observed, gap / per_day)
    if case.is_open:
        status = incidents.verdict(case, step, baseline, rules, per_day)
        if status != Status.OPEN.value and not step.growing:
            found = _conclude(case, status, step.bucket, findings, found)
        return found
    probability, sudden = (
        watch.drop_probability(monitor.watch, step.bucket, per_day),
        watch.likeliest_onset(monitor.watch),
    )
    if incidents.try_to_open(case, sudden, probability, step, baseline, observed, rules, per_day):
        incidents.describe(case, step.bucket, Status.OPEN.value, findings[found])
        found += 1
    return found


@inline
def _conclude(case: Any, status: int, bucket: int, findings: Records, found: int) -> int:
    incidents.describe(case, bucket, status, findings[found])
    incidents.close(case, status, bucket)
    return found + 1
