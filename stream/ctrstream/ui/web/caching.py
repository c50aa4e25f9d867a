"""Sharing one slow read between requests."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from ctronline.errors import CtrOnlineError

Value = TypeVar("Value")

_REST_FACTOR = 20  # A slow read is repeated less often, so large fleets do not keep Redis busy.


class Cached(Generic[Value]):
    """A failure is kept too, or every waiting request would sit through its own timeout in turn."""

    def __init__(
        self, read: Callable[[], Value], seconds: float, longest: float = 0, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """A value is kept for `seconds`, or up to `longest` if it was slow to read."""
        self._read, self._seconds, self._longest, self._clock = read, seconds, longest, clock
        self._lock, self._expires = threading.Lock(), float("-inf")
        self._outcome: Value | CtrOnlineError

    def __call__(self) -> Value:
        with self._lock:
            if (started := self._clock()) >= self._expires:
                try:
                    self._outcome = self._read()
                    rest = min(_REST_FACTOR * (self._clock() - started), self._longest)
                except CtrOnlineError as error:
                    self._outcome, rest = error, 0
                self._expires = self._clock() + max(self._seconds, rest)
            if isinstance(self._outcome, CtrOnlineError):
                raise self._outcome.with_traceback(None)
            return self._outcome
