"""States in this process."""

import numpy as np

from ctronline.state import StateCodec, States, StoredState
from ctrstream.pipeline import Batch


class MemoryStore:
    """Ads that have finished are forgotten, so a backfill's memory does not grow with the fleet."""

    def __init__(self, codec: StateCodec) -> None:
        self._codec = codec
        self._states: dict[str, StoredState] = {}

    def load(self, batch: Batch) -> States:
        ad_ids = batch.ad_ids.to_list()
        return self._codec.decode(ad_ids, [self._states.get(ad_id) for ad_id in ad_ids])

    def save(self, batch: Batch, states: States) -> None:
        if batch.finish:
            for ad_id in batch.ad_ids:
                self._states.pop(ad_id, None)
        else:
            changed = np.flatnonzero(states.windows["changed"]).tolist()
            self._states.update(zip(batch.ad_ids.gather(changed), self._codec.encode(states, changed), strict=True))
