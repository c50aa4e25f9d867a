"""All that the service uses of the library, beyond its public API, `errors` and `intent`. It is no API for users."""

from ctronline.api.backtests import trailing_buckets
from ctronline.api.estimated import Estimated
from ctronline.api.explaining import explain_incidents
from ctronline.api.group_histories import GroupHistories, is_shown, shown
from ctronline.api.histories import Histories
from ctronline.api.incident_reports import (
    Bucket,
    IncidentReport,
    SignalName,
    bucket_text,
    incident_of,
    incidents_frame,
    is_told,
    report,
)
from ctronline.api.serving import YOUNG_CLICKS, Priors, beta_parameters, serve
from ctronline.delay.fleet import DelayStatus, FleetDelay
from ctronline.detection.findings import Status
from ctronline.detection.silence import silence_after
from ctronline.engines.mixture.model import default_model
from ctronline.estimator import Advance, Estimator, Want
from ctronline.events.bucketing import DEFAULT_CALENDAR, runs
from ctronline.events.labels import MAX_LABELS, label_name, labels_column
from ctronline.events.records import (
    EVENT,
    MAX_COUNT,
    MAX_ID_BYTES,
    NO_CALENDAR,
    NO_LABELS,
    Outcome,
    Records,
    blank_events,
    check_values,
    event_key,
    reject,
    rejected,
)
from ctronline.events.tables import FIELDS, EventTable, factorise, has_values, read_events
from ctronline.events.timestamps import TimeKind, parse_timestamp
from ctronline.fitting.fleet import FIRST_BUCKETS, fit_fleet
from ctronline.fitting.grid import model_of
from ctronline.groups.following import Reading, missed_settled_counts, restatements
from ctronline.groups.membership import Members, Regrouped, current_names, members_in, regroup, whole_sums
from ctronline.groups.naming import ALL, WATCHED, Grouping, labels_of_group
from ctronline.groups.series import as_events
from ctronline.groups.sums import SUM, added_up, total_of
from ctronline.models import Model, make_engine
from ctronline.simulation.arrivals import Delivery, as_stream
from ctronline.simulation.campaigns import Trouble, with_labels, with_trouble
from ctronline.state.checks import TOO_NEW
from ctronline.state.codec import StateCodec, labels_in
from ctronline.state.heads import Heads
from ctronline.state.id_pages import IdPages
from ctronline.state.states import States
from ctronline.state.stored import StoredState
from ctronline.window.arrival import AS_STORED, AT_ONCE, Arrival
from ctronline.window.counts import NEVER, NO_BUCKET, seeds_of
from ctronline.window.revisions import SETTLED, events_of, stage_of

__all__ = [
    "ALL",
    "AS_STORED",
    "AT_ONCE",
    "DEFAULT_CALENDAR",
    "EVENT",
    "FIELDS",
    "FIRST_BUCKETS",
    "MAX_COUNT",
    "MAX_ID_BYTES",
    "MAX_LABELS",
    "NEVER",
    "NO_BUCKET",
    "NO_CALENDAR",
    "NO_LABELS",
    "SETTLED",
    "SUM",
    "TOO_NEW",
    "WATCHED",
    "YOUNG_CLICKS",
    "Advance",
    "Arrival",
    "Bucket",
    "DelayStatus",
    "Delivery",
    "Estimated",
    "Estimator",
    "EventTable",
    "FleetDelay",
    "GroupHistories",
    "Grouping",
    "Heads",
    "Histories",
    "IdPages",
    "IncidentReport",
    "Members",
    "Model",
    "Outcome",
    "Priors",
    "Reading",
    "Records",
    "Regrouped",
    "SignalName",
    "StateCodec",
    "States",
    "Status",
    "StoredState",
    "TimeKind",
    "Trouble",
    "Want",
    "added_up",
    "as_events",
    "as_stream",
    "beta_parameters",
    "blank_events",
    "bucket_text",
    "check_values",
    "current_names",
    "default_model",
    "event_key",
    "events_of",
    "explain_incidents",
    "factorise",
    "fit_fleet",
    "has_values",
    "incident_of",
    "incidents_frame",
    "is_shown",
    "is_told",
    "label_name",
    "labels_column",
    "labels_in",
    "labels_of_group",
    "make_engine",
    "members_in",
    "missed_settled_counts",
    "model_of",
    "parse_timestamp",
    "read_events",
    "regroup",
    "reject",
    "rejected",
    "report",
    "restatements",
    "runs",
    "seeds_of",
    "serve",
    "shown",
    "silence_after",
    "stage_of",
    "total_of",
    "trailing_buckets",
    "whole_sums",
    "with_labels",
    "with_trouble",
]
