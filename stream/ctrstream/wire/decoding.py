"""What turns a topic's messages into a frame of events, whatever their format."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray


class Origins(NamedTuple):
    messages: NDArray[np.int64]  # Which message each row came from.
    elements: dict[int, list[msgspec.Raw]]  # The messages that are arrays.
    faults: dict[int, str]  # The rows that are not events, and why.


class Decoded(NamedTuple):
    """One row for each event, and one for each message or element that is not an event."""

    frame: pl.DataFrame
    origins: Origins


class Decoder(Protocol):
    def decode(self, messages: Sequence[bytes]) -> Decoded:
        """The frame has the columns that `read_events` takes. A bad message is a fault, and raises nothing."""
