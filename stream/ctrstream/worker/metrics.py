"""A worker's Prometheus metrics. No label takes an unbounded set of values."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from ctronline.surface import DelayStatus, Outcome, Status, TimeKind
from ctrstream.brokers.base import locate
from ctrstream.pipeline import Batch
from ctrstream.stores.redis import Traffic
from ctrstream.stores.view import RedisView
from ctrstream.wire.update import Update, subjects_of

_STAGE_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_WATCHED_FIELDS = (
    "ctr",
    "ctr_low",
    "ctr_high",
    "trend_ctr",
    "impressions",
    "clicks",
    "drop_probability",
    "incident_open",
)
_BAND_MEMORY = 10_000  # Buckets.


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(name, description, labels, namespace="ctronline", registry=registry)

        def gauge(name: str, description: str, *labels: str) -> Gauge:
            return Gauge(name, description, labels, namespace="ctronline", registry=registry)

        self.events = counter("events", "Events by what became of them.", "outcome")
        self.restated = counter("restated_buckets", "Restatements that changed a bucket's earlier counts.")
        self.forgotten = counter("ids_forgotten_early", "Event ids forgotten before their bucket settled.")
        self.outdated = gauge("settings_outdated", "1 while workers with a higher settings_version run.")
        self.rows = counter("rows_emitted", "Rows sent to the estimates topic.")
        self.buckets = counter("buckets_judged", "Ads' newest complete buckets, by where their CTR lay.", "band")
        self.inside_band = gauge("inside_band_ratio", "Share of recent buckets inside their expected 95% band.")
        self.lag = gauge("consumer_lag", "Records not yet read.", "partition")
        self.newest_event = gauge("newest_event_timestamp_seconds", "The time of the newest accepted event.")
        self.state_size = gauge("state_bytes", "Mean size of an ad's state in the last batch.")
        self.state_traffic = counter("state_io_bytes", "State read from and written to Redis.", "direction")
        self.heads = counter("head_lookups", "Updates of known ads, by whether their head was in memory.", "result")
        self.last_progress = gauge("last_progress_timestamp_seconds", "When the loop last finished a step.")
        self.rewinds = counter("rewinds", "Times the worker found its place again from Redis.")
        self.failures = counter("failures", "Steps that failed because Kafka or Redis did.")
        self.collapsed = counter("collapsed_rows", "Rows for which the bootstrap engine's cloud had collapsed.")
        self.announcements = counter("incident_announcements", "Messages sent to the alerts topic.", "status")
        self.deliveries = counter("alertmanager_posts", "Requests to Alertmanager.", "result")
        self.ads = gauge("ads", "Ads in Redis.", "activity")
        self.open_incidents = gauge("open_incidents", "Incidents that are open.", "scope")
        self.watched = gauge("watched_ad", "The newest complete row of each ad on the watch list.", "ad_id", "field")
        self.groups = gauge("groups", "Groups of ads, their open incidents, and those past max_groups.", "state")
        self.watched_groups = gauge(
            "watched_group", "The newest complete row of `all` and each watched group.", "group", "field"
        )
        self.delay = gauge("click_delay_seconds", "How far clicks trail. NaN until that is known.", "until")
        self.stall = gauge("click_stall_seconds", "For how long the whole fleet's clicks have been missing.", "scope")
        self.stages = Histogram(
            "ctronline_stage_seconds",
            "Time a batch spends in each stage.",
            ["stage"],
            registry=registry,
            buckets=_STAGE_SECONDS,
        )
        for outcome in Outcome:
            self.events.labels(outcome.name.lower())
        for counts, labels in (
            (self.deliveries, ("delivered", "failed")),
            (self.buckets, ("inside", "outside")),
            (self.heads, ("found", "missed")),
            (self.state_traffic, ("read", "written")),
            (self.announcements, [status.name.lower() for status in Status]),
        ):
            for label in labels:  # A series that appears late loses its first increase.
                counts.labels(label)
        self.inside_band.set(float("nan"))
        self._newest = self._judged = self._inside = 0.0

    def record(self, batch: Batch, update: Update, traffic: Traffic) -> None:
        for outcome, count in enumerate(np.bincount(batch.events["outcome"]).tolist()):
            if count:
                self.events.labels(Outcome(outcome).name.lower()).inc(count)
        self.restated.inc(int(update.states.windows["restatements"].sum()))
        self.forgotten.inc(int(update.states.windows["forgotten"].sum()))
        self.rows.inc(len(update.advance.steps))
        self.collapsed.inc(update.advance.collapsed)
        for stage, seconds in batch.seconds.items():
            self.stages.labels(stage).observe(seconds)
        self.state_traffic.labels("read").inc(traffic.read)
        self.state_traffic.labels("written").inc(traffic.written)
        self.heads.labels("found").inc(traffic.heads_found)
        self.heads.labels("missed").inc(traffic.heads_missed)
        if traffic.states:
            self.state_size.set(traffic.state_bytes / traffic.states)
        self._record_newest(batch, update)
        self._record_bands(update)

    def record_fleet(self, view: RedisView | None, watched: Sequence[str]) -> None:
        """Only one worker has a view, so that sums over workers count nothing twice."""
        self.ads.clear()
        self.open_incidents.clear()
        if census := view and view.census():
            self.ads.labels("active").set(census.active)
            self.ads.labels("silent").set(census.ads - census.active)
            self.open_incidents.labels("fleet").set(census.open_incidents)
        _record_watched(self.watched, view, watched)

    def record_groups(self, view: RedisView | None, watched: Sequence[str], left_out: int) -> None:
        self.groups.clear()
        if census := view and view.census():
            self.groups.labels("active").set(census.active)
            self.groups.labels("open_incidents").set(census.open_incidents)
            self.groups.labels("left_out").set(left_out)
        _record_watched(self.watched_groups, view, watched)

    def record_delay(self, status: DelayStatus | None) -> None:
        self.delay.clear()
        self.stall.clear()
        if status:
            for until, seconds in (("half", status.median_seconds), ("complete", status.complete_seconds)):
                self.delay.labels(until).set(seconds if status.is_known else float("nan"))
            self.stall.labels("fleet").set(status.stalled_seconds)

    def record_lag(self, lag: Mapping[int, int], topics: Sequence[str] = ()) -> None:
        self.lag.clear()  # Partitions that went to another worker must not linger.
        for partition, records in lag.items():
            self.lag.labels("/".join(map(str, locate(topics, partition))) if len(topics) > 1 else partition).set(
                records
            )

    def _record_newest(self, batch: Batch, update: Update) -> None:
        accepted = np.flatnonzero(batch.events["outcome"] == Outcome.ACCEPTED)
        if len(accepted):
            event = batch.events[accepted[batch.events["time"][accepted].argmax()]]
            seconds = event["time"] / 1000
            if event["time_kind"] != TimeKind.INSTANT:
                calendar = update.estimator.calendar_of(update.states, event["ad"])
                offset = calendar.start(update.estimator.interval, int(event["bucket"])).utcoffset()
                seconds -= offset.total_seconds() if offset else 0
            self._newest = max(self._newest, seconds)
            self.newest_event.set(self._newest)

    def _record_bands(self, update: Update) -> None:
        if len(inside := update.inside_band(update.advance.steps["latest"])):
            self.buckets.labels("inside").inc(inside.sum())
            self.buckets.labels("outside").inc((~inside).sum())
            kept = np.exp(-len(inside) / _BAND_MEMORY)
            self._judged, self._inside = kept * self._judged + len(inside), kept * self._inside + inside.sum()
            self.inside_band.set(self._inside / self._judged)


def _record_watched(gauge: Gauge, view: RedisView | None, names: Sequence[str]) -> None:
    rows = view.feed("row", names) if view else []
    open_for = {report.series for report in view.incidents_of(subjects_of(names))} if view else set()
    gauge.clear()
    for name, text in zip(names, rows, strict=False):
        if text:
            row = msgspec.json.decode(text) | {"incident_open": name in open_for}
            for field in _WATCHED_FIELDS:
                gauge.labels(name, field).set(row[field])
