"""Learn from a fleet's history what its new ads should start from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ctronline.engines.base import Walked, allocate, new_clouds
from ctronline.engines.estimate import EXPECTED
from ctronline.engines.mixture.design import CALENDAR
from ctronline.engines.mixture.engine import MixtureEngine
from ctronline.engines.mixture.model import MixtureModel
from ctronline.fitting.particles import choose_particles
from ctronline.numerics.scores import deviance
from ctronline.window.plan import Plan

FIRST_BUCKETS = 7
_HELD_OUT, _FEWEST_TO_HOLD_OUT = 5, 10  # One ad in five, of ten or more.
_DEFAULT_ADS = 3  # The default level counts as this many ads, so that a few alike cannot make the fit overconfident.
_TELLING_CLICKS = 300  # An ad with so many says half as much about the calendar as a very busy one.


class Gain(NamedTuple):
    """Next-bucket deviance as a share of the default model's, on ads that the fit did not see."""

    ads: int
    first_buckets: float
    later_buckets: float


class Fit(NamedTuple):
    model: MixtureModel
    ads: int
    gain: Gain | None


def fit_fleet(start: MixtureModel, plan: Plan, seed: int, progress: Callable[[float], None]) -> Fit:
    """`plan` has one walk for each ad. `progress` is told shares of the work."""
    order = np.random.default_rng(seed).permutation(len(plan.walks))
    unseen = len(order) // _HELD_OUT if len(order) >= _FEWEST_TO_HOLD_OUT else 0
    seen = plan.only(np.sort(order[unseen:]))
    model = _fit_calendar(_fit_level(start, seen), seen)
    model = replace(
        model, particles=choose_particles(model, seen, rounds=4, pool_size=192, seed=seed, progress=progress)
    )
    return Fit(model, len(seen.walks), _gain(start, model, plan.only(np.sort(order[:unseen]))) if unseen else None)


def _fit_level(model: MixtureModel, plan: Plan) -> MixtureModel:
    """The mean and spread of ads' logits in their first week, less what chance explains."""
    early = _ages(plan) < 7 * model.interval.per_day
    impressions, clicks = (np.add.reduceat(counts * early, plan.walks["start"]) for counts in _counts(plan))
    logits, chance = (
        np.log((clicks + 0.5) / (impressions - clicks + 0.5)),
        1 / (clicks + 0.5) + 1 / (impressions - clicks + 0.5),
    )
    mean, variance = model.level, model.level_deviation**2
    for _ in range(30):
        trust = variance / (variance + chance) * (impressions > 0)
        mean = (trust @ logits + 0.1 * model.level) / (trust.sum() + 0.1)
        squares = (trust * (logits - mean)) ** 2 + (1 - trust) * variance
        variance = (squares.sum() + _DEFAULT_ADS * model.level_deviation**2) / (len(logits) + _DEFAULT_ADS)
    return replace(
        model, level=round(float(np.clip(mean, -20, 20)), 4), level_deviation=round(float(min(variance**0.5, 5)), 4)
    )


def _fit_calendar(model: MixtureModel, plan: Plan) -> MixtureModel:
    """Each ad's effects are shrunk to the prior, so moving the prior to their mean takes a few rounds."""
    clicks = np.add.reduceat(_counts(plan)[1], plan.walks["start"])
    weights, last = clicks / (clicks + _TELLING_CLICKS), np.zeros(len(plan.steps), bool)
    last[plan.walks["stop"] - 1] = True
    for _ in range(5):
        effects = _filter(model, plan.reporting(last)).states[:, CALENDAR : CALENDAR + len(model.calendar)]
        model = replace(model, calendar=tuple((weights @ effects / (weights.sum() + 1)).round(4).tolist()))
    return model


def _gain(before: MixtureModel, after: MixtureModel, plan: Plan) -> Gain:
    """Geometric means over ads, so that the busiest do not decide alone."""
    everything, first = plan.reporting(np.ones(len(plan.steps), bool)), _ages(plan) < FIRST_BUCKETS
    losses = [deviance(*_counts(plan), _filter(model, everything).rates[:, EXPECTED]) for model in (before, after)]

    def ratio(chosen: NDArray[np.bool_]) -> float:
        old, new = (np.add.reduceat(loss * chosen, plan.walks["start"]) for loss in losses)
        return float(np.exp(np.log(new[old > 0] / old[old > 0]).mean())) if old.any() else float("nan")

    return Gain(len(plan.walks), ratio(first), ratio(~first))


def _filter(model: MixtureModel, plan: Plan) -> Walked:
    engine = MixtureEngine(model)
    out = allocate(engine, plan, states=True)
    engine.walker(new_clouds(engine, plan), 0, out)(plan)
    return out


def _counts(plan: Plan) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    impressions = plan.steps["impressions"].astype(np.float64)
    return impressions, np.minimum(plan.steps["clicks"], impressions)


def _ages(plan: Plan) -> NDArray[np.int64]:
    """Each step's number within its ad."""
    return np.arange(len(plan.steps)) - np.repeat(plan.walks["start"], plan.walks["stop"] - plan.walks["start"])
