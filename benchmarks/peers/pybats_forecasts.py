"""PyBATS' forecast of each bucket of a CSV from those before it, as a beta distribution, for each of 18 settings."""

import itertools
import json
import sys

import numpy as np
import pandas as pd
from pybats_loop import new_model

_SETTINGS = tuple(itertools.product((0.9, 0.97, 0.99), (0.98, 0.995), (0.2, 0.5, 1.0)))


def main(path: str, interval: str, out: str) -> int:
    events = pd.read_csv(path)
    shapes = np.empty((len(_SETTINGS), 2, len(events)))
    for number, discounts in enumerate(_SETTINGS):
        for _, ad in events.groupby("ad_id", sort=False):
            model = new_model(interval, *discounts)
            for row, impressions, clicks, gap in ad[["impressions", "clicks", "gap"]].itertuples():
                for _ in range(gap):
                    model.update(n=None, y=None)
                model.update(n=impressions, y=clicks)
                # The update has added the counts to the forecast's shapes.
                shapes[number, :, row] = np.ravel([model.param1 - clicks, model.param2 - (impressions - clicks)])
    np.save(out, shapes)
    return len(_SETTINGS)


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
