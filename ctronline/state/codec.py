"""States as versioned bytes. docs/state.md describes the format."""

import hashlib
import struct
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
from ctronline.state.states import Extras, States
from ctronline.window.counts import COUNTS, MAX_LAG, MOST_UNABSORBED, NO_BUCKET, WINDOW, seed_of
from ctronline.window.deduplication import SEEN

FORMAT_VERSION = 1
TOO_NEW = "is from a newer ctronline. Upgrade this one."
_MAGIC = b"CTRS"

_HEADER = np.dtype(
    [
        ("checksum", "<u4"),  # Of all that follows in the window.
        ("magic", "S4"),
        ("version", "<u2"),
        ("engine", "S10"),
        ("interval", "S4"),
        ("fingerprint", "<u8"),
        ("calendar", "<u8"),  # A digest of its name and time zone.
        ("cloud_checksum", "<u4"),
        ("extras_bytes", "<u4"),
        ("absorbed_events", "<i8"),
        ("first_unsmoothed", "<i4"),
        ("backfilled", "<i4"),
        ("size", "<i4"),
        ("seen_size", "<i4"),
        ("filling", "?"),
    ]
)
_FROM_WINDOW = ("absorbed_events", "first_unsmoothed", "backfilled", "size", "seen_size", "filling")
_CHECKSUM = struct.Struct("<I")
_decode_extras = msgspec.msgpack.Decoder(Extras).decode
_NO_EXTRAS = Extras()


class StoredState(NamedTuple):
    """One ad. The parts are separate because the large one changes only when it absorbs settled buckets."""

    window: bytes  # The header, COUNTS, SEEN and extras.
    cloud: bytes  # The MONITOR and the engine's cloud. Empty until it has absorbed a bucket.

    @classmethod
    def split(cls, joined: bytes) -> "StoredState":
        """The reverse of `window + cloud`."""
        boundary = int(_window_bytes(_headers([joined]))[0])
        return cls(joined[:boundary], joined[boundary:])


