"""One Alertmanager instance."""

import http.client
import urllib.request
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

import msgspec

from ctronline.errors import InputError
from ctrstream.errors import UnavailableError
from ctrstream.requests import basic


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would turn the POST into a GET, which succeeds and delivers nothing."""

    def redirect_request(self, *_: object, **__: object) -> None:
        raise OSError("it redirects. Give --alertmanager the address that it redirects to")


class Alertmanager:
    def __init__(self, url: str, timeout: float) -> None:
        """A user and password in the URL are sent as basic authentication, and never logged."""
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError("Each Alertmanager needs a URL like http://127.0.0.1:9093.")
        self._address, self._timeout = parts.netloc.rpartition("@")[2], timeout
        self._url = f"{parts.scheme}://{self._address}{parts.path.rstrip('/')}/api/v2/alerts"
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._login = parts.username and basic(unquote(parts.username), unquote(parts.password or ""))

    def post(self, alerts: Sequence[object]) -> None:
        request = urllib.request.Request(self._url, msgspec.json.encode(alerts), {"Content-Type": "application/json"})
        if self._login:
            request.add_unredirected_header("Authorization", self._login)
        try:
            with self._opener.open(request, timeout=self._timeout) as response:
                if response.headers.get_content_type() == "text/html":
                    raise OSError("a web page answered in its place, perhaps a proxy's login")
        except (OSError, http.client.HTTPException) as error:
            raise UnavailableError(f"Alertmanager at {self._address} failed: {error}") from None
