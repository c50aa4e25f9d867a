"""States to bytes and back."""

import hashlib
from collections.abc import Container, Mapping, Sequence
from itertools import repeat
from operator import add
from typing import NamedTuple

import msgspec
import numpy as np
from crc32c import crc32c

from ctronline.calendar import Calendar, Integers
from ctronline.detection.monitor import MONITOR, Monitors
from ctronline.engines.base import Clouds, Engine
from ctronline.errors import StateError
from ctronline.events.records import Records
from ctronline.state.checks import SENSELESS, WRONG_CHECKSUM, WRONG_SIZES, window_faults
from ctronline.state.migrations import upgraded
from ctronline.state.packing import pack_counts, unpack_counts
from ctronline.state.states import Extras, States
from ctronline.state.stored import (
    FORMAT_VERSION,
    HEADER,
    MAGIC,
    StoredState,
    read_headers,
    sealed,
)
from ctronline.window.counts import COUNTS, NO_BUCKET, NO_HEAD, WINDOW, Pace, seeds_of
from ctronline.window.deduplication import SEEN

_FROM_WINDOW = [name for name in HEADER.names or () if name in (WINDOW.names or ()) and name != "calendar"]
_decode_extras = msgspec.msgpack.Decoder(Extras).decode
_NO_EXTRAS = Extras()


