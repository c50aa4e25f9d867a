"""The methods by name, and the bytes of their model files."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from ctronline.errors import InputError
from ctronline.intent.base import IntentModel
from ctronline.intent.log import Counts, Log, read_log
from ctronline.intent.logistic import Fit, LogisticModel
from ctronline.intent.references import BayesModel, RankModel
from ctronline.intent.regression import VARIANCE, blank_weights
from ctronline.intent.terms import Queries, lines_of
from ctronline.intent.tuning import MOST_SLOTS

_KINDS: dict[str, type[IntentModel]] = {kind.method: kind for kind in (LogisticModel, RankModel, BayesModel)}
METHODS = tuple(_KINDS)

_FORMAT, _VERSION = "ctronline-intent", 1
_WEIGHT = np.dtype([("slot", "<u4"), ("belief", "<f4", 2)])

_Count = Annotated[float, Meta(ge=0, le=1e24)]


class _Envelope(msgspec.Struct):
    format: str
    version: int


class _Regression(msgspec.Struct):
    fit: Fit
    slots: Annotated[int, Meta(ge=1, le=MOST_SLOTS)]
    weights: bytes  # A `_WEIGHT` for each slot that has left its prior.
    echoes: list[Annotated[float, Meta(ge=-1e9, le=1e9)]]


class _File(_Envelope):
    method: str
    threshold: Annotated[float, Meta(ge=0, le=1)] | None
    queries: list[str]
    searches: list[_Count]
    clicks: list[_Count]
    regression: _Regression | None = None


def train(queries: Queries, impressions: ArrayLike, clicks: ArrayLike, method: str = "logistic") -> IntentModel:
    """`impressions` says how often each query was searched, and `clicks` how often that led to an ad click."""
    return fit_log(read_log(queries, impressions, clicks), method)


def fit_log(log: Log, method: str) -> IntentModel:
    model = _kind(method)(log)
    if not log.counts.searches.any():
        raise InputError("There are no searches to learn from. Give at least one query with impressions.")
    model.refit()
    return model


def model_to_bytes(model: IntentModel) -> bytes:
    """A model file: versioned JSON. It holds the terms and counts of every query that was learned."""
    searches, clicks = (values.tolist() for values in model.log.counts)
    file = _File(_FORMAT, _VERSION, model.method, model.chosen_threshold, model.log.keys, searches, clicks)
    if isinstance(model, LogisticModel):
        weights = model.weights
        slots = np.flatnonzero((weights != blank_weights(len(weights), model.fit.variances)).any(axis=1))
        learned = np.empty(len(slots), _WEIGHT)
        learned["slot"], learned["belief"] = slots, weights[slots]
        echoes = model.echoes[: len(model.log)].tolist()
        file.regression = _Regression(model.fit, len(weights), learned.tobytes(), echoes)
    return msgspec.json.encode(file, enc_hook=float) + b"\n"


def model_from_bytes(content: bytes) -> IntentModel:
    try:
        text = content.decode("utf-8-sig")
        envelope = msgspec.json.decode(text, type=_Envelope)
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not a model file from `ctronline intent train`: {error}") from None
    if envelope.format != _FORMAT:
        raise InputError("This is not a model file from `ctronline intent train`.")
    if envelope.version > _VERSION:
        raise InputError(f"The model file has version {envelope.version}, from a newer ctronline. Upgrade this one.")
    try:
        return _restored(msgspec.json.decode(text, type=_File))
    except ValueError as error:
        raise InputError(f"The model file is damaged ({error}). Restore it, or train again.") from None


def _kind(method: str) -> type[IntentModel]:
    if method not in _KINDS:
        raise InputError(f"The method must be one of {', '.join(METHODS)}, not {method!r}.")
    return _KINDS[method]


def _restored(file: _File) -> IntentModel:
    log = Log()
    if not len(file.searches) == len(file.clicks) == len(set(file.queries)) == lines_of(file.queries).count("\n") > 0:
        raise ValueError("its queries and counts do not match")
    log.add(file.queries, Counts(np.array(file.searches), np.array(file.clicks)))
    model = _kind(file.method)(log)
    model.chosen_threshold = file.threshold
    if isinstance(model, LogisticModel):
        _restore_regression(model, file.regression)
    else:
        model.refit()
    return model


def _restore_regression(model: LogisticModel, saved: _Regression | None) -> None:
    """Kernels check no bounds, so all is checked here."""
    if saved is None or len(saved.echoes) != len(model.log) or saved.slots.bit_count() != 1:
        raise ValueError("its weights and queries do not match")
    learned = np.frombuffer(saved.weights, _WEIGHT)
    beliefs = learned["belief"]
    if not ((learned["slot"] < saved.slots).all() and (abs(beliefs) < 1e12).all() and (beliefs[:, VARIANCE] > 0).all()):
        raise ValueError("a weight is out of range")
    weights = blank_weights(saved.slots, saved.fit.variances)
    weights[learned["slot"]] = beliefs
    model.adopt(saved.fit, weights, np.array(saved.echoes))
