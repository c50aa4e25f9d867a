"""A model laid out for the kernel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctronline.calendar import Interval
from ctronline.engines.mixture import design
from ctronline.engines.mixture.cloud import HOUR_AVERAGE, HOUR_ROWS, HOUR_VARIANCES, LOG_WEIGHT, MEAN, cloud_rows
from ctronline.engines.mixture.design import CALENDAR, ELASTICITY, LEVEL, SLOPE, WOBBLE
from ctronline.engines.mixture.model import MixtureModel, Particle
from ctronline.errors import InputError
from ctronline.numerics.compiling import inline
from ctronline.numerics.lanes import WIDTH, Floats, Lanes, aligned_zeros, as_rows

_MAX_DAILY_SLOPE = 0.01  # Prior deviation. An almost undamped slope's stationary one would be far wider.
_USUAL_ELASTICITY = -0.5  # In prior deviations: wider reach usually finds people who click less.


class Tables(NamedTuple):
    settings: Floats  # (fields of Settings, 16)
    prior: Floats  # (rows, 16): a new ad's cloud.
    regressors: Floats  # (slots, states)
    volume_slots: NDArray[np.int64]  # (slots,)
    per_day: int
    storing_period: int


class Settings(NamedTuple):
    """The particles' settings that a step needs. See `model.Particle`; deviations are squared here."""

    noise: Lanes
    level_noise: Lanes
    slope_noise: Lanes
    wobble_noise: Lanes
    shock_variance: Lanes
    surprise_noise: Lanes
    surprise_drift: Lanes
    damping: Lanes
    persistence: Lanes
    adaptation: Lanes
    shock_rate: Lanes
    jump_share: Lanes
    effect_drift: Lanes
    slope_adaptation: Lanes
    surprise_wobble: Lanes


SHOCK_RATE, SHOCK_VARIANCE = (Settings._fields.index(name) for name in ("shock_rate", "shock_variance"))


@inline
def load_settings(tables: Tables) -> Settings:
    row = as_rows(tables.settings)
    return Settings(
        row[0],
        row[1],
        row[2],
        row[3],
        row[4],
        row[5],
        row[6],
        row[7],
        row[8],
        row[9],
        row[10],
        row[11],
        row[12],
        row[13],
        row[14],
    )


def lay_out(model: MixtureModel) -> Tables:
    given = {name: np.array([getattr(each, name) for each in model.particles]) for name in Particle.__struct_fields__}
    squared = ("noise", "level_noise", "slope_noise", "surprise_noise", "surprise_drift", "surprise_wobble")
    derived = given | {name: given[name] ** 2 for name in squared}
    derived["wobble_noise"] = given["wobble"] ** 2 * (1 - given["persistence"] ** 2)
    derived["shock_variance"] = given["shock_size"] ** 2
    settings = aligned_zeros(len(Settings._fields), WIDTH)
    settings[:] = [derived[name] for name in Settings._fields]
    regressors = design.regressors(model.interval).astype(np.float32)
    prior = _prior_cloud(model, given)
    interval = model.interval
    return Tables(settings, prior, regressors, design.volume_slots(interval), interval.per_day, interval.storing_period)


def _prior_cloud(model: MixtureModel, given: dict[str, NDArray[np.float64]]) -> Floats:
    states = design.regressors(model.interval).shape[1]
    if len(model.calendar) != states - CALENDAR:
        raise InputError(f"A model for the interval '{model.interval}' needs {states - CALENDAR} calendar effects.")
    mean, deviation = np.zeros((2, states, WIDTH))
    mean[LEVEL], deviation[LEVEL] = model.level, model.level_deviation
    stationary_slope = given["slope_noise"] / np.sqrt(1 - given["damping"] ** 2 + 1e-30)
    deviation[SLOPE] = np.minimum(stationary_slope, _MAX_DAILY_SLOPE / model.interval.per_day)
    deviation[WOBBLE] = given["wobble"]
    mean[ELASTICITY], deviation[ELASTICITY] = _USUAL_ELASTICITY * given["elasticity_prior"], given["elasticity_prior"]
    mean[CALENDAR:] = np.array(model.calendar)[:, None]
    deviation[design.WEEKDAY_EFFECTS] = given["weekday_prior"]
    deviation[CALENDAR] = given["weekend_prior"]
    if model.interval is Interval.HOUR:
        deviation[design.HOUR_EFFECTS] = np.outer(design.hour_prior_shape(), given["hour_prior"])

    cloud = aligned_zeros(cloud_rows(states), WIDTH)
    cloud[LOG_WEIGHT] = np.log(given["weight"] / given["weight"].max())
    cloud[MEAN : MEAN + states] = mean
    row, column = np.tril_indices(states)
    cloud[MEAN + states + np.flatnonzero(row == column)] = deviation**2
    if model.interval is Interval.HOUR:
        cloud[-HOUR_ROWS:][HOUR_VARIANCES:HOUR_AVERAGE] = given["hour_residual"] ** 2
    return cloud
