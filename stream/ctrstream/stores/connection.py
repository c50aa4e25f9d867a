"""Connecting to Redis."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from ctronline.errors import InputError
from ctrstream.errors import UnavailableError
from ctrstream.settings import Settings

Command = Sequence[bytes | str | int | float]


class Connection:
    """Sends commands in one round trip, and turns every failure into one of our own errors."""

    def __init__(self, url: str, password: str = "", timeout: float = 15) -> None:
        # Callers decide what to repeat, so the client must not resend on its own.
        options: dict[str, Any] = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
        options |= {"retry": Retry(NoBackoff(), 0), "password": password or None}
        try:
            self.address = urlsplit(url).netloc.rpartition("@")[2]
            self._client = redis.Redis.from_url(url, **options)
        except ValueError:  # Its message could quote a password.
            raise InputError("The Redis URL must look like redis://HOST:6379/0 or rediss://HOST:6379/0.") from None

    def send(self, commands: Iterable[Command]) -> list[Any]:
        """Each command's keys must share a slot."""
        with self._translating_errors():
            pipeline = self._client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)  # type: ignore[no-untyped-call]
            return pipeline.execute()

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except redis.AuthenticationError:
            raise InputError(f"Redis at {self.address} refused the login. Check CTRONLINE_REDIS_PASSWORD.") from None
        except redis.RedisError as error:
            cause = str(error).rpartition("caused error: ")[2]  # Without the command, which holds users' data.
            raise UnavailableError(f"Redis at {self.address} failed: {cause[:300]}") from None


def connect_redis(settings: Settings) -> Connection:
    return Connection(settings.redis, settings.redis_password, settings.timeout)
