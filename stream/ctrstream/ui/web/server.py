"""Listening, and running the app beside the caller's own work."""

import errno
import ipaddress
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import uvicorn
from fastapi import FastAPI
from msgspec.structs import replace

from ctronline.errors import InputError
from ctrstream.settings import Settings
from ctrstream.ui.web.guard import LOOPBACK_NAMES, Access, host_name

_TOKEN = re.compile(r"[!-~]{16,1024}")
_MAKE_TOKEN = "Set CTRONLINE_TOKEN, for example to the output of `openssl rand -hex 24`."


class Listener(NamedTuple):
    socket: socket.socket
    access: Access

    @property
    def url(self) -> str:
        address, port = self.socket.getsockname()[:2]
        return f"http://{_as_in_url(address)}:{port}/"


def access_for(address: str, settings: Settings) -> Access:
    """The rules for serving on this IP address. Raises `InputError` where that would be unsafe."""
    token = settings.token.strip()  # A file of secrets often ends in a line break.
    if settings.token and not _TOKEN.fullmatch(token):
        raise InputError(f"The token must be 16 to 1,024 ASCII characters without spaces. {_MAKE_TOKEN}")
    if ipaddress.ip_address(address).is_loopback:
        names = (_as_in_url(address), settings.host, *settings.allowed_hosts)
        return Access(token, {*LOOPBACK_NAMES, *map(host_name, names)})
    if not token:
        raise InputError(f"Other machines can reach {settings.host}, so serving there needs a token. {_MAKE_TOKEN}")
    return Access(token, None)


def listen(settings: Settings, *, or_free_port: bool = False) -> Listener:
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        access = access_for(str(address[0]), settings)
        listening = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if or_free_port and getattr(error, "errno", None) == errno.EADDRINUSE:
            return listen(replace(settings, port=0))
        raise InputError(
            f"Cannot listen on {settings.host} port {settings.port}: {error}. Choose another address or --port."
        ) from None
    # Connections inherit this. Without it, a body waits for the client to acknowledge the headers.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Listener(listening, access)


@contextmanager
def serving(app: FastAPI, listener: Listener) -> Iterator[None]:
    """Requests that come before the server's thread is ready wait in the socket's queue."""
    server = uvicorn.Server(
        uvicorn.Config(app, ws="none", lifespan="off", log_config=None, access_log=False, timeout_graceful_shutdown=3)
    )
    thread = threading.Thread(target=server.run, args=([listener.socket],), name="web", daemon=True)
    with listener.socket:
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()


def _as_in_url(address: str) -> str:
    return f"[{address}]" if ":" in address else address
