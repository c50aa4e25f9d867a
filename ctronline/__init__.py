"""Each ad's true click-through rate as it moves."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ctronline.api.functions import backtest as backtest
    from ctronline.api.functions import estimate as estimate
    from ctronline.api.functions import estimate_groups as estimate_groups
    from ctronline.api.functions import fit as fit
    from ctronline.api.functions import fit_grid as fit_grid
    from ctronline.api.functions import forecast as forecast
    from ctronline.api.functions import forecast_groups as forecast_groups
    from ctronline.api.functions import incidents as incidents
    from ctronline.api.tracker import Tracker as Tracker
    from ctronline.calendar import Calendar as Calendar
    from ctronline.calendar import Interval as Interval
    from ctronline.detection.findings import Rules as Rules
    from ctronline.engines.bootstrap.model import BootstrapModel as BootstrapModel
    from ctronline.engines.bootstrap.model import Sigmas as Sigmas
    from ctronline.engines.estimate import Estimate as Estimate
    from ctronline.errors import CtrOnlineError as CtrOnlineError
    from ctronline.errors import InputError as InputError
    from ctronline.errors import StateError as StateError
    from ctronline.models import model_from_bytes as model_from_bytes
    from ctronline.models import model_to_bytes as model_to_bytes
    from ctronline.simulation.fleets import Fleet as Fleet
    from ctronline.simulation.fleets import simulate as simulate

# Loaded on first use: numba and polars take most of a second to import.
_MODULES = {
    "calendar": ("Calendar", "Interval"),
    "detection.findings": ("Rules",),
    "engines.bootstrap.model": ("BootstrapModel", "Sigmas"),
    "errors": ("CtrOnlineError", "InputError", "StateError"),
    "api.functions": (
        "backtest",
        "estimate",
        "fit",
        "fit_grid",
        "forecast",
        "incidents",
        "estimate_groups",
        "forecast_groups",
    ),
    "models": ("model_from_bytes", "model_to_bytes"),
    "simulation.fleets": ("Fleet", "simulate"),
    "api.tracker": ("Tracker",),
    "engines.estimate": ("Estimate",),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [name for names in _MODULES.values() for name in names]
