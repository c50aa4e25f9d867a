"""After Redis has lost writes, the alerts topic is the only record of what was announced.

A replay is batched differently, so it may never find an incident that went out and was then corrected, or may pass
through a status that the topic has a later word on. So what was said is put back into each ad's state.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec

from ctronline.surface import NO_BUCKET, Estimator, IncidentReport, States, events_of, incident_of
from ctrstream.brokers.base import Message
from ctrstream.stores.view import decode_report


class Recall:
    def __init__(self, estimator: Estimator) -> None:
        self._estimator = estimator
        self._said: dict[str, dict[str, IncidentReport]] = {}  # By ad, then incident.

    def read(self, announcements: Iterable[Message]) -> None:
        self._said = {}
        for message in announcements:
            with suppress(msgspec.DecodeError):  # Not one of ours.
                report = decode_report(message.value)
                if report.is_of_groups != self._estimator.of_groups:
                    continue
                said = self._said.setdefault(report.series, {})
                if report.revision >= said.get(report.incident_id, report).revision:
                    said[report.incident_id] = report

    def restore(self, ad_ids: Sequence[str], states: States) -> list[int]:
        """Add what was said from events that these states have yet to read again. Returns the ads concerned."""
        concerned = []
        for ad, ad_id in enumerate(ad_ids if self._said else ()):
            if reports := self._said.get(ad_id):
                events, extras = states.accepted_events(ad), states.extras[ad]
                ahead = [
                    incident_of(self._estimator, each) for each in reports.values() if events_of(each.revision) > events
                ]
                extras.incidents = list({each.identity: each for each in (*extras.incidents, *ahead)}.values())
                states.windows["head_before"][ad] = NO_BUCKET  # Only a whole walk can tell whether they stand.
                concerned.append(ad)
        return concerned

    def forget(self, saved_ad_ids: Iterable[str]) -> None:
        """Their states hold it now."""
        for ad_id in saved_ad_ids if self._said else ():
            self._said.pop(ad_id, None)
