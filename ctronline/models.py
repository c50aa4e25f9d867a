"""Models, the engines that run them, and the bytes of model files."""

from typing import Any

import msgspec

from ctronline.calendar import Interval
from ctronline.engines.base import Engine
from ctronline.engines.bootstrap.model import BootstrapModel
from ctronline.engines.mixture.engine import MixtureEngine
from ctronline.engines.mixture.model import MixtureModel, default_model
from ctronline.errors import InputError

Model = MixtureModel | BootstrapModel

_FORMAT, _VERSION = "ctronline-model", 2


class _File(msgspec.Struct):
    format: str
    version: int
    model: msgspec.Raw


def make_engine(interval: Interval | str, model: Model | None = None) -> Engine:
    """The engine for `model`, or the default one for this interval."""
    if interval not in tuple(Interval):
        raise InputError(f"The interval must be 'day' or 'hour', not {interval!r}.")
    model = default_model(Interval(interval)) if model is None else _checked(msgspec.json.encode(model))
    if model.interval != interval:
        raise InputError(f"This engine or model is for the interval '{model.interval}', not '{interval}'.")
    if isinstance(model, MixtureModel):
        return MixtureEngine(model)
    from ctronline.engines.bootstrap.engine import BootstrapEngine

    return BootstrapEngine(model)


def model_to_bytes(model: Model) -> bytes:
    """A model file: versioned JSON, which every later release reads."""
    return msgspec.json.format(msgspec.json.encode({"format": _FORMAT, "version": _VERSION, "model": model})) + b"\n"


def model_from_bytes(content: bytes) -> Model:
    try:
        file = msgspec.json.decode(content.decode("utf-8-sig"), type=_File)
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not a model file from `ctronline fit`: {error}") from None
    if file.format != _FORMAT:
        raise InputError("This is not a model file from `ctronline fit`.")
    if file.version > _VERSION:
        raise InputError(f"The model file has version {file.version}, from a newer ctronline. Upgrade this one.")
    return _checked(file.model)


def _checked(content: Any) -> Model:
    try:
        model: Model = msgspec.json.decode(content, type=Model)
    except msgspec.DecodeError as error:
        raise InputError(f"The model cannot be used: {error}") from None
    return model
