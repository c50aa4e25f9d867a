"""The reference model in the `particles` package."""

import json
import sys
import time
from typing import Any

import numpy as np
import particles
from particles.collectors import Moments
from scipy.special import gammaln


class ReferenceModel(particles.FeynmanKac):  # type: ignore[misc]
    """A particle is (mu[t], mu[t-1], w[t], ..., w[t-5], v[t]). The series begins on a Monday."""

    def __init__(self, series: dict[str, list[int]], model: dict[str, Any], holidays: list[int]) -> None:
        super().__init__(len(series["clicks"]))
        self.series, self.model, self.holidays, self.random = series, model, holidays, np.random.default_rng(0)

    def M0(self, size: int) -> Any:  # noqa: N802
        model, normal = self.model, self.random.normal
        level, week = (
            normal(model["level"], model["level_deviation"], size),
            normal(0, model["weekday_deviation"], (7, size)),
        )
        earlier, noise = level - normal(0, model["slope_deviation"], size), normal(0, model["sigmas"]["v"], size)
        return np.column_stack([level, earlier, *(week - week.mean(axis=0))[:6], noise])

    def M(self, day: int, old: Any) -> Any:  # noqa: N802
        sigmas, draws, new = self.model["sigmas"], self.random.standard_normal((3, len(old))), np.empty_like(old)
        new[:, 0], new[:, 1] = 2 * old[:, 0] - old[:, 1] + sigmas["delta"] * draws[0], old[:, 0]
        new[:, 2], new[:, 3:8] = sigmas["epsilon"] * draws[1] - old[:, 2:8].sum(axis=1), old[:, 2:7]
        new[:, 8] = sigmas["v"] * draws[2]
        return new

    def signal(self, day: int, state: Any) -> Any:
        since_sunday = (day + 1) % 7 if day in self.holidays else 0
        return state[:, 0] + (state[:, 2 + since_sunday] if since_sunday < 6 else -state[:, 2:8].sum(axis=1))

    def logG(self, day: int, old: Any, state: Any) -> Any:  # noqa: N802
        n, y, logit = self.series["impressions"][day], self.series["clicks"][day], self.signal(day, state) + state[:, 8]
        return gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1) + y * logit - n * np.log1p(np.exp(logit))


def run(series: dict[str, list[int]], model: dict[str, Any], holidays: list[int]) -> dict[str, Any]:
    reference, days = ReferenceModel(series, model, holidays), iter(range(len(series["clicks"])))
    mean = Moments(mom_func=lambda weights, state: float(weights @ reference.signal(next(days), state)))
    smc = particles.SMC(fk=reference, N=model["particles"], resampling="systematic", ESSrmin=1.0, collect=[mean])
    started = time.perf_counter()
    smc.run()
    return {"seconds": time.perf_counter() - started, "means": smc.summaries.moments, "log_likelihood": smc.logLt}


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    run(given["series"][0], given["model"] | {"particles": 10}, [])  # Compiles its resampler.
    print(json.dumps([run(series, given["model"], given["holidays"]) for series in given["series"]]))