class StateCodec:
    """Makes, reads and writes the states of one engine, lag and set of calendars."""

    def __init__(self, engine: Engine, calendars: Mapping[str, Calendar], lag: int) -> None:
        self._engine, self._lag = engine, lag
        self._fingerprint = int.from_bytes(engine.fingerprint)
        self._calendars = np.array([_digest(f"{name}\0{each.timezone}") for name, each in calendars.items()], np.uint64)

    def new(self, ad_ids: Sequence[str], capacity: int = 0) -> States:
        ads, windows = len(ad_ids), np.zeros(len(ad_ids), WINDOW)
        windows["first_open"] = windows["first_unsmoothed"] = windows["backfilled"] = NO_BUCKET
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
        known = {ad: state for ad, state in enumerate(stored) if state is not None}
        headers = _headers([state.window for state in known.values()])
        reasons = self._find_faults(headers, list(known.values()))
        ads = np.array(list(known), np.intp)
        faults = {int(ads[place]): reason for place, reason in reasons.items()}
        ads, headers = np.delete(ads, list(reasons)), np.delete(headers, list(reasons))

        # A window that was stored under a larger lag shrinks when it is next advanced.
        states = self.new(ad_ids, int(headers["size"].max(initial=0)))
        for name in _FROM_WINDOW:
            states.windows[name][ads] = headers[name]
        states.windows["first_open"] = states.windows["first_unsmoothed"]
        states.windows["calendar"][ads] = (headers["calendar"][:, None] == self._calendars).argmax(axis=1)
        states.windows["seen_start"][ads] = np.cumsum(headers["seen_size"]) - headers["seen_size"]
        senseless = list[int]()
        counts, monitors, clouds, seen = _rows(states.counts), _rows(states.monitors), _rows(states.clouds), []
        for ad, (size, seen_size, extras_bytes, fingerprint) in zip(
            ads.tolist(), headers[["size", "seen_size", "extras_bytes", "fingerprint"]].tolist(), strict=True
        ):
            (window, cloud), counts_end = known[ad], _HEADER.itemsize + size * COUNTS.itemsize
            counts.write(ad, window[_HEADER.itemsize : counts_end])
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
                if fingerprint == self._fingerprint:
                    clouds.write(ad, view[MONITOR.itemsize :])
                else:
                    states.clouds[ad] = self._engine.carry_over(np.frombuffer(view[MONITOR.itemsize :], "<f4"))
                    states.windows["cloud_changed"][ad] = True
        states.seen = np.frombuffer(bytearray().join(seen), SEEN)
        if senseless := senseless + _find_senseless(states, 86_400_000 // self._engine.interval.per_day):
            states, faults = self.decode_sound(
                ad_ids, [None if ad in senseless else each for ad, each in enumerate(stored)]
            )
            return states, faults | dict.fromkeys(senseless, "is damaged: it holds what no ad could.")
        return states, faults

    def encode(self, states: States, ads: Sequence[int]) -> list[StoredState]:
        """The bytes of these ads, each of which must have had an event accepted."""
        windows, headers = states.windows.take(ads), np.zeros(len(ads), _HEADER)
        counts, monitors, clouds = _rows(states.counts), _rows(states.monitors), _rows(states.clouds)
        cloud_parts = [
            b"".join((monitors.read(ad), clouds.read(ad))) if absorbed else b""
            for ad, absorbed in zip(ads, windows["absorbed_events"].tolist(), strict=True)
        ]
        extras = [
            b"" if (each := states.extras.get(ad, _NO_EXTRAS)) == _NO_EXTRAS else msgspec.msgpack.encode(each)
            for ad in ads
        ]
        for name in _FROM_WINDOW:
            headers[name] = windows[name]
        headers[["magic", "version", "engine", "interval"]] = (
            _MAGIC,
            FORMAT_VERSION,
            self._engine.name,
            str(self._engine.interval),
        )
        headers["fingerprint"], headers["calendar"] = self._fingerprint, self._calendars[windows["calendar"]]
        headers["cloud_checksum"], headers["extras_bytes"] = list(map(crc32c, cloud_parts)), list(map(len, extras))

        header_rows, seen, encoded = _rows(headers), _rows(states.seen).memory, []
        sizes = windows[["size", "seen_start", "seen_size"]].tolist()
        for place, (ad, (size, seen_start, seen_size)) in enumerate(zip(ads, sizes, strict=True)):
            ids = seen[seen_start * SEEN.itemsize : (seen_start + seen_size) * SEEN.itemsize]
            header = header_rows.read(place)[_CHECKSUM.size :]
            body = b"".join((header, counts.read(ad)[: size * COUNTS.itemsize], ids, extras[place]))
            encoded.append(StoredState(_CHECKSUM.pack(crc32c(body)) + body, cloud_parts[place]))
        return encoded

    def _find_faults(self, headers: Records, stored: list[StoredState]) -> dict[int, str]:
        """Kernels check no index, so nothing doubtful may pass. The first reason that applies is given."""
        window_sums = [crc32c(state.window[_CHECKSUM.size :]) for state in stored]
        cloud_sums = [crc32c(state.cloud) for state in stored]
        window_bytes, cloud_bytes = (
            np.array([(len(state.window), len(state.cloud)) for state in stored]).reshape(-1, 2).T
        )
        wrong_cloud = (cloud_bytes != MONITOR.itemsize + 4 * self._engine.cloud_size) & (cloud_bytes > 0)
        tests = {
            "is not a ctronline state.": headers["magic"] != _MAGIC,
            TOO_NEW: headers["version"] > FORMAT_VERSION,
            "is damaged: its checksum does not match.": (headers["checksum"] != window_sums)
            | (headers["cloud_checksum"] != cloud_sums),
            f"was not made with the engine '{self._engine.name}'.": headers["engine"] != self._engine.name.encode(),
            f"was not made with the interval '{self._engine.interval}'.": headers["interval"]
            != self._engine.interval.encode(),
            "was made with a calendar that is now missing or has another time zone.": (
                headers["calendar"][:, None] != self._calendars
            ).all(axis=1),
            "is damaged: its sizes do not add up.": (_window_bytes(headers) != window_bytes)
            | (headers["size"] < 1)
            | (headers["size"] > MAX_LAG + 1 + MOST_UNABSORBED)
            | (headers["seen_size"] < 0)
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


def _headers(windows: Sequence[bytes]) -> Records:
    return np.frombuffer(
        b"".join(window[: _HEADER.itemsize].ljust(_HEADER.itemsize, b"\0") for window in windows), _HEADER
    )


def _window_bytes(headers: Records) -> Records:
    records = headers["size"].astype(np.int64) * COUNTS.itemsize + headers["seen_size"].astype(np.int64) * SEEN.itemsize
    return np.asarray(_HEADER.itemsize + records + headers["extras_bytes"])


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])
