"""The mixture filter as docs/model.md states it, in plain float64 NumPy.

It shares no arithmetic with the kernel: dense matrices, one transition a bucket, four separate branches, modes by
bisection, and smoothing by appending past logits to the state.
"""

from types import SimpleNamespace

import numpy as np
from msgspec.structs import asdict
from scipy.special import expit, log_expit, logit, logsumexp, softmax
from scipy.stats import binom, norm

from ctronline.engines.mixture import design

LEVEL, SLOPE, WOBBLE, ELASTICITY = range(4)


def laplace(n, y, mean, variance):
    """Posterior mean and variance of a logit, and the log evidence."""
    low, high = np.full_like(mean, -80.0), np.full_like(mean, 80.0)
    for _ in range(55):
        mode = (low + high) / 2
        rising = y * expit(-mode) - (n - y) * expit(mode) > (mode - mean) / variance
        low, high = np.where(rising, mode, low), np.where(rising, high, mode)
    curvature = n * expit(mode) * expit(-mode)
    posterior = 1 / (curvature + 1 / variance)
    fit = y * log_expit(mode) + (n - y) * log_expit(-mode) - (mode - mean) ** 2 / (2 * variance)
    skew = curvature * (expit(mode) - 0.5) * posterior**2
    return mode + skew, posterior, fit + np.log(posterior / variance) / 2


def merge(weights, means, covariances):
    """Moments of a mixture along the first axis."""
    mean = (weights[..., None] * means).sum(axis=0)
    offsets = means - mean
    return mean, (weights[..., None, None] * (covariances + offsets[..., :, None] * offsets[..., None, :])).sum(axis=0)


def branch_update(n, y, mean, covariance, seen, offset, branches, fault_rate=1e-300):
    """`branches` are (probability, added covariance of the state, variance of the bucket's own noise).

    A fault is one more, in which the state stays and the logit is uniform over 10 units.
    """
    rate = (y + 0.5) / (n + 1)
    flat = y * np.log(rate) + (n - y) * np.log1p(-rate) + np.log(2 * np.pi / ((n + 1) * rate * (1 - rate))) / 2
    evidence, means, covariances, scores = (
        [np.full(len(mean), flat + np.log(fault_rate / 10))],
        [mean],
        [covariance],
        [],
    )
    for probability, added, noise in branches:
        link = (covariance + added) @ seen
        centre, spread = mean @ seen + offset, link @ seen + noise
        after, variance, log_evidence = laplace(n, y, centre, spread)
        evidence.append(log_evidence + np.log(probability * (1 - fault_rate)))
        means.append(mean + link * ((after - centre) / spread)[:, None])
        shrink = (spread - variance) / spread**2
        covariances.append(covariance + added - link[:, :, None] * link[:, None, :] * shrink[:, None, None])
        scores.append(((after - centre) ** 2 + variance) / spread - 1)
    return (
        *merge(softmax(evidence, axis=0), np.array(means), np.array(covariances)),
        logsumexp(evidence, axis=0),
        scores[0],
        softmax(evidence, axis=0)[0],
    )


class Volume:
    def __init__(self, per_day):
        self.memory, self.seen, self.usual, self.visits = 4 if per_day == 1 else per_day, 0, np.zeros(48), np.zeros(48)

    def surprise(self, n, slot):
        excess = np.log(n + 5) - self.usual[slot]
        if not self.seen:
            self.slow = self.fast = excess
        self.seen += 1
        surprise = excess - self.fast
        self.fast += 0.6 * surprise
        self.slow += (excess - self.slow) / min(self.seen, self.memory)
        self.usual[slot] += max(1 / (self.visits[slot] + 1.5), 0.1) * (excess - self.slow)
        self.visits[slot] += 1
        return np.clip(surprise, -3, 3)


