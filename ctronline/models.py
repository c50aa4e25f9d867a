"""Models, the engines that run them, and model files."""

from ctronline.calendar import Interval
from ctronline.engines.base import Engine
from ctronline.engines.mixture.engine import MixtureEngine
from ctronline.engines.mixture.model import MixtureModel, default_model
from ctronline.errors import InputError

Model = MixtureModel


def make_engine(interval: Interval | str, model: Model | None = None) -> Engine:
    """The engine for `model`, or the default one for this interval."""
    if interval not in tuple(Interval):
        raise InputError(f"The interval must be 'day' or 'hour', not {interval!r}.")
    model = model or default_model(Interval(interval))
    if model.interval != interval:
        raise InputError(f"The model is for the interval '{model.interval}', not '{interval}'.")
    return MixtureEngine(model)
