"""The mixture engine, as Python sees it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ctronline.calendar import Interval
from ctronline.engines.base import Clouds, Components, Walked, allocate, new_clouds
from ctronline.engines.mixture import design, storing
from ctronline.engines.mixture.cloud import (
    HOUR_AVERAGE,
    HOUR_MEANS,
    HOUR_ROWS,
    HOUR_VARIANCES,
    LOG_SCALE,
    LOG_WEIGHT,
    MEAN,
)
from ctronline.engines.mixture.model import MixtureModel
from ctronline.engines.mixture.tables import lay_out
from ctronline.engines.mixture.walk import make_scratch, take_walks, walking_room
from ctronline.numerics.compiling import bound
from ctronline.numerics.lanes import WIDTH, Bytes, Floats, aligned_zeros
from ctronline.window.plan import Plan


class MixtureEngine:
    name = "mixture"

    def __init__(self, model: MixtureModel) -> None:
        self.interval, self.fingerprint, self._tables = model.interval, model.fingerprint(), lay_out(model)
        self._states, self._hours = self._tables.regressors.shape[1], 24 * (model.interval is Interval.HOUR)
        self.cloud_size, self.state_size = self._tables.prior.size, self._states + self._hours
        self.cloud_bytes = storing.packed_bytes(self._states)

    def walker(self, clouds: Clouds, lag: int, out: Walked) -> Callable[[Plan], int]:
        scratch, no_fits = make_scratch(self._tables, out), np.empty((0, WIDTH), np.float32)
        walk = bound(take_walks, self._tables, clouds, lag, scratch, out, no_fits)
        return lambda plan: walk(walking_room(self._tables, lag), plan)

    def log_likelihoods(self, plan: Plan) -> Floats:
        """(steps, 16): each particle's for new ads, less a constant. The plan must report and settle nothing."""
        clouds, out, fits = new_clouds(self, plan), allocate(self, plan), aligned_zeros(len(plan.steps), WIDTH)
        take_walks(
            self._tables, clouds, 0, make_scratch(self._tables, out), out, fits, walking_room(self._tables, 0), plan
        )
        return fits

    def components(self, states: Floats, slots: NDArray[np.int64]) -> Components:
        terms = states[:, : self._states] * design.regressors(self.interval)[slots]
        weekday, hour = terms[:, design.WEEKDAY_EFFECTS].sum(axis=1), terms[:, design.HOUR_EFFECTS].sum(axis=1)
        if self._hours:
            hour += states[np.arange(len(states)), self._states + slots % 24]
        return Components(terms[:, design.LEVEL], weekday, hour, terms[:, design.WOBBLE])

    def pack(self, cloud: NDArray[np.floating]) -> Bytes:
        stored = np.zeros(self.cloud_bytes, np.uint8)
        if len(cloud) != self.cloud_size:
            return stored[:0]  # Which the codec refuses.
        storing.pack(cloud.astype(np.float32), self._states, stored, aligned_zeros(self._states * WIDTH))
        return stored

    def unpack(self, stored: Bytes) -> Floats:
        cloud = aligned_zeros(self.cloud_size)
        storing.unpack(np.resize(stored, self.cloud_bytes), self._states, cloud)
        return cloud

    def carry_over(self, stored: Bytes) -> Bytes:
        """Merge the old particles into one Gaussian, and start each new particle from it."""
        rows = self.unpack(stored).reshape(-1, WIDTH).astype(np.float64)
        states = self._states
        first, second = np.tril_indices(states)
        means, covariances = rows[MEAN : MEAN + states], rows[MEAN + states :][: len(first)]
        weight = np.exp(rows[LOG_WEIGHT]) / np.exp(rows[LOG_WEIGHT]).sum()
        mean = (means @ weight)[:, None]
        offsets = means - mean
        covariances[:] = ((covariances + offsets[first] * offsets[second]) @ weight)[:, None]
        means[:] = mean
        rows[LOG_WEIGHT], rows[LOG_SCALE] = self._tables.prior[LOG_WEIGHT], 0
        if self._hours:
            hours, prior = rows[-HOUR_ROWS:], self._tables.prior[-HOUR_ROWS:][HOUR_VARIANCES]
            known = (hours[HOUR_MEANS:HOUR_VARIANCES] - hours[HOUR_AVERAGE]) @ weight
            hours[HOUR_MEANS:HOUR_VARIANCES], hours[HOUR_VARIANCES:HOUR_AVERAGE] = np.outer(known, prior > 0), prior
            hours[HOUR_AVERAGE] = 0
        return self.pack(rows.ravel())

    def from_format_1(self, cloud: Floats) -> Bytes:
        """It lacks the hours' residuals, which its particles did not have."""
        return self.pack(np.pad(cloud, (0, WIDTH * HOUR_ROWS * bool(self._hours))))
