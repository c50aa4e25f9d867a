"""The reference model's settings."""

import math
from typing import Annotated

import msgspec
from msgspec import Meta

from ctronline.calendar import Interval

Deviation = Annotated[float, Meta(ge=0, le=5)]


class Sigmas(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    v: Deviation = 0.1  # A day's own noise.
    delta: Deviation = math.exp(-5)  # The trend's.
    epsilon: Deviation = math.exp(-7)  # The weekday effects'.


class BootstrapModel(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="engine", tag="bootstrap"):
    particles: Annotated[int, Meta(ge=16, le=2_000_000)] = 10_000  # Rounded up to a multiple of 16.
    sigmas: Sigmas = Sigmas()
    ads: dict[str, Sigmas] = {}  # Those that have their own.
    level: Annotated[float, Meta(ge=-20, le=20)] = -4.0  # The initial distribution.
    level_deviation: Deviation = 1.5
    slope_deviation: Deviation = 0.01
    weekday_deviation: Deviation = 0.1

    @property
    def interval(self) -> Interval:
        return Interval.DAY
