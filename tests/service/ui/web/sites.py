"""Real servers on free ports, and a client for them."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from ctrstream.factory import make_estimator
from ctrstream.local import LocalService
from ctrstream.settings import Settings
from ctrstream.ui.web.app import make_app
from ctrstream.ui.web.fleet import FleetReader
from ctrstream.ui.web.following import RedisFleet
from ctrstream.ui.web.server import listen, serving
from tests.service.ui.web.fleets import EVENTS, feed

TOKEN = "a-token-for-the-tests"


class Reply(NamedTuple):
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Site(NamedTuple):
    url: str

    def ask(self, path, body=None, headers={}, **query):
        """A POST if there is a body. A dictionary is sent as JSON."""
        with closing(HTTPConnection(urlsplit(self.url).netloc, timeout=120)) as connection:
            connection.request(
                "GET" if body is None else "POST",
                f"{path}?{urlencode(query)}",
                json.dumps(body) if isinstance(body, dict) else body,
                {"Content-Type": "application/json"} | headers,
            )
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path, body=None, **query):
        reply = self.ask(path, body, **query)
        assert reply.status == 200, reply.body
        return reply.json


@contextmanager
def site_of(fleet, routers=(), **settings):
    listener = listen(Settings(port=0, **settings))
    with serving(make_app(fleet, listener.access, routers), listener):
        yield Site(listener.url)


def memory_site(events=EVENTS, routers=(), **settings):
    estimator = make_estimator(Settings(**settings))
    service = LocalService(estimator)
    feed(estimator, service.ads, events, groups=(service.groups, service.ads.sums))
    reader = FleetReader(service.ads, service.groups, estimator)
    return site_of(lambda: reader, routers, **settings)


@contextmanager
def redis_site(redis, **stated):
    with closing(RedisFleet(Settings(redis=redis.url, **stated), stated, 0)) as fleet, site_of(fleet) as site:
        yield site


@contextmanager
def command(*arguments, stdout=subprocess.PIPE, **variables):
    """`ctronline` as a process, with these further environment variables."""
    environment = os.environ | variables
    line = [sys.executable, "-m", "ctrstream", *map(str, arguments)]
    with subprocess.Popen(line, stdout=stdout, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


def announced_site(lines):
    return next(Site(found[0]) for line in lines if (found := re.search(r"http://127\.0\.0\.1:\d+/", line)))
