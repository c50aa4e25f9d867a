"""The parts of an ad's bytes. docs/state.md describes the format."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c

from ctronline.events.records import Records
from ctronline.window.deduplication import SEEN

FORMAT_VERSION = 2
MAGIC = b"CTRS"
CHECKSUM = struct.Struct("<I")

_HEADER_1 = [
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
HEADER_1 = np.dtype(_HEADER_1)
HEADER = np.dtype(
    [
        *_HEADER_1,
        ("counts_bytes", "<u4"),
        ("files_written", "<i8"),
        ("resent_through", "<i4"),
        ("first_remembered", "<i4"),
        ("id_pages", "<i4"),
        ("usual_pause", "<i4"),
        ("first_open", "<i4"),
        ("hurried", "?"),
        ("trails", "?"),
        ("grouped_since", "<i4"),
        ("weight", "u1"),
        ("first_incomplete", "<i4"),
        ("dry_impressions", "<f4"),
        *((name, "<i4") for name in ("dry_since", "dry_until", "dry_bucket")),
        ("dry_patience", "<i2"),
    ]
)
COUNTS_1 = np.dtype([("impressions", "<i8"), ("clicks", "<i8"), ("events", "<u4"), ("bucket", "<i4")])


class StoredState(NamedTuple):
    """One ad. The parts are separate because the large one changes only when it absorbs settled buckets."""

    window: bytes  # The header, the packed counts, SEEN records and extras.
    cloud: bytes  # The MONITOR and the engine's cloud. Empty until it has absorbed a bucket.

    @classmethod
    def split(cls, joined: bytes) -> "StoredState":
        """The reverse of `window + cloud`."""
        header = read_headers([joined])
        boundary = int(window_bytes(read_headers([joined], HEADER_1) if header["version"] == 1 else header)[0])
        return cls(joined[:boundary], joined[boundary:])


def read_headers(windows: Sequence[bytes], kind: np.dtype[np.void] = HEADER) -> Records:
    return np.array(windows, f"S{kind.itemsize}").view(kind)  # Which cuts and pads.


def window_bytes(headers: Records) -> Records:
    counts = (
        headers["size"].astype(np.int64) * COUNTS_1.itemsize if headers.dtype == HEADER_1 else headers["counts_bytes"]
    )
    return np.asarray(
        headers["seen_size"].astype(np.int64) * SEEN.itemsize + headers.itemsize + counts + headers["extras_bytes"]
    )


def sealed(body: bytes) -> bytes:
    """A window, from all that follows its checksum."""
    return CHECKSUM.pack(crc32c(body)) + body


def is_intact(header: Any, state: StoredState) -> bool:
    return bool(
        (header["checksum"], header["cloud_checksum"]) == (crc32c(state.window[CHECKSUM.size :]), crc32c(state.cloud))
    )
