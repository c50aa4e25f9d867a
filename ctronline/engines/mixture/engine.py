"""The mixture engine, as Python sees it."""

import numpy as np
from numpy.typing import NDArray

from ctronline.engines.base import Components, Walked, allocate
from ctronline.engines.mixture import design
from ctronline.engines.mixture.cloud import LOG_SCALE, LOG_WEIGHT, MEAN
from ctronline.engines.mixture.model import MixtureModel
from ctronline.engines.mixture.tables import lay_out
from ctronline.engines.mixture.walk import scratch_rows, take_walks
from ctronline.numerics.lanes import WIDTH, Floats, aligned_zeros
from ctronline.window.plan import Plan


class MixtureEngine:
    name = "mixture"

    def __init__(self, model: MixtureModel) -> None:
        self.interval, self.fingerprint, self._tables = model.interval, model.fingerprint(), lay_out(model)
        self.cloud_size, self.state_size = self._tables.prior.size, self._tables.regressors.shape[1]

    def walk(self, clouds: Floats, plan: Plan, lag: int, out: Walked) -> int:
        scratch = aligned_zeros(scratch_rows(self._tables, lag), WIDTH)
        take_walks(self._tables, clouds, plan, lag, scratch, out, np.empty((0, WIDTH), np.float32))
        return 0  # A Gaussian particle cannot collapse.

    def log_likelihoods(self, plan: Plan) -> Floats:
        """(steps, 16): each particle's for new ads, less a constant. The plan must report and settle nothing."""
        clouds = np.zeros((int(plan.walks["ad"].max()) + 1, self.cloud_size), np.float32)
        scratch, fits = aligned_zeros(scratch_rows(self._tables, 0), WIDTH), aligned_zeros(len(plan.steps), WIDTH)
        take_walks(self._tables, clouds, plan, 0, scratch, allocate(self, plan), fits)
        return fits

    def components(self, states: Floats, slots: NDArray[np.int64]) -> Components:
        terms = states * design.regressors(self.interval)[slots]
        weekday, hour = terms[:, design.WEEKDAY_EFFECTS].sum(axis=1), terms[:, design.HOUR_EFFECTS].sum(axis=1)
        return Components(terms[:, design.LEVEL], weekday, hour, terms[:, design.WOBBLE])

    def carry_over(self, cloud: Floats) -> Floats:
        """Merge the old particles into one Gaussian, and start each new particle from it."""
        rows = cloud.reshape(-1, WIDTH).astype(np.float64)
        states = self.state_size
        first, second = np.tril_indices(states)
        means, covariances = rows[MEAN : MEAN + states], rows[MEAN + states :][: len(first)]
        weight = np.exp(rows[LOG_WEIGHT]) / np.exp(rows[LOG_WEIGHT]).sum()
        mean = (means @ weight)[:, None]
        offsets = means - mean
        covariances[:] = ((covariances + offsets[first] * offsets[second]) @ weight)[:, None]
        means[:] = mean
        rows[LOG_WEIGHT], rows[LOG_SCALE] = self._tables.prior[LOG_WEIGHT], 0
        return rows.astype(np.float32).ravel()