class Filter:
    def __init__(self, model):
        given = [asdict(particle) for particle in model.particles]
        self.s = s = SimpleNamespace(**{name: np.array([each[name] for each in given]) for name in given[0]})
        self.per_day, self.regressors = model.interval.per_day, design.regressors(model.interval)
        self.volume, self.volume_slots = Volume(self.per_day), design.volume_slots(model.interval)
        self.core, one, residuals = self.regressors.shape[1], np.ones(16), 24 * (self.per_day > 1)
        self.regressors = np.hstack([self.regressors, np.tile(np.eye(24), (7, 1))]) if residuals else self.regressors
        self.size, self.fault = self.regressors.shape[1], 0
        slope = np.minimum(s.slope_noise / np.sqrt(1 - s.damping**2), 0.01 / self.per_day)
        hours = [s.hour_prior / k for k in (1, 1, 2, 2, 3, 3, 4, 4, 1, 1)] if self.per_day > 1 else []
        deviations = [model.level_deviation * one, slope, s.wobble, s.elasticity_prior, s.weekend_prior]
        self.prior_variance = (
            np.array(deviations + [s.weekday_prior] * 5 + hours + [s.hour_residual] * residuals).T ** 2
        )
        self.mean = np.array(
            [
                model.level * one,
                0 * one,
                0 * one,
                -s.elasticity_prior / 2,
                *np.outer(model.calendar, one),
                *np.zeros((residuals, 16)),
            ]
        ).T
        self.covariance = self.prior_variance[:, :, None] * np.eye(self.size)
        self.log_weight = self.log_prior = np.log(s.weight)
        self.log_scale, self.bucket, self.carried = np.zeros(16), None, 0.0

    @property
    def weight(self):
        return softmax(self.log_weight)

    def predicted(self, bucket, carried=0.0):
        if self.bucket is None:
            return self.mean, self.covariance.copy()
        s, gap, scale, width = self.s, bucket - self.bucket, np.exp(self.log_scale), self.mean.shape[1]
        step, carry = np.tile(np.eye(width), (16, 1, 1)), np.eye(width)
        step[:, LEVEL, SLOPE], step[:, SLOPE, SLOPE], step[:, WOBBLE, WOBBLE] = 1, s.damping, s.persistence
        carry[LEVEL, ELASTICITY] = carried
        transition, noise = carry, np.zeros((16, width, width))
        for _ in range(gap):
            transition, noise = step @ transition, step @ noise @ step.mT
            noise[:, LEVEL, LEVEL] += scale * s.level_noise**2
            noise[:, SLOPE, SLOPE] += s.slope_noise**2 * scale**s.slope_adaptation
            noise[:, WOBBLE, WOBBLE] += scale * s.wobble**2 * (1 - s.persistence**2)
        noise[:, LEVEL, LEVEL] += (carried * s.surprise_drift) ** 2 + (
            gap - 1
        ) * s.shock_rate * s.jump_share * s.shock_size**2
        covariance = transition @ self.covariance @ transition.mT
        noise[:, :2, :2] *= np.clip((4 - covariance[:, 0, 0]) / np.maximum(noise[:, 0, 0], 1e-6), 0, 1)[:, None, None]
        for effect in range(ELASTICITY, self.core):
            lost = np.maximum(self.prior_variance[:, effect] - covariance[:, effect, effect], 0)
            noise[:, effect, effect] = np.minimum(gap * s.effect_drift, 1) * lost
        covariance += noise
        shrink = np.sqrt(np.minimum(6 / covariance[:, LEVEL, LEVEL], 1))[:, None]
        covariance[:, LEVEL, : self.size] *= shrink
        covariance[:, : self.size, LEVEL] *= shrink
        return np.einsum("pij,pj->pi", transition, self.mean), covariance

    def seen(self, slot, surprise=0.0):
        seen = np.zeros(self.mean.shape[1])
        seen[: self.size], seen[ELASTICITY] = self.regressors[slot], surprise
        return seen

    def forecast(self, mean, covariance, slot, surprise=0.0):
        seen = self.seen(slot, surprise)
        noise = np.exp(self.log_scale) * self.s.noise**2 + (surprise * self.s.surprise_noise) ** 2
        return SimpleNamespace(
            weight=self.weight, mean=mean @ seen, variance=covariance @ seen @ seen + noise, noise=noise
        )

    def step(self, bucket, slot, n, y, remember=False):
        """Returns the forecast that was made for the bucket."""
        s, forgetting = self.s, 0.02 / self.per_day
        self.round_before(bucket)
        mean, covariance = self.predicted(bucket, self.carried)
        surprise = self.volume.surprise(n, self.volume_slots[slot])
        covariance[:, WOBBLE, WOBBLE] += (surprise * s.surprise_wobble) ** 2
        expected = self.forecast(mean, covariance, slot, surprise)
        expected.state, expected.covariance, expected.surprise, expected.carried = (
            mean,
            covariance,
            surprise,
            self.carried,
        )
        expected.scale = np.exp(self.log_scale)
        update = self.explained(n, min(y, n), mean, covariance, slot, expected)
        distance, before = logit((min(y, n) + 0.5) / (n + 1)) - self.weight @ expected.mean, self.fault
        self.fault = np.sign(distance) * (self.weight @ update[-1] >= 0.5)
        if self.fault and self.fault == before:
            covariance, self.fault = covariance.copy(), 0
            covariance[:, LEVEL, LEVEL] += min(distance**2, 25)
            update = self.explained(n, min(y, n), mean, covariance, slot, expected)
        self.mean, self.covariance, evidence, score, faulty = update
        self.log_scale = np.clip(
            (1 - forgetting) * (self.log_scale + s.adaptation * (1 - faulty) * np.minimum(score, 4)), -3, 3
        )
        log_weight = (1 - forgetting) * self.log_weight + forgetting * self.log_prior + evidence
        self.log_weight = np.maximum(log_weight - log_weight.max(), -12)
        self.bucket, self.carried = bucket, 0.6 * surprise
        if remember:
            self.remember(slot)
        if self.size > self.core:
            self.separate_hour(self.core + slot % 24, remember)
        return expected

    def round_before(self, bucket):
        """The correlations' Cholesky factor goes to 8 bits every 8 days or 24 hours."""
        period, core = 8 if self.per_day == 1 else 24, slice(self.core)
        if self.bucket is not None and bucket // period > self.bucket // period:
            deviations = np.sqrt(np.maximum(self.covariance[:, core, core].diagonal(axis1=1, axis2=2), 1e-25))
            correlations = self.covariance[:, core, core] / deviations[:, :, None] / deviations[:, None, :]
            correlations[:, range(self.core), range(self.core)] = 1
            factor = np.rint(127 * np.linalg.cholesky(correlations))
            factor *= deviations[:, :, None] / np.linalg.norm(factor, axis=2, keepdims=True)
            self.covariance[:, core, core] = factor @ factor.mT

    def separate_hour(self, hour, remembered):
        """Its residual regains variance and loses its covariances, and the residuals' average goes to the level."""
        variance = self.covariance[:, hour, hour].copy()
        regained = np.minimum(24 * self.s.effect_drift, 1) * np.maximum(self.prior_variance[:, hour] - variance, 0)
        self.covariance[:, hour, :] = self.covariance[:, :, hour] = 0
        self.covariance[:, hour, hour] = variance + regained
        if remembered:
            self.covariance[:, -1, -1] += regained
        average = self.mean[:, self.core : self.size].mean(axis=1)
        self.mean[:, self.core : self.size] -= average[:, None]
        self.mean[:, LEVEL] += average

    def explained(self, n, y, mean, covariance, slot, expected):
        s, jump = self.s, np.zeros_like(covariance)
        jump[:, LEVEL, LEVEL] = s.shock_size**2
        lasting = np.maximum(s.jump_share * np.clip(4 - covariance[:, LEVEL, LEVEL], 0, 1), 1e-30)
        branches = [
            (1 - s.shock_rate, 0, expected.noise),
            (s.shock_rate * (1 - lasting), 0, expected.noise + s.shock_size**2),
            (s.shock_rate * lasting, jump, expected.noise),
        ]
        return branch_update(n, y, mean, covariance, self.seen(slot, expected.surprise), 0, branches, 0.001)

    def remember(self, slot):
        """Append this bucket's underlying logit to the state."""
        extend = np.vstack([np.eye(self.mean.shape[1]), self.seen(slot)])
        self.mean, self.covariance = self.mean @ extend.T, extend @ self.covariance @ extend.T

    def forget_oldest(self):
        """Drop the oldest appended logit, and return its mean and variance."""
        moments = self.moments(self.size)
        self.mean = np.delete(self.mean, self.size, 1)
        self.covariance = np.delete(np.delete(self.covariance, self.size, 1), self.size, 2)
        return moments

    def moments(self, index):
        mean, covariance = merge(self.weight, self.mean, self.covariance)
        offsets, reaches = self.mean[:, index] - mean[index], 1.959964 * np.sqrt(self.covariance[:, index, index])
        nearer_outermost = min((reaches + offsets).max(), (reaches - offsets).max())
        return mean[index], min(covariance[index, index], (nearer_outermost / 1.959964) ** 2)


