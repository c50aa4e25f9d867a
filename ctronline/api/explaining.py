"""Giving groups' incidents their causes, after an advance and before anything is announced."""

from collections.abc import Callable
from functools import cache, partial

from ctronline.api.estimated import Estimated
from ctronline.detection.findings import Signal, Status
from ctronline.detection.ledger import Incident
from ctronline.groups.causes import find_cause, severe_fall
from ctronline.groups.membership import Members
from ctronline.groups.naming import ALL, WATCHED
from ctronline.state.states import Cause

_LEAST_REACH = 8  # Buckets, which matters only for whole histories under a very short lag.


def explain_incidents(groups: Estimated, members_of: Callable[[int], Members]) -> None:
    """A cause is looked for again when the counts behind it change. If it is another, that is announced."""
    advance, changed = groups.advance, groups.advance.changed_from
    announced = {(group, incident.identity) for group, incident in advance.announcements}
    incidents: dict[int, dict[tuple[int, int], Incident]] = {group: {} for group in groups.states.extras}
    remembered = [(group, each) for group, extras in groups.states.extras.items() for each in extras.incidents]
    for group, incident in (*advance.announcements, *remembered):
        incidents[group][incident.identity] = incident
    for group, own in incidents.items():
        extras, members = groups.states.extras[group], cache(partial(members_of, group))
        known, extras.causes = extras.causes, {}
        for identity, incident in own.items() if not groups.states.ad_ids[group].startswith(WATCHED) else ():
            before = known.get(identity)
            extras.causes[identity] = now = _cause(groups, group, incident, before, int(changed[group]), members)
            is_news = before and (before.kind, before.is_one_ads) != (now.kind, now.is_one_ads)
            if is_news and (group, identity) not in announced:
                again = incident.announced(incident.status, groups.states.accepted_events(group))
                extras.incidents = [again if each is incident else each for each in extras.incidents]
                advance.announcements.append((group, again))


def _cause(
    groups: Estimated, group: int, incident: Incident, known: Cause | None, changed: int, members: Callable[[], Members]
) -> Cause:
    estimator, name = groups.estimator, groups.states.ad_ids[group]
    rest = max(estimator.lag, _LEAST_REACH), estimator.interval.per_day, estimator.rules
    cause = known or Cause()
    if known is None or (changed <= incident.opened and incident.status == Status.OPEN):
        found = find_cause(members(), name, incident, *rest)
        if known is None or ((found.kind or found.contributors) and (known.is_one_ads or not found.is_one_ads)):
            cause, changed = found, incident.opened
    counts = groups.states.window_counts(group)
    if incident.signal == Signal.DROP and counts["dry"][counts["bucket"] >= incident.onset].any() and name == ALL:
        return Cause("rate", 1.0, cause.contributors)  # The fleet's clicks have stalled.
    if incident.signal == Signal.DROP and (cause.kind == "mix" or cause.is_one_ads):
        for bucket in range(max(changed, incident.opened + 1), incident.bucket + 1):
            if severe := severe_fall(members(), name, bucket, *rest):
                return severe
    return cause
