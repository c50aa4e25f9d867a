"""Each ad's true click-through rate as it moves."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ctronline.calendar import Calendar as Calendar
    from ctronline.calendar import Interval as Interval
    from ctronline.drops.incidents import Rules as Rules
    from ctronline.engines.bootstrap.model import BootstrapModel as BootstrapModel
    from ctronline.engines.bootstrap.model import Sigmas as Sigmas
    from ctronline.errors import CtrOnlineError as CtrOnlineError
    from ctronline.errors import InputError as InputError
    from ctronline.errors import StateError as StateError
    from ctronline.history import backtest as backtest
    from ctronline.history import estimate as estimate
    from ctronline.history import fit as fit
    from ctronline.history import fit_grid as fit_grid
    from ctronline.history import forecast as forecast
    from ctronline.history import incidents as incidents
    from ctronline.models import model_from_bytes as model_from_bytes
    from ctronline.models import model_to_bytes as model_to_bytes
    from ctronline.simulation import Fleet as Fleet
    from ctronline.simulation import simulate as simulate
    from ctronline.tracker import Estimate as Estimate
    from ctronline.tracker import Tracker as Tracker

# Loaded on first use: numba and polars take most of a second to import.
_MODULES = {
    "calendar": ("Calendar", "Interval"),
    "drops.incidents": ("Rules",),
    "engines.bootstrap.model": ("BootstrapModel", "Sigmas"),
    "errors": ("CtrOnlineError", "InputError", "StateError"),
    "history": ("backtest", "estimate", "fit", "fit_grid", "forecast", "incidents"),
    "models": ("model_from_bytes", "model_to_bytes"),
    "simulation": ("Fleet", "simulate"),
    "tracker": ("Estimate", "Tracker"),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [name for names in _MODULES.values() for name in names]
