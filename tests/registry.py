"""A schema registry and an OAuth server, as far as their clients need. Confluent's serializers register with it."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.serialization import MessageField, SerializationContext

VALUE = SerializationContext("any", MessageField.VALUE)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, parts = self.server, list(map(unquote, urlsplit(self.path).path.split("/")[1:]))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if server.is_down or (server.login and self.headers["Authorization"] != server.login):
            status, answer = 503 if server.is_down else 401, {}
        elif parts == ["token"]:
            server.forms.append(body.decode())
            status, answer = 200, {"access_token": _unsigned_token(), "expires_in": 3600}
        else:
            answer = server.find(parts, json.loads(body) if body else None)
            status, answer = (200, answer) if answer else (404, {"error_code": 40403, "message": "Not found"})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


def _unsigned_token():
    parts = {"alg": "none"}, {"sub": "worker", "iat": int(time.time()), "exp": int(time.time()) + 3600}
    return "".join(base64.urlsafe_b64encode(json.dumps(each).encode()).decode().rstrip("=") + "." for each in parts)


class FakeRegistry(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.schemas, self.forms, self.is_down, self.login = [], [], False, None
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def client(self):
        return SchemaRegistryClient({"url": self.url})

    def find(self, parts, posted):
        if parts[0] == "schemas":
            return next((each for each in self.schemas if each["id"] == int(parts[2])), None)
        own = [each for each in self.schemas if parts[0] == "subjects" and each["subject"] == parts[1]]
        if not posted:
            return next((each for each in own if str(each["version"]) == parts[-1]), None)
        if not any(each["schema"] == posted["schema"] for each in own):
            own.append(posted | {"id": len(self.schemas) + 1, "subject": parts[1], "version": len(own) + 1})
            self.schemas.append(own[-1])
        return next(each for each in own if each["schema"] == posted["schema"])