def summarise(forecast, settings, impressions=0):
    """Mean and 95% limits of the whole mixture, by quadrature: of the observed CTR, or of the click probability."""
    scores = norm.ppf((np.arange(400) + 0.5) / 400)
    variances = np.array([forecast.variance, forecast.variance + settings.shock_size**2])
    logits = (forecast.mean + np.sqrt(variances) * scores[:, None, None]).ravel()
    shares = forecast.weight * np.array([1 - settings.shock_rate, settings.shock_rate])
    weights = np.broadcast_to(shares / len(scores), (len(scores), 2, 16)).ravel()

    def share_below(rate):
        if impressions:
            return weights @ binom.cdf(round(rate * impressions), impressions, expit(logits))
        return (shares * norm.cdf(logit(rate), forecast.mean, np.sqrt(variances))).sum()

    nodes, masses = np.polynomial.hermite_e.hermegauss(60)
    means = np.tensordot(masses / masses.sum(), expit(forecast.mean + np.sqrt(variances) * nodes[:, None, None]), 1)
    return SimpleNamespace(mean=(shares * means).sum(), share_below=share_below)


class Watch:
    """The drop probability. With `most`, a new onset takes the place of the least likely one."""

    FALLS, DEVIATIONS, RATES = np.array([[0, -0.45, -1, -3], [0, 0.12, 0.35, 2], [1, 0.004, 0.002, 0.0005]])

    def __init__(self, per_day, most=4):
        self.onsets, self.per_day, self.most = [], per_day, most

    def step(self, gap, n, y, expected, s):
        weight, state, covariance = expected.weight, expected.state, expected.covariance
        lasting = state[:, LEVEL] + state[:, WOBBLE]
        spread = covariance[:, LEVEL, LEVEL] + 2 * covariance[:, LEVEL, WOBBLE] + covariance[:, WOBBLE, WOBBLE]
        noise, elasticity = expected.scale * s.noise**2, weight @ state[:, ELASTICITY]
        offset = weight @ (expected.mean - lasting) - max(elasticity * min(expected.surprise, 0), 0)
        doubt = weight @ np.maximum(expected.variance - spread - noise, 0)

        days = min(gap / self.per_day, 1)
        for onset in self.onsets:
            onset.age += days
        self.onsets = [onset for onset in self.onsets if onset.age < 2.99]
        if len(self.onsets) == self.most:
            self.onsets.pop(int(np.argmin([onset.log_odds[1:].max() for onset in self.onsets])))
        for onset in self.onsets:
            onset.mean, onset.variance = onset.mean + elasticity * expected.carried, onset.variance + gap * onset.drift
        self.onsets.append(
            SimpleNamespace(
                age=0,
                mean=weight @ lasting + self.FALLS,
                variance=weight @ (spread + (lasting - weight @ lasting) ** 2) + self.DEVIATIONS**2,
                log_odds=np.log(self.RATES * [1, *[days] * 3]),
                noise=weight @ noise,
                drift=weight @ (expected.scale * (s.level_noise**2 + s.wobble**2 * (1 - s.persistence**2)))
                + 0.0005 / self.per_day,
            )
        )
        for onset in self.onsets:
            branches = [(0.98, 0, onset.noise + doubt), (0.02, 0, 4 * (onset.noise + doubt) + 0.3)]
            mean, variance, evidence, *_ = branch_update(
                n, y, onset.mean[:, None], onset.variance[:, None, None], np.ones(1), offset, branches
            )
            onset.mean, onset.variance, log_odds = mean[:, 0], variance[:, 0, 0], onset.log_odds + evidence
            onset.log_odds = np.clip(log_odds - log_odds[0], -40, 9)
        odds = sum(np.exp(onset.log_odds[1:]).sum() for onset in self.onsets)
        return odds / (1 + odds)
