"""Quix Streams with RocksDB state: PyBATS for each ad, or a bare counter. Reports CPU seconds a message."""

import json
import sys
import time
from typing import Any

import numpy as np
from pybats_loop import new_model
from quixstreams import Application


def main(
    kafka: str, topic: str, work: str, interval: str, warm_up: int, messages: int, folder: str
) -> dict[str, float]:
    application = Application(
        kafka, consumer_group=f"{topic}-quix", auto_offset_reset="earliest", state_dir=folder, loglevel=None
    )
    model, seen, clocks = new_model(interval), 0, []
    prior = {"a": model.a.tolist(), "R": model.R.tolist()}

    def tick() -> None:
        nonlocal seen
        seen += 1
        if seen in (warm_up, messages):
            clocks.append(time.process_time())
        if seen == messages:
            application.stop()

    def update(event: dict[str, Any], state: Any) -> dict[str, Any]:
        """One model object serves all ads: only its mean and covariance are stored."""
        stored = state.get("model", prior)
        model.a, model.R = np.array(stored["a"]), np.array(stored["R"])
        model.update(n=event["impressions"], y=event["clicks"])
        state.set("model", {"a": model.a.tolist(), "R": model.R.tolist()})
        tick()
        return event | {"ctr": float(np.ravel(model.param1 / (model.param1 + model.param2))[0])}

    def count(event: dict[str, Any], state: Any) -> None:
        state.set(event["type"], state.get(event["type"], 0) + 1)
        tick()

    events = application.dataframe(application.topic(topic))
    if work == "pybats":
        events.apply(update, stateful=True).to_topic(application.topic(f"{topic}-quix-out"))
    else:
        events.update(count, stateful=True)
    application.run()
    return {"cpu": (time.process_time() - clocks[0]) / (messages - warm_up)}  # With its last checkpoint.


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
