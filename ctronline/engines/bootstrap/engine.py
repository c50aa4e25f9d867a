"""The bootstrap engine, as Python sees it."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from ctronline.engines.base import Clouds, Components, Walked, allocate, new_clouds
from ctronline.engines.bootstrap.dynamics import STATES
from ctronline.engines.bootstrap.filter import Prior
from ctronline.engines.bootstrap.model import BootstrapModel
from ctronline.engines.bootstrap.summaries import Genealogy
from ctronline.engines.bootstrap.walk import SIGMAS, Scratch, take_walks
from ctronline.numerics.lanes import WIDTH, Bytes, Floats, aligned_zeros
from ctronline.window.counts import seeds_of
from ctronline.window.plan import Plan


class BootstrapEngine:
    name = "bootstrap"
    state_size = STATES

    def __init__(self, model: BootstrapModel) -> None:
        self._particles = -(-model.particles // WIDTH) * WIDTH
        self.interval, self.cloud_size = model.interval, WIDTH + STATES * self._particles
        self.cloud_bytes = 4 * self.cloud_size
        self.fingerprint = self._particles.to_bytes(8)  # Particles mean the same under any sigmas.
        self._prior, self._sigmas = prior_of(model), model.sigmas
        self._own_sigmas = dict(zip(seeds_of(model.ads).tolist(), model.ads.values(), strict=True))

    def walker(self, clouds: Clouds, lag: int, out: Walked) -> Callable[[Plan], int]:
        return lambda plan: self._walk(clouds, plan, lag, out, np.empty(0))

    def log_likelihoods(self, plan: Plan) -> NDArray[np.float64]:
        """(steps,): for new ads, less the binomial's at the rate (y + 1/2) / (n + 1). The plan must smooth nothing."""
        fits = np.zeros(len(plan.steps))
        self._walk(new_clouds(self, plan), plan, 0, allocate(self, plan), fits)
        return fits

    def components(self, states: Floats, slots: NDArray[np.int64]) -> Components:
        nothing, effects = np.zeros(len(slots)), states[np.arange(len(slots)), 1 + slots].astype(np.float64)
        return Components(states[:, 0].astype(np.float64), effects, nothing, nothing)

    def from_format_1(self, cloud: Floats) -> Bytes:
        return cloud.view(np.uint8)

    def carry_over(self, stored: Bytes) -> Bytes:
        """Thin or repeat the particles evenly."""
        cloud = stored.view(np.float32)
        particles = cloud[WIDTH:].reshape(-1, STATES, WIDTH).transpose(0, 2, 1).reshape(-1, STATES)
        chosen = particles[np.arange(self._particles) * len(particles) // self._particles]
        return np.concatenate([cloud[:WIDTH], chosen.reshape(-1, WIDTH, STATES).transpose(0, 2, 1).ravel()]).view(
            np.uint8
        )

    def _walk(self, clouds: Clouds, plan: Plan, lag: int, out: Walked, fits: NDArray[np.float64]) -> int:
        sigmas = [astuple(self._own_sigmas.get(seed, self._sigmas)) for seed in plan.walks["seed"].tolist()]
        ring = (lag + 1, self._particles)
        past = Genealogy(aligned_zeros(*ring), np.zeros(ring, np.int32), np.zeros((2, self._particles), np.int32))
        cloud, spare, vectors = (
            aligned_zeros(self.cloud_size),
            aligned_zeros(self.cloud_size),
            aligned_zeros(2, self._particles),
        )
        return take_walks(
            self._prior, np.array(sigmas, SIGMAS), clouds, plan, lag, Scratch(cloud, spare, vectors, past), out, fits
        )


def prior_of(model: BootstrapModel) -> Prior:
    return Prior(*map(float, (model.level, model.level_deviation, model.slope_deviation, model.weekday_deviation)))
