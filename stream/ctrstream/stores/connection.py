"""Connecting to one Redis server, a cluster, or a master that Sentinel names."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import AskError, RedisClusterException, TryAgainError
from redis.retry import Retry

from ctronline.errors import InputError
from ctrstream.errors import UnavailableError

_REJOIN_SECONDS = 2.0

Command = Sequence[bytes | str | int | float]


class _SlotMovingError(UnavailableError):
    pass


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
        options["driver_info"] = None  # Proxies hang up on the command that would name the client.
        try:
            self.address = f"{urlsplit(url).hostname or urlsplit(url).path}:{urlsplit(url).port or 6379}"
            self._client: Any = (
                _through_sentinels(url, sentinels, options) if sentinels else redis.Redis.from_url(url, **options)
            )
            pool = self._client.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # Shows an unknown option before it is too late to name it.
        except (ValueError, TypeError, redis.RedisError):  # Its message could quote a password.
            raise InputError(
                "Redis needs a URL like redis://HOST:6379/0, or for TLS rediss://HOST:6379/0, with only redis-py's "
                "options after a '?'. Sentinels are HOST:PORT."
            ) from None
        pool.connection_kwargs["command_packer"] = _Packer
        self._join_cluster = partial(redis.RedisCluster.from_url, url, dynamic_startup_nodes=True, **options)
        self.clustered, self._rejoin_due = False, 0.0
        with self._translating_errors():
            if self._is_cluster():
                self._client.close()
                self._client, self.clustered = self._join_cluster(), True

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
            raise self._failed(error) from None

    def get_each(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """As `get_many`, for values that need not agree. It also works while a slot's keys lie on two nodes."""
        try:
            return self.get_many(keys)
        except _SlotMovingError:
            return self.send(("GET", key) for key in keys)

    def scan(self, pattern: str) -> Iterator[bytes]:
        with self._translating_errors():
            yield from self._client.scan_iter(pattern, count=1000)

    def memory_reports(self) -> list[dict[str, Any]]:
        """INFO MEMORY of every master. None of them where this user, or a proxy, does not allow it."""
        with self._translating_errors():
            if self.clustered:
                with suppress(redis.ResponseError):
                    return [self._client.info("memory", target_nodes=node) for node in self._client.get_primaries()]
            elif report := self._if_offered("INFO", "memory"):
                return [report]
        return []

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, RedisClusterException) as error:
            raise self._failed(error) from None

    def _is_cluster(self) -> bool:
        """A cluster's client needs this command anyway, so no user needs a right only for being asked."""
        return self._if_offered("CLUSTER SLOTS") is not None

    def _if_offered(self, *command: str) -> Any:
        try:
            return self._client.execute_command(*command)
        except redis.ResponseError:
            return None
        except redis.ConnectionError:  # Some proxies hang up on a command that they lack.
            self._client.ping()
            return None

    def _start_afresh(self) -> None:
        """The address may lead to another node by now: a new master, or a cluster whose nodes have all moved."""
        if not self.clustered:
            self._client.connection_pool.disconnect(inuse_connections=False)
        elif time.monotonic() >= self._rejoin_due:
            self._rejoin_due = time.monotonic() + _REJOIN_SECONDS
            with suppress(redis.RedisError, RedisClusterException):  # The nodes that we know may still do.
                self._client = self._join_cluster()

    def _failed(self, error: Exception) -> Exception:
        if isinstance(error, TryAgainError | AskError) or "TTL exhausted" in str(error):
            return _SlotMovingError(f"Redis at {self.address} is moving a slot between nodes.")
        self._start_afresh()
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
    if login := next((each for each in addresses if each.password), None):
        for_sentinels |= {"username": unquote(login.username or "") or None, "password": unquote(login.password or "")}
    finder = redis.Sentinel(
        [(each.hostname or "", each.port or 26379) for each in addresses], sentinel_kwargs=for_sentinels, **given
    )
    return finder.master_for(name)
