"""The mixture engine, as Python sees it."""

import numpy as np

from ctronline.calendar import Interval
from ctronline.engines.base import RATES, Floats, aligned_zeros
from ctronline.engines.mixture.cloud import LOG_SCALE, LOG_WEIGHT, MEAN
from ctronline.engines.mixture.lanes import WIDTH
from ctronline.engines.mixture.model import MixtureModel
from ctronline.engines.mixture.tables import lay_out
from ctronline.engines.mixture.walk import Outputs, scratch_rows, take_walks
from ctronline.window import Plan


class MixtureEngine:
    name = "mixture"

    def __init__(self, model: MixtureModel) -> None:
        self.model = model
        self.interval: Interval = model.interval
        self.fingerprint = model.fingerprint()
        self._tables = lay_out(model)
        self.cloud_size = self._tables.prior.size

    def walk(self, clouds: Floats, plan: Plan, lag: int) -> Floats:
        return self.trace(clouds, plan, lag).rates

    def trace(self, clouds: Floats, plan: Plan, lag: int, *, states: bool = False, fit: bool = False) -> Outputs:
        """As `walk`, and on request also the states' means, and each particle's log likelihoods."""
        reported = plan.reported()
        outputs = Outputs(
            np.empty((reported, len(RATES)), np.float32),
            np.empty((reported * states, self._tables.regressors.shape[1]), np.float32),
            np.zeros((len(plan.steps) * fit, WIDTH), np.float32),
        )
        scratch = aligned_zeros(scratch_rows(self._tables, lag), WIDTH)
        take_walks(self._tables, clouds, plan.walks, plan.steps, lag, scratch, outputs)
        return outputs

    def carry_over(self, cloud: Floats) -> Floats:
        """Merge the old particles into one Gaussian, and start each new particle from it."""
        rows = cloud.reshape(-1, WIDTH).astype(np.float64)
        states = self._tables.regressors.shape[1]
        first, second = np.tril_indices(states)
        means, covariances = rows[MEAN : MEAN + states], rows[MEAN + states :][: len(first)]
        weight = np.exp(rows[LOG_WEIGHT]) / np.exp(rows[LOG_WEIGHT]).sum()
        mean = (means @ weight)[:, None]
        offsets = means - mean
        covariances[:] = ((covariances + offsets[first] * offsets[second]) @ weight)[:, None]
        means[:] = mean
        rows[LOG_WEIGHT], rows[LOG_SCALE] = self._tables.prior[LOG_WEIGHT], 0
        return rows.astype(np.float32).ravel()
