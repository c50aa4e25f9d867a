"""Keeps Alertmanager's alerts equal to the incidents that are open now. One worker at a time does this, from Redis."""

import threading
import time
from collections.abc import Callable, Sequence

from prometheus_client import Counter

from ctronline.surface import ALL, IncidentReport, labels_in
from ctrstream.alerts.alertmanager import Alertmanager
from ctrstream.alerts.selection import muting, paging_groups
from ctrstream.alerts.wording import Alert, alert_of, stamp
from ctrstream.errors import UnavailableError
from ctrstream.logs import log
from ctrstream.settings import Settings
from ctrstream.stores.view import RedisView
from ctrstream.wire.update import Subject

_TICK_SECONDS = 2.0
_LONGEST_WAIT = 30.0  # For the number of incidents to stop rising, and for their groups to catch up with them.
_TOLD_SECONDS = 180.0  # The `group_wait` of ads' drops in the shipped routes.
_FRESH_SECONDS = {"day": 3 * 86400, "hour": 6 * 3600}  # Incidents in older data page nobody.
_MOST_ALERTS = 1000


class Pager:
    def __init__(
        self,
        settings: Settings,
        ads: RedisView,
        groups: RedisView,
        groups_are_current: Callable[[], bool],
        deliveries: Counter,
    ) -> None:
        self._settings, self._ads, self._groups, self._deliveries = settings, ads, groups, deliveries
        self._groups_are_current = groups_are_current
        self._since: dict[str, float] = {}  # When each alert began to fire.
        self._targets = [Alertmanager(url, settings.timeout) for url in settings.alertmanager]
        self._firing: dict[str, Alert] = {}
        self._resolved: list[Alert] = []  # Not yet told to every instance.
        self._known: set[str] = set()
        self._waiting_since = self._refresh_due = 0.0

    def run(self, stop: threading.Event, is_leader: Callable[[], bool]) -> None:
        while not stop.wait(min(_TICK_SECONDS, self._settings.alert_refresh)):
            try:
                if is_leader():
                    self.tick(time.time())
            except UnavailableError as error:
                log.warning("Alerts were not refreshed", extra={"cause": str(error)})
            except Exception:  # Paging must outlive one bad value.
                log.exception("Alerts were not refreshed")

    def tick(self, now: float) -> None:
        is_current, since = self._groups_are_current(), now - _FRESH_SECONDS[self._settings.interval]
        fresh, of_groups = set(self._ads.open_since(since)), set(self._groups.open_since(since))
        known = {_key(False, each) for each in fresh} | {_key(True, each) for each in of_groups}
        rising = bool(known - self._known) or bool(self._waiting_since and not is_current)
        changed, self._known = known != self._known, known
        self._waiting_since = (self._waiting_since or now) if rising else 0.0
        if rising and now - self._waiting_since < _LONGEST_WAIT:
            self._refresh_due = 0.0
            return
        if changed or now >= self._refresh_due:
            self._waiting_since = 0.0
            self._deliver(self._alerts_for(fresh, of_groups, now), now)

    def _alerts_for(self, fresh: set[Subject], of_groups: set[Subject], now: float) -> dict[str, Alert]:
        reports = self._groups.incidents_of(list(of_groups))
        paging, muted = paging_groups(reports, self._settings.mix_alerts == "on"), muting(reports)
        # An alert that people have had stays, lest it be taken for resolved. Newer ones give way to their group.
        told = {key for key, since in self._since.items() if now - since > _TOLD_SECONDS}
        wanted = [each for each in fresh if (ALL, each.signal) not in muted or _key(False, each) in self._firing]
        others = [*self._ads.incidents_of(wanted), *(each for each in reports if not each.group)]
        watched = [each for each in others if each.is_of_groups]
        labels = dict(
            zip(
                (each.series for each in watched),
                labels_in(self._ads.windows([str(each.ad_id) for each in watched])),
                strict=True,
            )
        )

        def is_muted(report: IncidentReport) -> bool:
            own = labels[report.series] if report.is_of_groups else report.labels
            names = [f"{label}={value}" for label, value in own.items()] + [ALL] * report.is_of_groups
            return any((name, report.signal) in muted for name in names)

        chosen = {_key_of(each): each for each in (*paging, *(each for each in others if not is_muted(each)))}
        chosen |= {key: each for each in (*reports, *others) if (key := _key_of(each)) in told and each.cause != "mix"}
        worst = sorted(
            chosen,
            key=lambda key: (
                not chosen[key].group,
                chosen[key].signal == "spike",
                key not in self._firing,
                -abs(chosen[key].clicks_lost),
            ),
        )
        return {key: alert_of(chosen[key], self._settings, now) for key in worst[:_MOST_ALERTS]}

    def _deliver(self, alerts: dict[str, Alert], now: float) -> None:
        self._resolved += [
            old for key, old in self._firing.items() if alerts.get(key, {}).get("labels") != old["labels"]
        ]
        del self._resolved[:-_MOST_ALERTS]
        self._firing, self._since = alerts, {key: self._since.get(key, now) for key in alerts}
        lapse = stamp(now + 5 * self._settings.alert_refresh)
        body = [alert | {"endsAt": stamp(now)} for alert in self._resolved] + [
            alert | {"endsAt": lapse} for alert in alerts.values()
        ]
        self._refresh_due = 0.0
        if self._post(body):  # Where an alert is both resolved and firing again, the later entry wins.
            self._resolved, self._refresh_due = [], now + self._settings.alert_refresh

    def _post(self, body: Sequence[Alert]) -> bool:
        """To every instance: they do not forward alerts to each other."""
        delivered = True
        for target in self._targets if body else ():
            try:
                target.post(body)
                self._deliveries.labels("delivered").inc()
            except UnavailableError as error:
                log.warning("Alertmanager did not take the alerts", extra={"cause": str(error)})
                self._deliveries.labels("failed").inc()
                delivered = False
        return delivered


def _key(of_groups: bool, subject: Subject) -> str:
    return f"{of_groups} {subject.signal} {subject.series}"


def _key_of(report: IncidentReport) -> str:
    return _key(report.is_of_groups, Subject.of(report))
