"""The reference method's grid search for each ad's three sigmas.

The criterion is the product over days of p(y[t] | y[1..t-k]). Given the sigmas, the reference model is linear and
Gaussian up to its binomial, so a Gaussian filter evaluates that without Monte Carlo noise, 16 grid points at a time.
"""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.engines.bootstrap.dynamics import (
    FORGETTING_GAP,
    SLOPE,
    STATES,
    TREND,
    WEEKDAY,
    days_back,
    signal,
    transition,
    weekday_of,
)
from ctronline.engines.bootstrap.engine import prior_of
from ctronline.engines.bootstrap.model import BootstrapModel, Sigmas
from ctronline.errors import InputError
from ctronline.events.records import Records
from ctronline.numerics.binomial import Update, centre_counts, observe
from ctronline.numerics.compiling import inline, kernel, subroutine
from ctronline.numerics.lane_math import copy_rows
from ctronline.numerics.lanes import WIDTH, Floats, Lanes, Rows, aligned_zeros, as_rows, maximum, splat
from ctronline.window.plan import Plan

MAX_HORIZON = 60
GRID = np.array(
    list(itertools.product(np.arange(11) / 20, range(-10, -1), range(-11, -2)))
)  # v, log delta, log epsilon

_BELIEF = STATES + STATES * STATES  # Rows: the mean, then the whole covariance.


class _Variances(NamedTuple):
    v: Lanes
    delta: Lanes
    epsilon: Lanes


def search(ad_ids: pl.Series, plan: Plan, horizon: int, threads: int) -> pl.DataFrame:
    """The best grid point for each walk of `plan`."""
    if not 1 <= horizon <= MAX_HORIZON:
        raise InputError(f"The horizon must be between 1 and {MAX_HORIZON} days.")

    def best(walk: Any) -> tuple[str, int, float, int, int] | None:
        steps = plan.steps[walk["start"] : walk["stop"]]
        observed = steps.compress(steps["impressions"] > 0)
        if not len(observed) or observed["bucket"][-1] - observed["bucket"][0] < horizon:
            return None
        sigma_v, log_delta, log_epsilon = GRID[np.nanargmax(criterion(observed, walk["rest_day"], GRID, horizon))]
        return ad_ids[int(walk["ad"])], len(observed), sigma_v, int(log_delta), int(log_epsilon)

    with ThreadPoolExecutor(threads) as pool:
        rows = list(filter(None, pool.map(best, plan.walks)))
    counts = dict.fromkeys(("log_sigma_delta", "log_sigma_epsilon"), pl.Int64)
    return pl.DataFrame(rows, {"ad_id": pl.String, "days": pl.Int64, "sigma_v": pl.Float64, **counts}, orient="row")


def model_of(table: pl.DataFrame) -> BootstrapModel:
    """Ads that are not in the table get its medians."""

    def sigmas(sigma_v: float, log_delta: float, log_epsilon: float) -> Sigmas:
        return Sigmas(sigma_v, math.exp(log_delta), math.exp(log_epsilon))

    if table.is_empty():
        raise InputError("No ad has impressions on days as far apart as the horizon.")
    found = table.drop("ad_id", "days")
    own = {ad_id: sigmas(*row) for ad_id, row in zip(table["ad_id"], found.iter_rows(), strict=True)}
    return BootstrapModel(sigmas=sigmas(*found.median().row(0)), ads=own)


def criterion(
    steps: Records, rest_day: int, points: NDArray[np.float64], horizon: int, model: BootstrapModel | None = None
) -> Floats:
    """Its logarithm at each point, less a constant. Every step must have impressions; `model` gives the prior."""
    padded = np.resize(points, (-(-len(points) // WIDTH) * WIDTH, 3))
    variances = np.column_stack([padded[:, 0] ** 2, np.exp(2 * padded[:, 1:])]).astype(np.float32)
    blocks = np.ascontiguousarray(variances.reshape(-1, WIDTH, 3).transpose(0, 2, 1))
    scores, scratch = aligned_zeros(len(padded)), aligned_zeros(3 * _BELIEF + STATES, WIDTH)
    _score(_initial_belief(model or BootstrapModel()), steps, int(rest_day), blocks, horizon, scratch, scores)
    return scores[: len(points)]


def _initial_belief(model: BootstrapModel) -> Floats:
    prior, mean, covariance = prior_of(model), np.zeros(STATES), np.zeros((STATES, STATES))
    mean[TREND], covariance[TREND, TREND], covariance[SLOPE, SLOPE] = (
        prior.level,
        prior.level_deviation**2,
        prior.slope_deviation**2,
    )
    covariance[WEEKDAY:, WEEKDAY:] = prior.weekday_deviation**2 * (np.eye(6) - 1 / 7)
    return np.concatenate([mean, covariance.ravel()]).astype(np.float32)


@kernel
def _score(
    initial: Floats, steps: Records, rest_day: int, blocks: Floats, horizon: int, scratch: Floats, scores: Floats
) -> None:
    belief = as_rows(scratch)
    ahead, link = belief + _BELIEF, belief + 2 * _BELIEF
    for block in range(len(blocks)):
        given, score = as_rows(blocks[block]), splat(0)
        variances, target = _Variances(given[0], given[1], given[2]), 0
        for index, step in enumerate(steps):
            if index == 0 or step.bucket - steps[index - 1].bucket > FORGETTING_GAP:
                for row in range(_BELIEF):
                    belief[row] = initial[row]
            else:
                _predict(belief, variances, step.bucket - steps[index - 1].bucket)
            _update(belief, link, _observe(belief, variances, step, rest_day, link))

            # Score the days for which this is the last one known `horizon` days before.
            known_until = steps[index + 1].bucket if index + 1 < len(steps) else step.bucket + FORGETTING_GAP
            while target < len(steps) and steps[target].bucket - horizon < known_until:
                gap = steps[target].bucket - step.bucket
                if horizon <= gap <= FORGETTING_GAP:
                    copy_rows(belief, ahead, _BELIEF)
                    _predict(ahead, variances, gap)
                    score += _observe(ahead, variances, steps[target], rest_day, link).log_likelihood
                target += 1
        as_rows(scores)[block] = score


@subroutine
def _predict(belief: Rows, variances: _Variances, days: int) -> None:
    covariance = belief + STATES
    for _ in range(days):
        transition(belief, 1, 0.0, 0.0)
        covariance[SLOPE * STATES + SLOPE] += variances.delta
        for state in range(STATES):
            transition(covariance + state * STATES, 1, 0.0, 0.0)
        for state in range(STATES):
            transition(covariance + state, STATES, 0.0, 0.0)
        covariance[WEEKDAY * STATES + WEEKDAY] += variances.epsilon


@subroutine
def _observe(belief: Rows, variances: _Variances, step: Any, rest_day: int, link: Rows) -> Update:
    days_ago = days_back(weekday_of(step.bucket, rest_day), step.slot)
    for state in range(STATES):
        link[state] = signal(belief + (STATES + state * STATES), 1, days_ago)
    variance = maximum(signal(link, 1, days_ago), 0) + maximum(variances.v, 1e-6)  # Keeps float32 stable at v = 0.
    return observe(centre_counts(step.impressions, step.clicks), signal(belief, 1, days_ago), variance)


@inline
def _update(belief: Rows, link: Rows, update: Update) -> None:
    for state in range(STATES):
        belief[state] += update.pull * link[state]
        for other in range(state + 1):
            entry = belief[STATES + state * STATES + other] + update.spread * link[state] * link[other]
            belief[STATES + state * STATES + other] = belief[STATES + other * STATES + state] = entry
