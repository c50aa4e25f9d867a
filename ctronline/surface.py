"""All that the service uses of the library, beyond its public API, `errors` and `intent`. It is no API for users."""

from ctronline.api.backtests import trailing_buckets
from ctronline.api.estimated import Estimated
from ctronline.api.histories import Histories
from ctronline.api.incident_reports import (
    Bucket,
    IncidentReport,
    SignalName,
    bucket_text,
    incident_of,
    incidents_frame,
    report,
)
from ctronline.detection.findings import Status
from ctronline.detection.silence import silence_after
from ctronline.engines.mixture.model import default_model
from ctronline.estimator import Estimator, Want
from ctronline.events.bucketing import DEFAULT_CALENDAR, runs
from ctronline.events.labels import MAX_LABELS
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
from ctronline.models import Model, make_engine
from ctronline.state.checks import TOO_NEW
from ctronline.state.codec import StateCodec
from ctronline.state.heads import Heads
from ctronline.state.id_pages import IdPages
from ctronline.state.states import States
from ctronline.state.stored import StoredState
from ctronline.window.counts import NO_BUCKET
from ctronline.window.revisions import SETTLED, events_of, stage_of

__all__ = [
    "DEFAULT_CALENDAR",
    "EVENT",
    "FIELDS",
    "FIRST_BUCKETS",
    "MAX_COUNT",
    "MAX_ID_BYTES",
    "MAX_LABELS",
    "NO_BUCKET",
    "NO_CALENDAR",
    "NO_LABELS",
    "SETTLED",
    "TOO_NEW",
    "Bucket",
    "Estimated",
    "Estimator",
    "EventTable",
    "Heads",
    "Histories",
    "IdPages",
    "IncidentReport",
    "Model",
    "Outcome",
    "Records",
    "SignalName",
    "StateCodec",
    "States",
    "Status",
    "StoredState",
    "TimeKind",
    "Want",
    "blank_events",
    "bucket_text",
    "check_values",
    "default_model",
    "event_key",
    "events_of",
    "factorise",
    "fit_fleet",
    "has_values",
    "incident_of",
    "incidents_frame",
    "make_engine",
    "model_of",
    "parse_timestamp",
    "read_events",
    "reject",
    "rejected",
    "report",
    "runs",
    "silence_after",
    "stage_of",
    "trailing_buckets",
]
