"""Ads' states: side by side in arrays for the kernels, and as versioned bytes for storing."""

import hashlib
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from crc32c import crc32c

from ctronline.calendar import Calendar
from ctronline.engines.base import Engine, Floats, aligned_zeros
from ctronline.errors import StateError
from ctronline.events import Records
from ctronline.window import COUNTS, WINDOW

FORMAT_VERSION = 1

# A stored window is this header, its COUNTS, and a checksum of both. docs/state.md lists the fields.
_PREFIX = struct.Struct("<4sH")
_HEADER = struct.Struct("<4sH10s4s8s8s8sqi?II")
_CHECKSUM = struct.Struct("<I")
_MAGIC = b"CTRS"


@dataclass(frozen=True)
class States:
    windows: Records  # WINDOW (ads,)
    counts: Records  # COUNTS (ads, capacity)
    clouds: Floats  # (ads, engine.cloud_size)

    def __len__(self) -> int:
        return len(self.windows)


class StoredState(NamedTuple):
    """One ad. The parts are separate because the large one, the cloud, changes only when a bucket settles."""

    window: bytes
    cloud: bytes  # Empty until a bucket has settled.

    @classmethod
    def split(cls, joined: bytes) -> "StoredState":
        """The reverse of `window + cloud`."""
        size = _HEADER.unpack_from(joined)[-2] if len(joined) >= _HEADER.size else 0
        boundary = _HEADER.size + size * COUNTS.itemsize + _CHECKSUM.size
        return cls(joined[:boundary], joined[boundary:])


class StateCodec:
    """Makes, reads and writes the states of one engine, lag and set of calendars."""

    def __init__(self, engine: Engine, calendars: Mapping[str, Calendar], lag: int) -> None:
        self._engine, self._lag = engine, lag
        self._kind = (engine.name.encode().ljust(10), engine.interval.encode().ljust(4))
        self._calendars = [(_digest(name), _digest(calendar.timezone)) for name, calendar in calendars.items()]
        self._calendar_index = {digests: index for index, digests in enumerate(self._calendars)}

    def new(self, ads: int, capacity: int = 0) -> States:
        counts = np.zeros((ads, max(capacity, self._lag + 1)), COUNTS)
        return States(np.zeros(ads, WINDOW), counts, aligned_zeros(ads, self._engine.cloud_size))

    def decode(self, ad_ids: Sequence[str], stored: Sequence[StoredState | None]) -> States:
        """States for these ads. None stands for a new one."""
        known, windows = [], []
        for ad, state in enumerate(stored):
            if state is not None:
                try:
                    windows.append(self._read_header(state))
                except StateError as error:
                    raise StateError(f"The state of ad {ad_ids[ad]!r} {error}") from None
                known.append((ad, state))
        # A window that was stored under a larger lag shrinks when it is next advanced.
        states = self.new(len(stored), max((window[2] for window, _ in windows), default=0))
        counts, clouds = _as_bytes(states.counts), _as_bytes(states.clouds)
        counts_stride, cloud_stride = states.counts.strides[0], states.clouds.strides[0]
        for (ad, state), (window, fingerprint) in zip(known, windows, strict=True):
            body = state.window[_HEADER.size : -_CHECKSUM.size]
            counts[ad * counts_stride : ad * counts_stride + len(body)] = body
            states.windows[ad] = window
            if state.cloud and fingerprint == self._engine.fingerprint:
                clouds[ad * cloud_stride : (ad + 1) * cloud_stride] = state.cloud
            elif state.cloud:
                states.clouds[ad] = self._engine.carry_over(np.frombuffer(state.cloud, "<f4"))
                states.windows[ad]["cloud_changed"] = True
        return states

    def encode(self, states: States, ads: Sequence[int]) -> list[StoredState]:
        """The bytes of these ads, each of which must have had an event accepted."""
        counts, clouds = _as_bytes(states.counts), _as_bytes(states.clouds)
        counts_stride, cloud_stride = states.counts.strides[0], states.clouds.strides[0]
        encoded = []
        for ad, (settled_events, first_open, size, calendar, filling, *_) in zip(
            ads, states.windows[ads].tolist(), strict=True
        ):
            cloud = bytes(clouds[ad * cloud_stride : (ad + 1) * cloud_stride]) if settled_events else b""
            identity = (_MAGIC, FORMAT_VERSION, *self._kind, self._engine.fingerprint, *self._calendars[calendar])
            window = _HEADER.pack(*identity, settled_events, first_open, filling, size, crc32c(cloud))
            window += counts[ad * counts_stride : ad * counts_stride + size * COUNTS.itemsize]
            encoded.append(StoredState(window + _CHECKSUM.pack(crc32c(window)), cloud))
        return encoded

    def _read_header(self, state: StoredState) -> tuple[tuple[int, int, int, int, bool, bool, bool], bytes]:
        """A WINDOW record and the engine's fingerprint. Kernels check no index, so nothing doubtful may pass."""
        window = state.window
        if len(window) < _HEADER.size + _CHECKSUM.size or not window.startswith(_MAGIC):
            raise StateError("is not a ctronline state.")
        if (version := _PREFIX.unpack_from(window)[1]) > FORMAT_VERSION:
            raise StateError(f"has format {version}, from a newer ctronline. Upgrade this one.")
        fields = _HEADER.unpack_from(window)[2:]
        engine, interval, fingerprint, name, zone, events, first_open, filling, size, cloud_sum = fields
        if (
            window[-_CHECKSUM.size :] != _CHECKSUM.pack(crc32c(window[: -_CHECKSUM.size]))
            or len(window) != _HEADER.size + size * COUNTS.itemsize + _CHECKSUM.size
            or cloud_sum != crc32c(state.cloud)
        ):
            raise StateError("is damaged: its checksum does not match.")
        if (engine, interval) != self._kind:
            made_with = f"engine {engine.decode().strip()!r} and interval {interval.decode().strip()!r}"
            raise StateError(f"was made with {made_with}. Use the same again.")
        if (calendar := self._calendar_index.get((name, zone))) is None:
            raise StateError("was made with a calendar that is now missing or has another time zone. Restore it.")
        return (events, first_open, size, calendar, filling, False, False), fingerprint


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:8]


def _as_bytes(array: Records) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
