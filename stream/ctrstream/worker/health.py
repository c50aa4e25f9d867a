"""/metrics, /healthz and /readyz."""

import socket
import threading
import time
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, MetricsHandler

from ctronline.errors import InputError


@dataclass
class Health:
    stall_seconds: float
    joined: bool = False
    failing: bool = False  # From a failure until a batch goes through, or nothing is left to read.
    _last_progress: float = field(default_factory=time.monotonic)
    _last_sign_of_life: float = field(default_factory=time.monotonic)

    def progress(self) -> None:
        self._last_progress = self._last_sign_of_life = time.monotonic()

    def waiting(self) -> None:
        """For Kafka or Redis, which a restart would not bring back."""
        self._last_sign_of_life, self.failing = time.monotonic(), True

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._last_progress

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._last_sign_of_life < self.stall_seconds

    @property
    def ready(self) -> bool:
        return self.joined and not self.failing and self.idle_seconds < self.stall_seconds


def serve_health(host: str, port: int, health: Health, metrics: CollectorRegistry) -> ThreadingHTTPServer:
    """Serve from a background thread."""

    class Handler(MetricsHandler):
        registry = metrics
        timeout = 10

        def do_GET(self) -> None:  # noqa: N802
            match urlsplit(self.path).path:
                case "/metrics":
                    super().do_GET()
                case "/healthz":
                    self._answer(health.alive, b"stalled\n")
                case "/readyz":
                    self._answer(health.ready, b"not ready\n")
                case _:
                    self.send_error(HTTPStatus.NOT_FOUND)

        def _answer(self, good: bool, otherwise: bytes) -> None:
            self.send_response(HTTPStatus.OK if good else HTTPStatus.SERVICE_UNAVAILABLE)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"ok\n" if good else otherwise)

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(f"Cannot serve metrics on {host}:{port}: {error.strerror}. Try --metrics-port 0.") from None
    threading.Thread(target=server.serve_forever, name="health", daemon=True).start()
    return server
