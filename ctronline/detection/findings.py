"""What detectors find, and what counts as worth finding."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np


class Signal(IntEnum):
    """What an incident is about. An ad can have one of each open."""

    DROP = 0
    SPIKE = 1
    VOLUME = 2  # Only of groups.


class Status(IntEnum):
    OPEN = 1
    RECOVERED = 2
    NEW_NORMAL = 3
    SILENT = 4
    WITHDRAWN = 5


class Rules(NamedTuple):
    min_drop: float = 0.25  # As a share of the CTR before.
    min_lost_clicks: float = 20.0


FINDING = np.dtype(
    [
        *[(name, "i4") for name in ("ad", "onset", "opened", "bucket")],
        *[(name, "f4") for name in ("ctr_before", "ctr_now", "drop", "drop_low", "drop_high", "clicks_lost")],
        ("status", "u1"),
        ("gradual", "?"),
        ("signal", "u1"),
        ("settled", "?"),
    ],
    align=True,
)
