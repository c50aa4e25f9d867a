"""Who may ask, and what a browser may do with the answer."""

import hmac
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ctrstream.ui.web.answers import Json, Problem

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")

# These hold no data. Every other path needs the token, so a new route cannot be left open by mistake.
_PUBLIC = re.compile(r"/(healthz|readyz|openapi\.json|static/.*)?")
_PORT = re.compile(r":\d*\Z")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Access:
    token: str = field(default="", repr=False)
    hosts: Collection[str] | None = LOOPBACK_NAMES  # In lower case. None allows any.


class Guard:
    """It acts before a request's body is read."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self._refusal(scope["path"], Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, path: str, headers: Headers) -> Json | None:
        hosts, token = self._access.hosts, self._access.token
        # Another site can point its own name at loopback (DNS rebinding), but its requests still carry that name.
        if hosts is not None and host_name(headers.get("host", "")) not in hosts:
            return Json(Problem("This Host is not allowed. Use localhost, or add the name to --allowed-hosts."), 403)
        if token and not _PUBLIC.fullmatch(path):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if not (hmac.compare_digest(given.strip().encode(), token.encode()) and scheme.lower() == "bearer"):
                problem = Problem("Send this server's CTRONLINE_TOKEN as `Authorization: Bearer TOKEN`.")
                return Json(problem, 401, {"WWW-Authenticate": "Bearer"})
        return None


def host_name(host: str) -> str:
    """Without the port, which a tunnel may change."""
    return _PORT.sub("", host).lower()
