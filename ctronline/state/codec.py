"""States to bytes and back."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from crc32c import crc32c

from ctronline.calendar import Calendar
from ctronline.detection.monitor import MONITOR
from ctronline.engines.base import Engine
from ctronline.errors import StateError
from ctronline.events.records import MAX_COUNT, Records
from ctronline.events.timestamps import EARLIEST, LATEST
from ctronline.numerics.lanes import aligned_zeros
from ctronline.state.migrations import upgraded
from ctronline.state.packing import pack_counts, unpack_counts
from ctronline.state.states import Extras, States
from ctronline.state.stored import (
    CHECKSUM,
    FORMAT_VERSION,
    HEADER,
    MAGIC,
    StoredState,
    read_headers,
    sealed,
    window_bytes,
)
from ctronline.window.counts import COUNTS, MAX_LAG, MOST_UNABSORBED, NO_BUCKET, WINDOW, seed_of
from ctronline.window.deduplication import SEEN

TOO_NEW = "is from a newer ctronline. Upgrade this one."

_FROM_WINDOW = [name for name in HEADER.names or () if name in (WINDOW.names or ()) and name != "calendar"]
_decode_extras = msgspec.msgpack.Decoder(Extras).decode
_NO_EXTRAS = Extras()


class StateCodec:
    """Makes, reads and writes the states of one engine, lag and set of calendars."""

    def __init__(self, engine: Engine, calendars: Mapping[str, Calendar], lag: int) -> None:
        self._engine, self._lag = engine, lag
        self._fingerprint = int.from_bytes(engine.fingerprint)
        self._calendars = np.array([_digest(f"{name}\0{each.timezone}") for name, each in calendars.items()], np.uint64)

    def new(self, ad_ids: Sequence[str], capacity: int = 0) -> States:
        ads, windows = len(ad_ids), np.zeros(len(ad_ids), WINDOW)
        windows["first_open"] = windows["first_unsmoothed"] = windows["backfilled"] = NO_BUCKET
        windows["resent_through"] = windows["first_remembered"] = NO_BUCKET
        windows["seed"] = list(map(seed_of, ad_ids))
        counts = np.zeros((ads, max(capacity, self._lag + 1 + MOST_UNABSORBED)), COUNTS)
        return States(windows, counts, aligned_zeros(ads, self._engine.cloud_size), np.zeros(ads, MONITOR))

    def decode(self, ad_ids: Sequence[str], stored: Sequence[StoredState | None]) -> States:
        """States for these ads. None stands for a new one. Raises `StateError` if any cannot be used."""
        states, faults = self.decode_sound(ad_ids, stored)
        for ad, fault in faults.items():
            raise StateError(f"The state of ad {ad_ids[ad]!r} {fault}")
        return states

    def decode_sound(
        self, ad_ids: Sequence[str], stored: Sequence[StoredState | None]
    ) -> tuple[States, dict[int, str]]:
        """As `decode`, but ads whose state cannot be used are left new, and returned with the reason."""
        known = {ad: upgraded(state, self._engine) for ad, state in enumerate(stored) if state is not None}
        headers = read_headers([state.window for state in known.values()])
        reasons = self._find_faults(headers, list(known.values()))
        ads = np.array(list(known), np.intp)
        faults = {int(ads[place]): reason for place, reason in reasons.items()}
        ads, headers = np.delete(ads, list(reasons)), np.delete(headers, list(reasons))

        # A window that was stored under a larger lag shrinks when it is next advanced.
        states = self.new(ad_ids, int(headers["size"].max(initial=0)))
        for name in _FROM_WINDOW:
            states.windows[name][ads] = headers[name]
        states.windows["cloud_changed"][ads] = [known[ad] is not stored[ad] for ad in ads.tolist()]  # By a migration.
        states.windows["first_open"] = states.windows["first_unsmoothed"]
        states.windows["calendar"][ads] = (headers["calendar"][:, None] == self._calendars).argmax(axis=1)
        states.windows["seen_start"][ads] = np.cumsum(headers["seen_size"]) - headers["seen_size"]
        senseless = list[int]()
        monitors, counts, seen = _rows(states.monitors), [], []
        for ad, (counts_bytes, seen_size, extras_bytes, fingerprint) in zip(
            ads.tolist(), headers[["counts_bytes", "seen_size", "extras_bytes", "fingerprint"]].tolist(), strict=True
        ):
            (window, cloud), counts_end = known[ad], HEADER.itemsize + counts_bytes
            counts.append(window[HEADER.itemsize : counts_end])
            if seen_size:
                seen.append(window[counts_end : counts_end + seen_size * SEEN.itemsize])
            if extras_bytes:
                try:
                    states.extras[ad] = _decode_extras(window[-extras_bytes:])
                except (ValueError, RecursionError):
                    senseless.append(ad)
            if cloud:
                view = memoryview(cloud)
                monitors.write(ad, view[: MONITOR.itemsize])
                values = self._engine.unpack(view[MONITOR.itemsize :])
                if fingerprint == self._fingerprint:
                    states.clouds[ad] = values
                else:
                    states.clouds[ad] = self._engine.carry_over(values)
                    states.windows["cloud_changed"][ad] = True
        states.seen = np.frombuffer(bytearray().join(seen), SEEN)
        senseless += unpack_counts(counts, states.counts, ads, headers["size"].astype(np.int64)).tolist()
        if senseless := senseless + _find_senseless(states, 86_400_000 // self._engine.interval.per_day):
            states, faults = self.decode_sound(
                ad_ids, [None if ad in senseless else each for ad, each in enumerate(stored)]
            )
            return states, faults | dict.fromkeys(senseless, "is damaged: it holds what no ad could.")
        return states, faults

    def encode(self, states: States, ads: Sequence[int]) -> list[StoredState]:
        """The bytes of these ads, each of which must have had an event accepted."""
        windows, headers = states.windows.take(ads), np.zeros(len(ads), HEADER)
        monitors = _rows(states.monitors)
        counts = pack_counts(states.counts, np.array(ads, np.int64), windows["size"].astype(np.int64))
        windows["seen_size"][windows["id_pages"] > 0] = 0
        cloud_parts = [
            b"".join((monitors.read(ad), self._engine.pack(states.clouds[ad]))) if absorbed else b""
            for ad, absorbed in zip(ads, windows["absorbed_events"].tolist(), strict=True)
        ]
        extras = [
            b"" if (each := states.extras.get(ad, _NO_EXTRAS)) == _NO_EXTRAS else msgspec.msgpack.encode(each)
            for ad in ads
        ]
        for name in _FROM_WINDOW:
            headers[name] = windows[name]
        headers[["magic", "version", "engine", "interval"]] = (
            MAGIC,
            FORMAT_VERSION,
            self._engine.name,
            str(self._engine.interval),
        )
        headers["fingerprint"], headers["calendar"] = self._fingerprint, self._calendars[windows["calendar"]]
        headers["cloud_checksum"], headers["extras_bytes"] = list(map(crc32c, cloud_parts)), list(map(len, extras))

        headers["counts_bytes"] = list(map(len, counts))

        header_rows, seen, encoded = _rows(headers), _rows(states.seen).memory, []
        for place, (seen_start, seen_size) in enumerate(windows[["seen_start", "seen_size"]].tolist()):
            ids = seen[seen_start * SEEN.itemsize : (seen_start + seen_size) * SEEN.itemsize]
            header = header_rows.read(place)[CHECKSUM.size :]
            body = b"".join((header, counts[place], ids, extras[place]))
            encoded.append(StoredState(sealed(body), cloud_parts[place]))
        return encoded

    def _find_faults(self, headers: Records, stored: list[StoredState]) -> dict[int, str]:
        """Kernels check no index, so nothing doubtful may pass. The first reason that applies is given."""
        window_sums = [crc32c(state.window[CHECKSUM.size :]) for state in stored]
        cloud_sums = [crc32c(state.cloud) for state in stored]
        window_sizes, cloud_bytes = (
            np.array([(len(state.window), len(state.cloud)) for state in stored]).reshape(-1, 2).T
        )
        wrong_cloud = (cloud_bytes != MONITOR.itemsize + self._engine.cloud_bytes) & (cloud_bytes > 0)
        tests = {
            "is not a ctronline state.": headers["magic"] != MAGIC,
            TOO_NEW: headers["version"] > FORMAT_VERSION,
            "is damaged: its checksum does not match.": (headers["checksum"] != window_sums)
            | (headers["cloud_checksum"] != cloud_sums),
            f"was not made with the engine '{self._engine.name}'.": headers["engine"] != self._engine.name.encode(),
            f"was not made with the interval '{self._engine.interval}'.": headers["interval"]
            != self._engine.interval.encode(),
            "was made with a calendar that is now missing or has another time zone.": (
                headers["calendar"][:, None] != self._calendars
            ).all(axis=1),
            "is damaged: its sizes do not add up.": (window_bytes(headers) != window_sizes)
            | (headers["size"] < 1)
            | (headers["size"] > MAX_LAG + 1 + MOST_UNABSORBED)
            | (headers["version"] != FORMAT_VERSION)
            | (np.minimum(headers["seen_size"], headers["id_pages"]) < 0)
            | (wrong_cloud & (headers["fingerprint"] == self._fingerprint))
            | ((cloud_bytes > 0) != (headers["absorbed_events"] > 0)),
        }
        return {int(place): reason for reason, failed in reversed(tests.items()) for place in np.flatnonzero(failed)}


def _find_senseless(states: States, bucket_milliseconds: int) -> list[int]:
    """The ads whose counts are out of order or out of range, whatever their checksum says."""
    windows, counts, monitors = states.windows, states.counts, states.monitors
    if not windows["size"].any():
        return []
    buckets = counts["bucket"].astype(np.int64)
    before = np.where(monitors["observed"] > 0, monitors["bucket"], NO_BUCKET)
    wrong = np.diff(buckets, prepend=before[:, None]) <= 0
    wrong |= buckets + MOST_UNABSORBED < windows["first_open"][:, None]
    wrong |= (buckets < EARLIEST // bucket_milliseconds - 24) | (buckets > LATEST // bucket_milliseconds + 24)
    wrong |= buckets - buckets[:, :1] > MAX_LAG + MOST_UNABSORBED
    for name in ("impressions", "clicks"):
        wrong |= (counts[name] > MAX_COUNT) | (counts[name] < -MAX_COUNT)
    used = np.arange(counts.shape[1]) < windows["size"][:, None]
    return np.flatnonzero((wrong & used).any(axis=1) | (windows["absorbed_events"] >> 60 != 0)).tolist()


class _Rows(NamedTuple):
    """An array's rows as bytes, which is many times quicker than indexing it."""

    memory: memoryview
    width: int

    def read(self, row: int) -> memoryview:
        return self.memory[row * self.width : (row + 1) * self.width]

    def write(self, row: int, start_of_row: bytes | memoryview) -> None:
        self.memory[row * self.width : row * self.width + len(start_of_row)] = start_of_row


def _rows(array: Records) -> _Rows:
    return _Rows(array.reshape(-1).view(np.uint8).data, array[:1].nbytes)


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])
