"""Both admin clients remember leaders and coordinators even when those have died, so a failure replaces them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ctrstream.errors import MissingTopicError, UnavailableError


@contextmanager
def renewing(translating: AbstractContextManager[None], renew: Callable[[], None]) -> Iterator[None]:
    """`translating` turns the client's errors into ours."""
    try:
        with translating:
            yield
    except MissingTopicError:
        raise
    except UnavailableError:
        renew()
        raise
