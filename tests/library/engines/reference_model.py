"""Series drawn from the reference model exactly as docs/reference-method.md writes it."""

import math
from datetime import date, timedelta

import numpy as np
import polars as pl
from scipy.special import expit

from ctronline import BootstrapModel, Sigmas

START = date(2026, 1, 5)  # A Monday.
HOLIDAYS = (9, 12, 21)  # A Wednesday, a Saturday and a Monday.
CHECKED_MODEL = BootstrapModel(100_000, Sigmas(0.15, math.exp(-5), math.exp(-5)), level_deviation=0.3)

STEP = np.eye(8, k=-1)
STEP[0, :2], STEP[2] = (2, -1), [0, 0, *[-1] * 6]


def loadings(day, holidays=()):
    """mu + w + h, as a row vector. A holiday has the latest Sunday's effect."""
    since_sunday = (day + 1) % 7 if day in holidays else 0
    return np.eye(8)[0] + (np.eye(8)[2 + since_sunday] if since_sunday < 6 else STEP[2])


def initial(model):
    covariance = np.zeros((8, 8))
    covariance[:2, :2] = model.level_deviation**2 + np.diag([0, model.slope_deviation**2])
    covariance[2:, 2:] = model.weekday_deviation**2 * (np.eye(6) - 1 / 7)
    return np.array([model.level] * 2 + [0] * 6), covariance


def noise_of(sigmas):
    return np.array([sigmas.delta, 0, sigmas.epsilon, 0, 0, 0, 0, 0])


def draw(model, ads, days, impressions, seed, holidays=()):
    random, frames = np.random.default_rng(seed), []
    state = random.multivariate_normal(*initial(model), ads, method="eigh")
    for day in range(days):
        if day:
            state = state @ STEP.T + noise_of(model.sigmas) * random.standard_normal((ads, 8))
        truth = state @ loadings(day, holidays)
        clicks = random.binomial(impressions, expit(truth + model.sigmas.v * random.standard_normal(ads)))
        columns = {"timestamp": START + timedelta(day), "impressions": impressions, "clicks": clicks, "truth": truth}
        frames.append(pl.DataFrame({"ad_id": [f"ad{number}" for number in range(ads)], **columns}))
    return pl.concat(frames).sort("ad_id", "timestamp")


def kalman(model, series, holidays=(), horizon=1):
    """For large counts, whose logit is Gaussian: filtered means and deviations, and the k-step log criterion."""
    mean, covariance = initial(model)
    beliefs, filtered, criterion, noise = [], [], 0.0, np.diag(noise_of(model.sigmas) ** 2)

    def ahead(mean, covariance, days):
        for _ in range(days):
            mean, covariance = STEP @ mean, STEP @ covariance @ STEP.T + noise
        return mean, covariance

    for day, (n, y) in enumerate(series.select("impressions", "clicks").iter_rows()):
        seen, observed = loadings(day, holidays), np.log((y + 0.5) / (n - y + 0.5))
        own = model.sigmas.v**2 + 1 / (y + 0.5) + 1 / (n - y + 0.5)
        if day >= horizon:
            early_mean, early_covariance = ahead(*beliefs[day - horizon], horizon)
            spread = seen @ early_covariance @ seen + own
            criterion -= (np.log(spread) + (observed - seen @ early_mean) ** 2 / spread) / 2
        mean, covariance = ahead(mean, covariance, min(day, 1))
        gain = covariance @ seen / (seen @ covariance @ seen + own)
        mean, covariance = mean + gain * (observed - seen @ mean), covariance - np.outer(gain, covariance @ seen)
        beliefs.append((mean, covariance))
        filtered.append((seen @ mean, np.sqrt(seen @ covariance @ seen)))
    return *np.array(filtered).T, criterion
