"""A mixture model: the particles' settings, and what a new ad starts from."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec

from ctronline.calendar import Interval

Deviation = Annotated[float, msgspec.Meta(ge=0, le=5)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Particle(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One guess at how an ad behaves. Deviations are in logit CTR, and rates are per bucket."""

    weight: Annotated[float, msgspec.Meta(gt=0, le=1)]  # Its probability for a new ad.
    noise: Annotated[float, msgspec.Meta(ge=0.003, le=5)]  # A bucket's own noise. The floor keeps float32 stable.
    level_noise: Deviation
    slope_noise: Deviation
    damping: Share  # The share of the slope that lasts to the next bucket.
    wobble: Deviation  # The short-lived term's stationary deviation.
    persistence: Annotated[float, msgspec.Meta(ge=0, le=0.9999)]  # The share of it that lasts to the next bucket.
    adaptation: Share  # How fast noise, level_noise and wobble are rescaled to the ad's recent errors.
    shock_rate: Annotated[float, msgspec.Meta(ge=1e-9, le=0.5)]
    shock_size: Deviation
    jump_share: Share  # Of shocks, those that last. The others are outliers.
    weekend_prior: Deviation
    weekday_prior: Deviation
    hour_prior: Deviation
    elasticity_prior: Deviation  # Of the change in logit CTR per unit of log volume.
    effect_drift: Share  # The share of their prior variance that calendar effects and elasticity regain.
    surprise_noise: Deviation  # A bucket's extra noise, per unit of unexpected log volume.
    surprise_drift: Deviation  # The level's, likewise.
    hour_residual: Deviation = 0.0  # The prior of each hour's own effect, beyond the harmonics.
    surprise_wobble: Deviation = 0.0  # What the short-lived term gains at once, per unit of unexpected log volume.
    slope_adaptation: Share = 0.0  # The power of the rescaling that slope_noise gets too.


class MixtureModel(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="engine", tag="mixture"):
    interval: Interval
    level: Annotated[float, msgspec.Meta(ge=-20, le=20)]  # A new ad's logit CTR.
    level_deviation: Annotated[float, msgspec.Meta(gt=0, le=5)]
    calendar: tuple[Annotated[float, msgspec.Meta(ge=-20, le=20)], ...]  # Its effects, as `design.regressors` has them.
    particles: Annotated[tuple[Particle, ...], msgspec.Meta(min_length=16, max_length=16)]

    def fingerprint(self) -> bytes:
        return hashlib.sha256(msgspec.json.encode(self)).digest()[:8]


def default_model_path(interval: Interval) -> Path:
    return Path(__file__).with_name(f"default_{interval}.json")


@cache
def default_model(interval: Interval) -> MixtureModel:
    return msgspec.json.decode(default_model_path(interval).read_bytes(), type=MixtureModel)
