"""Connecting to one Redis server, a cluster, or a master that Sentinel names."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import RedisClusterException
from redis.retry import Retry

from ctronline.errors import InputError
from ctrstream.errors import UnavailableError

Command = Sequence[bytes | str | int | float]


class _Packer:
    """redis-py would look at every argument three times in Python before handing them to hiredis."""

    @staticmethod
    def pack(name: str, *arguments: Any) -> list[bytes]:
        return [hiredis.pack_command((*name.split(), *arguments))]  # type: ignore[arg-type]


class Connection:
    """Sends commands in one round trip, and turns every failure into one of our own errors."""

    def __init__(self, url: str, password: str = "", timeout: float = 15, sentinels: Sequence[str] = ()) -> None:
        """With `sentinels` (HOST:PORT), the URL's host is the master's name. A cluster is recognised by asking."""
        # Callers decide what to repeat, so the client must not resend on its own.
        options: dict[str, Any] = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "protocol": 2}
        options |= {"retry": Retry(NoBackoff(), 0), "password": password or None}
        try:
            self.address = f"{urlsplit(url).hostname or urlsplit(url).path}:{urlsplit(url).port or 6379}"
            self._client: Any = (
                _through_sentinels(url, sentinels, options) if sentinels else redis.Redis.from_url(url, **options)
            )
        except ValueError:  # Its message could quote a password.
            raise InputError(
                "Redis needs a URL like redis://HOST:6379/0 or rediss://HOST:6379/0, and sentinels HOST:PORT."
            ) from None
        self._client.connection_pool.connection_kwargs["command_packer"] = _Packer
        with self._translating_errors():
            self.clustered = bool(self._client.info("cluster").get("cluster_enabled"))
            if self.clustered:
                self._client.close()
                self._client = redis.RedisCluster.from_url(url, dynamic_startup_nodes=True, **options)

    def send(self, commands: Iterable[Command]) -> list[Any]:
        """Each command's keys must share a slot."""
        with self._translating_errors():
            pipeline = self._client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            return list(pipeline.execute())

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """Keys that share a slot are read at one instant."""
        if not keys:
            return []
        try:
            return list(
                self._client.mget_nonatomic(keys) if self.clustered else self._client.execute_command("MGET", *keys)
            )
        except (redis.RedisError, RedisClusterException) as error:
            raise self._translate(error) from None

    def scan(self, pattern: str) -> Iterator[bytes]:
        with self._translating_errors():
            yield from self._client.scan_iter(pattern, count=1000)

    def memory_reports(self) -> list[dict[str, Any]]:
        """INFO MEMORY of every master."""
        with self._translating_errors():
            if self.clustered:
                return [self._client.info("memory", target_nodes=node) for node in self._client.get_primaries()]
            return [self._client.info("memory")]

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, RedisClusterException) as error:
            raise self._translate(error) from None

    def _translate(self, error: Exception) -> Exception:
        if isinstance(error, redis.AuthenticationError):
            return InputError(f"Redis at {self.address} refused the login. Check CTRONLINE_REDIS_PASSWORD.")
        if isinstance(error, redis.sentinel.MasterNotFoundError):  # Its message lists the connection's settings.
            return UnavailableError(f"No sentinel knows a master for {self.address}.")
        cause = str(error).rpartition("caused error: ")[2]  # Without the command, which holds users' data.
        return UnavailableError(f"Redis at {self.address} failed: {cause[:300]}")


def _through_sentinels(url: str, sentinels: Sequence[str], options: dict[str, Any]) -> Any:
    given = options | parse_url(url)  # type: ignore[no-untyped-call]
    given.pop("port", None)
    given.pop("host", None)
    name = urlsplit(url).netloc.rpartition("@")[2].partition(":")[0]  # Unlike a host name, it keeps its case.
    if given.pop("connection_class", None) is redis.SSLConnection:
        given["ssl"] = True
    for_sentinels = {key: value for key, value in given.items() if key not in ("db", "username", "password")}
    addresses = [urlsplit(f"//{address}") for address in sentinels]
    for_sentinels["password"] = next((each.password for each in addresses if each.password), None)
    finder = redis.Sentinel(
        [(each.hostname or "", each.port or 26379) for each in addresses], sentinel_kwargs=for_sentinels, **given
    )
    return finder.master_for(name)
