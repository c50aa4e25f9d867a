"""PyBATS' binomial model over a CSV sample: its update alone, and the loop that a user would write."""

import json
import sys
import time
from typing import Any

import numpy as np
import pandas as pd
from pybats.dglm import bin_dglm


def new_model(interval: str, trend: float = 0.97, season: float = 0.995, rho: float = 0.8) -> Any:
    """A trend and the weekday harmonics; for hours, also three of the day. The numbers are discounts."""
    periods, harmonics = ([7], [[1, 2, 3]]) if interval == "day" else ([168, 24], [[1, 2, 3], [1, 2, 3]])
    states = 2 + 6 * len(periods)
    mean, variances = np.r_[-4.0, np.zeros(states - 1)], np.r_[2.25, 1e-5, np.full(states - 2, 0.005)]
    seasons = {"seasPeriods": periods, "seasHarmComponents": harmonics}
    return bin_dglm(a0=mean, R0=np.diag(variances), ntrend=2, deltrend=trend, delseas=season, rho=rho, **seasons)


def main(path: str, interval: str, out: str) -> dict[str, float]:
    started, updating, rates = time.perf_counter(), 0.0, []
    events = pd.read_csv(path)
    for _, ad in events.groupby("ad_id", sort=False):
        model = new_model(interval)
        for impressions, clicks in zip(ad["impressions"].tolist(), ad["clicks"].tolist(), strict=True):
            before = time.perf_counter()
            model.update(n=impressions, y=clicks)
            updating += time.perf_counter() - before
            rates.append(model.param1 / (model.param1 + model.param2))
    events.assign(ctr=np.ravel(rates)).to_csv(out)
    return {"update": updating / len(events), "loop": (time.perf_counter() - started) / len(events)}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
