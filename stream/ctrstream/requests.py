"""HTTP requests that carry a secret, and so follow no redirect."""

import base64
import http.client
import ssl
import urllib.request
from urllib.parse import urlsplit

from ctronline.errors import InputError
from ctrstream.errors import UnavailableError

_MOST_BYTES = 16 << 20


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Endpoint:
    def __init__(
        self, name: str, url: str, authorization: str, timeout: float, tls: ssl.SSLContext | None = None
    ) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise InputError(f"{name} needs a URL like https://HOST:PORT, without a user or password in it.")
        self.name, self._url, self._timeout = f"{name} at {parts.netloc}", url, timeout
        self._headers = {"Authorization": authorization} if authorization else {}
        self._opener = urllib.request.OpenerDirector()
        for handler in (
            urllib.request.ProxyHandler(),
            urllib.request.HTTPHandler(),
            urllib.request.HTTPSHandler(context=tls),
        ):
            self._opener.add_handler(handler)

    def ask(self, path: str = "", form: bytes | None = None) -> tuple[int, bytes]:
        """The status and the body. Raises for a refused login, and for a failure that may pass."""
        try:
            with self._opener.open(
                urllib.request.Request(self._url + path, form, self._headers), timeout=self._timeout
            ) as answer:
                status, body = answer.status, answer.read(_MOST_BYTES)
        except (OSError, http.client.HTTPException) as error:
            kind = (
                InputError
                if isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError)
                else UnavailableError
            )
            raise kind(f"{self.name} failed: {error}") from None
        if status in (401, 403):
            raise InputError(f"{self.name} refused the login, with status {status}.")
        if status >= 500 or status in (408, 429):
            raise UnavailableError(f"{self.name} failed with status {status}.")
        return status, body
