"""Each ad's true click-through rate as it moves."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ctronline.calendar import Calendar, Interval
    from ctronline.errors import CtrOnlineError, InputError, StateError
    from ctronline.history import estimate
    from ctronline.simulation import Fleet, simulate
    from ctronline.tracker import Estimate, Tracker

# Loaded on first use: numba and polars take most of a second to import.
_MODULES = {
    "calendar": ("Calendar", "Interval"),
    "errors": ("CtrOnlineError", "InputError", "StateError"),
    "history": ("estimate",),
    "simulation": ("Fleet", "simulate"),
    "tracker": ("Estimate", "Tracker"),
}

__all__ = [
    "Calendar",
    "CtrOnlineError",
    "Estimate",
    "Fleet",
    "InputError",
    "Interval",
    "StateError",
    "Tracker",
    "estimate",
    "simulate",
]


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
