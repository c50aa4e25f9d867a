"""How the service fails."""

from ctronline.errors import CtrOnlineError, InputError


class UnavailableError(CtrOnlineError):
    """Kafka or Redis did not do its part. A worker waits and tries again; nothing is lost."""


class TooLargeError(UnavailableError):
    """A topic refused a message, or a batch of them, for its size."""


class MissingTopicError(UnavailableError):
    pass


class PositionError(CtrOnlineError):
    """Kafka no longer holds the events that follow the stored state, so carrying on would lose or repeat some."""


class FlagsNeededError(InputError):
    """The command would get further with these arguments."""

    def __init__(self, message: str, flags: list[str]) -> None:
        super().__init__(message)
        self.flags = flags
