"""Why a stored state cannot be used. Kernels check no index, so nothing doubtful may pass."""

from collections.abc import Sequence

import numpy as np
from crc32c import crc32c

from ctronline.engines.base import Engine
from ctronline.events.records import Records
from ctronline.state.stored import CHECKSUM, FORMAT_VERSION, MAGIC, window_bytes
from ctronline.window.counts import MAX_LAG, MOST_UNABSORBED

TOO_NEW = "is from a newer ctronline. Upgrade this one."
WRONG_CHECKSUM = "is damaged: its checksum does not match."
WRONG_SIZES = "is damaged: its sizes do not add up."
SENSELESS = "is damaged: it holds what no ad could."


def window_faults(engine: Engine, calendars: Records, headers: Records, windows: Sequence[bytes]) -> dict[int, str]:
    """By place in `windows`. The first reason that applies is given."""
    sums = np.array([crc32c(window[CHECKSUM.size :]) for window in windows], np.uint32)
    tests = {
        "is not a ctronline state.": headers["magic"] != MAGIC,
        TOO_NEW: headers["version"] > FORMAT_VERSION,
        WRONG_CHECKSUM: headers["checksum"] != sums,
        f"was not made with the engine '{engine.name}'.": headers["engine"] != engine.name.encode(),
        f"was not made with the interval '{engine.interval}'.": headers["interval"] != engine.interval.encode(),
        "was made with a calendar that is now missing or has another time zone.": (
            headers["calendar"][:, None] != calendars
        ).all(axis=1),
        WRONG_SIZES: (window_bytes(headers) != np.fromiter(map(len, windows), np.int64, len(windows)))
        | (headers["size"] < 1)
        | (headers["size"] > MAX_LAG + 1 + MOST_UNABSORBED)
        | (headers["version"] != FORMAT_VERSION)
        | (np.minimum(headers["seen_size"], headers["id_pages"]) < 0),
        SENSELESS: (headers["absorbed_events"] >> 60 != 0) | (headers["first_unsmoothed"] > headers["first_open"]),
    }
    return {place: reason for reason, failed in reversed(tests.items()) for place in failed.nonzero()[0].tolist()}
