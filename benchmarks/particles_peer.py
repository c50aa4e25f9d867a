"""Write what the `particles` package makes of one series, for the tests to compare the bootstrap engine with."""

import json
from pathlib import Path

import msgspec

from benchmarks.harness import run_peer
from tests.library.engines.reference_model import CHECKED_MODEL, HOLIDAYS, draw

if __name__ == "__main__":
    series = draw(CHECKED_MODEL, 1, 30, 3000, 0, HOLIDAYS).select("impressions", "clicks").to_dict(as_series=False)
    model = msgspec.to_builtins(CHECKED_MODEL) | {"particles": 1_000_000}
    (result,) = run_peer("particles_filter", series=[series], model=model, holidays=HOLIDAYS)
    kept = {"log_likelihood": round(result["log_likelihood"], 3), "means": [round(mean, 4) for mean in result["means"]]}
    (Path(__file__).parents[1] / "tests" / "library" / "particles_package.json").write_text(
        json.dumps(series | kept) + "\n"
    )