class StateCodec:
    """Makes, reads and writes the states of one engine, pace and set of calendars."""

    def __init__(self, engine: Engine, calendars: Mapping[str, Calendar], pace: Pace) -> None:
        self._engine, self._capacity = engine, pace.capacity
        self._fingerprint = int.from_bytes(engine.fingerprint)
        self._calendars = np.array([_digest(f"{name}\0{each.timezone}") for name, each in calendars.items()], np.uint64)
        self._blank = np.zeros(1, WINDOW)
        for name in (
            "first_open",
            "first_undue",
            "first_unsmoothed",
            "backfilled",
            "resent_through",
            "first_remembered",
            "grouped_since",
            "first_incomplete",
            "dry_since",
            "dry_bucket",
        ):
            self._blank[name] = NO_BUCKET
        self._blank[["head", "head_before"]] = NO_HEAD, NO_BUCKET
        self._header = np.zeros(1, HEADER)
        self._header[["magic", "version", "engine", "interval"]] = (
            MAGIC,
            FORMAT_VERSION,
            engine.name,
            engine.interval.value,
        )
        self._header["fingerprint"] = self._fingerprint
        self.cloud_bytes = MONITOR.itemsize + engine.cloud_bytes

    def new(self, ad_ids: Sequence[str], capacity: int = 0) -> States:
        ads, windows = len(ad_ids), self._blank.repeat(len(ad_ids))
        windows["seed"] = seeds_of(ad_ids)
        counts = np.zeros((ads, max(capacity, self._capacity)), COUNTS)
        clouds = Clouds(np.zeros((ads, self._engine.cloud_bytes), np.uint8), np.empty((0, 0), np.float32))
        return States(ad_ids, windows, counts, clouds, Monitors(np.zeros(ads, MONITOR), np.empty(0, MONITOR)))

    def start_over(self, states: States, ads: list[int]) -> None:
        """All but what has been announced."""
        new = self.new([states.ad_ids[ad] for ad in ads])
        states.windows[ads], states.clouds.stored[ads], states.monitors.stored[ads] = (
            new.windows,
            0,
            new.monitors.stored,
        )
        for ad in ads:
            states.extras[ad] = Extras(incidents=states.extras[ad].incidents, causes=states.extras[ad].causes)

    def decode(self, ad_ids: Sequence[str], stored: Sequence[StoredState | None]) -> States:
        """States for these ads. None stands for a new one. Raises `StateError` if any cannot be used."""
        windows = [state and state.window for state in stored]
        states, faults = self.decode_sound(ad_ids, windows, {ad: each.cloud for ad, each in enumerate(stored) if each})
        for ad, fault in faults.items():
            raise StateError(f"The state of ad {ad_ids[ad]!r} {fault}")
        return states

    def decode_sound(
        self, ad_ids: Sequence[str], windows: Sequence[bytes | None], given: Mapping[int, bytes]
    ) -> tuple[States, dict[int, str]]:
        """As `decode`, but ads whose state cannot be used are left new, and returned with the reason.

        The `given` clouds may leave out ads that this codec encoded last. See `States.read_clouds`.
        """
        ads = np.array([ad for ad, window in enumerate(windows) if window is not None], np.int64)
        known, clouds = [window for window in windows if window is not None], dict(given)
        headers = read_headers(known)
        if outdated := np.flatnonzero(headers["version"] < FORMAT_VERSION).tolist():
            for place, ad in zip(outdated, ads[outdated].tolist(), strict=True):
                known[place], clouds[ad] = upgraded(StoredState(known[place], clouds.get(ad, b"")), self._engine)
            headers = read_headers(known)
        found = window_faults(self._engine, self._calendars, headers, known)
        if not (faults := {int(ads[place]): reason for place, reason in found.items()}):
            # A window that was stored under a larger lag shrinks when it is next advanced.
            states = self.new(ad_ids, int(headers["size"].max(initial=0)))
            faults = self._read_windows(states, ads, headers, known)
            foreign = set(ads[headers["fingerprint"] != self._fingerprint].tolist())
            faults |= self.read_clouds(states, clouds, foreign)
            states.windows["cloud_changed"][ads[outdated]] = True
            if not faults:
                return states, {}
        others = [None if ad in faults else window for ad, window in enumerate(windows)]
        states, more = self.decode_sound(ad_ids, others, {ad: given[ad] for ad in given.keys() - faults})
        return states, faults | more

    def read_clouds(self, states: States, clouds: Mapping[int, bytes], foreign: Container[int] = ()) -> dict[int, str]:
        """Returns the ads whose cloud cannot be used, with the reason. The `foreign` ones have another fingerprint."""
        ads, faults = list(clouds), dict[int, str]()
        monitors, stored = _rows(states.monitors.stored), _rows(states.clouds.stored)
        for (ad, cloud), checksum in zip(clouds.items(), states.windows["cloud_checksum"][ads].tolist(), strict=True):
            if crc32c(cloud) != checksum:
                faults[ad] = WRONG_CHECKSUM
            elif len(cloud) not in (0, self.cloud_bytes) and ad not in foreign:
                faults[ad] = WRONG_SIZES
            elif cloud:
                view = memoryview(cloud)
                monitors.write(ad, view[: MONITOR.itemsize])
                if ad in foreign:
                    states.clouds.stored[ad] = self._engine.carry_over(
                        np.frombuffer(view[MONITOR.itemsize :], np.uint8)
                    )
                    states.windows["cloud_changed"][ad] = True
                else:
                    stored.write(ad, view[MONITOR.itemsize :])
        states.windows["cloud_missing"][ads] = False
        observed, last = (states.monitors.stored[name][ads] for name in ("observed", "bucket"))
        overlapping = (observed > 0) & (last >= states.counts["bucket"][ads, 0])
        return {ads[place]: SENSELESS for place in np.flatnonzero(overlapping).tolist()} | faults

    def encode(self, states: States, ads: Sequence[int]) -> list[StoredState]:
        """The bytes of these ads, each of which must have had an event accepted."""
        clouds = self.encode_clouds(states, ads)
        return list(map(StoredState, self.encode_windows(states, ads), clouds))

    def encode_clouds(self, states: States, ads: Sequence[int]) -> list[bytes]:
        """Those that have changed must be encoded before their windows, which hold their checksums."""
        monitors, stored, chosen = _rows(states.monitors.stored), _rows(states.clouds.stored), list(ads)
        clouds = [
            b"".join((monitors.read(ad), stored.read(ad))) if absorbed else b""
            for ad, absorbed in zip(ads, states.windows["absorbed_events"][chosen].tolist(), strict=True)
        ]
        states.windows["cloud_checksum"][chosen] = list(map(crc32c, clouds))
        return clouds

    def encode_windows(self, states: States, ads: Sequence[int]) -> list[bytes]:
        windows, headers = states.windows.take(ads), self._header.repeat(len(ads))
        windows["seen_size"][windows["id_pages"] > 0] = 0
        for name in _FROM_WINDOW:
            headers[name] = windows[name]
        headers["calendar"] = self._calendars[windows["calendar"]]
        tails, seen = [b""] * len(ads), _rows(states.seen)
        if states.extras:
            extras = map(states.extras.get, ads, repeat(_NO_EXTRAS))
            tails = [b"" if each == _NO_EXTRAS else msgspec.msgpack.encode(each) for each in extras]
            headers["extras_bytes"] = list(map(len, tails))
        places = np.flatnonzero(windows["seen_size"])
        for place, (start, size) in zip(
            places.tolist(), windows[["seen_start", "seen_size"]][places].tolist(), strict=True
        ):
            tails[place] = b"".join((seen.read(start, size), tails[place]))
        starts = pack_counts(headers, states.counts, np.array(ads, np.int64))
        return list(map(sealed, map(add, starts, tails) if any(tails) else starts))

    def _read_windows(self, states: States, ads: Integers, headers: Records, windows: list[bytes]) -> dict[int, str]:
        for name in _FROM_WINDOW:
            states.windows[name][ads] = headers[name]
        states.windows["first_undue"], states.windows["cloud_missing"][ads] = states.windows["first_unsmoothed"], True
        states.windows["calendar"][ads] = (headers["calendar"][:, None] == self._calendars).argmax(axis=1)
        states.windows["seen_start"][ads] = np.cumsum(headers["seen_size"]) - headers["seen_size"]
        senseless = unpack_counts(windows, headers, states.counts, ads, self._engine.interval).tolist()
        starts = HEADER.itemsize + headers["counts_bytes"].astype(np.int64)
        stops, seen = starts + SEEN.itemsize * headers["seen_size"].astype(np.int64), []
        places = np.flatnonzero(headers["seen_size"] | headers["extras_bytes"])
        for place, ad, start, stop in np.column_stack([places, ads[places], starts[places], stops[places]]).tolist():
            seen.append(windows[place][start:stop])
            try:
                if extras := windows[place][stop:]:
                    states.extras[ad] = _decode_extras(extras)
            except (ValueError, RecursionError):
                senseless.append(ad)
        states.seen = np.frombuffer(bytearray().join(seen), SEEN)
        return dict.fromkeys(senseless, SENSELESS)


def labels_in(windows: Sequence[bytes]) -> list[dict[str, str]]:
    """Without reading the rest. Every format ends in the extras. One that is damaged has none."""
    found: list[dict[str, str]] = []
    for window, size in zip(windows, read_headers(windows)["extras_bytes"].tolist(), strict=True):
        try:
            found.append(_decode_extras(window[-size:]).labels if size else {})
        except (ValueError, RecursionError):
            found.append({})
    return found


class _Rows(NamedTuple):
    """An array's rows as bytes, which is many times quicker than indexing it."""

    memory: memoryview
    width: int

    def read(self, row: int, count: int = 1) -> memoryview:
        return self.memory[row * self.width : (row + count) * self.width]

    def write(self, row: int, start_of_row: bytes | memoryview) -> None:
        self.memory[row * self.width : row * self.width + len(start_of_row)] = start_of_row


def _rows(array: Records) -> _Rows:
    return _Rows(array.reshape(-1).view(np.uint8).data, array[:1].nbytes)


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])
