"""Bringing an ad's bytes from each earlier format to the next. The codec then reads only the current one."""

from collections.abc import Callable

import numpy as np
from crc32c import crc32c

from ctronline.detection.episodes import OPEN
from ctronline.detection.monitor import MONITOR
from ctronline.detection.tally import TALLY
from ctronline.engines.base import Engine
from ctronline.events.timestamps import LATEST
from ctronline.state.packing import pack_counts
from ctronline.state.stored import (
    COUNTS_1,
    HEADER,
    HEADER_1,
    StoredState,
    is_intact,
    read_headers,
    sealed,
    window_bytes,
)
from ctronline.window.counts import COUNTS, NO_BUCKET
from ctronline.window.deduplication import SEEN

_CASE_1 = np.dtype(
    [
        ("tally", TALLY),
        *((name, "<f4") for name in ("long_run", "long_run_weight", "recent", "recovery")),
        ("before_recovery", TALLY),
        ("plateau", "<f4"),
        *((name, "<i4") for name in ("plateau_since", "quiet_since", "opened")),
        *((name, "<f4") for name in ("clicks", "offset", "last_share")),
        ("is_open", "?"),
        ("gradual", "?"),
    ],
    align=True,
)
_WATCH_1 = np.dtype([("stories", "<f4", (5, 16)), ("onsets", TALLY, (4,))])
_MONITOR_1 = np.dtype([("watch", _WATCH_1), ("case", _CASE_1), ("bucket", "<i4"), ("observed", "<i4")])
_VERSION = slice(HEADER.fields["version"][1], HEADER.fields["engine"][1])  # type: ignore[index]


def version_of(state: StoredState) -> int:
    return int.from_bytes(state.window[_VERSION], "little")


def upgraded(state: StoredState, engine: Engine) -> StoredState:
    """A state that is damaged stays as it is, for the codec to refuse."""
    while (step := _STEPS.get(version_of(state))) and (newer := step(state, engine)):
        state = newer
    return state


def _from_1(state: StoredState, engine: Engine) -> StoredState | None:
    """Counts are packed, the monitor has more detectors, and the cloud is the engine's to upgrade."""
    (old,) = headers = read_headers([state.window], HEADER_1)
    if not (
        is_intact(old, state) and old["size"] > 0 <= old["seen_size"] and window_bytes(headers) == len(state.window)
    ):
        return None
    is_ours = (old["engine"], old["interval"]) == (engine.name.encode(), engine.interval.encode())
    if (cloud := _cloud_from_1(state.cloud, engine) if is_ours else state.cloud) is None:
        return None
    old_counts = np.frombuffer(state.window, COUNTS_1, old["size"], HEADER_1.itemsize)
    rest = state.window[HEADER_1.itemsize + old_counts.nbytes :]
    counts, seen = np.zeros((1, len(old_counts)), COUNTS), np.frombuffer(rest, SEEN, old["seen_size"])
    counts[list(COUNTS_1.names or ())] = old_counts
    buckets = np.sort(seen["bucket"][seen["value"] == 0])
    counts["ids"] = np.searchsorted(buckets, counts["bucket"], "right") - np.searchsorted(buckets, counts["bucket"])

    header = np.zeros(1, HEADER)
    header[list(HEADER_1.names or ())] = headers
    header["version"], header["first_remembered"] = 2, NO_BUCKET
    header["files_written"], header["resent_through"] = LATEST, NO_BUCKET  # Any click may be in a backfill's files.
    header["grouped_since"] = old_counts["bucket"][-1] + 1
    header["first_incomplete"], header["dry_bucket"] = header["grouped_since"] - old["filling"], NO_BUCKET
    header["cloud_checksum"], header["first_open"] = crc32c(cloud), old["first_unsmoothed"]
    return StoredState(sealed(pack_counts(header, counts, np.zeros(1, np.int64))[0] + rest), cloud)


def _cloud_from_1(stored: bytes, engine: Engine) -> bytes | None:
    if not stored:
        return stored
    if len(stored) <= _MONITOR_1.itemsize or len(stored) % 4:
        return None
    (old,), cloud = np.frombuffer(stored, _MONITOR_1, 1), np.frombuffer(stored, "<f4", offset=_MONITOR_1.itemsize)
    (new,) = monitors = np.zeros(1, MONITOR)
    case, episode, levels, watch = old["case"], new["drops"]["episode"], new["levels"], new["drops"]["watch"]
    for target, source in ((new, old), (watch, old["watch"]), (episode, case), (levels, case)):
        for name in set(target.dtype.names or ()) & set(source.dtype.names or ()):
            target[name] = source[name]
    watch["ages"] = (old["bucket"] - watch["onsets"]["onset"]) / engine.interval.per_day
    episode["state"], episode["shown"] = OPEN * case["is_open"], case["before_recovery"]
    episode["plateau"] = -np.log(max(case["plateau"], 0.02))
    levels["first"] = levels["known_since"] = old["bucket"] - old["observed"]
    levels["is_known"] = old["observed"] > 2 * engine.interval.per_day
    return monitors.tobytes() + engine.from_format_1(cloud).tobytes()


_STEPS: dict[int, Callable[[StoredState, Engine], StoredState | None]] = {1: _from_1}
