"""Reading estimates back: the feature client and the HTTP API. And publishing."""

import http.client
import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from urllib.parse import urlencode

from benchmarks.data import fleet_file
from benchmarks.harness import Figure, Run, quickest, run_command
from benchmarks.workers import servers
from ctrstream.features import FeatureClient
from devtools.servers import free_port, is_listening
from tests.deployment import CLIENTS, wait_for


def feature_client(run: Run) -> Iterator[Figure]:
    code = "import time; t = time.perf_counter(); import ctrstream.features; print(time.perf_counter() - t)"
    imported = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))
    yield Figure("Importing the feature client", imported, "s", at_most=0.3)
    with servers(run) as bench:
        for interval in ("day", "hour"):
            with (
                bench.deploy(interval=interval) as deployment,
                FeatureClient(bench.redis.url, deployment.settings.prefix) as client,
            ):
                everyone = [key.decode() for key, _ in bench.fill(deployment, 1000, rounds=1)[0]]
                for name, kind, read, ads in (
                    ("CTRs", "outlook", client.get_many, 100),
                    ("Betas", "beta", client.betas, 500),
                ):
                    keys = [f"{deployment.settings.prefix}:{kind}:{ad_id}" for ad_id in everyone[:ads]]
                    bare, ours = (
                        quickest(call, 1000) for call in (partial(bench.raw.mget, keys), partial(read, everyone[:ads]))
                    )
                    detail = f"{ours * 1e6:.0f} us against {bare * 1e6:.0f} us"
                    yield Figure(
                        f"{ads} {name}, {interval}s, against a bare MGET",
                        ours / bare,
                        "x time",
                        at_most=2,
                        detail=detail,
                    )


def publishing(run: Run) -> Iterator[Figure]:
    with servers(run) as bench:
        for client in CLIENTS:
            flags = ("--kafka", bench.kafka.address, "--kafka-client", client)
            quick = min(run_command("publish", fleet_file(run, 1, 100)[0], *flags).seconds for _ in range(2))
            path, rows = fleet_file(run, 10_000, 50)
            yield Figure(
                f"publish, {rows:,} rows, {client}",
                run_command("publish", path, *flags).seconds,
                "s",
                detail=f"{quick:.2f} s for 100",
            )
        path, rows = fleet_file(run, 20_000, 50)
        yield Figure(f"backfill, {rows:,} days", run_command("backfill", path, "--redis", bench.redis.url).seconds, "s")


def http_api(run: Run) -> Iterator[Figure]:
    with servers(run) as bench:
        for interval, ads in (("day", 100_000), ("hour", 100)):
            with bench.deploy(interval=interval) as deployment:
                ad_ids, port = [key.decode() for key, _ in bench.fill(deployment, ads, rounds=1)[0][:100]], free_port()
                command = [sys.executable, "-m", "ctrstream", "serve", "--port", str(port)]
                with subprocess.Popen(command, env=deployment.environment(), stdout=subprocess.DEVNULL) as server:
                    try:
                        wait_for(partial(is_listening, port), "the API")
                        yield from _time_routes(port, ad_ids, f"{ads:,} ads' {interval}s")
                    finally:
                        server.terminate()


def _time_routes(port: int, ad_ids: list[str], fleet: str) -> Iterator[Figure]:
    connection, one = http.client.HTTPConnection("127.0.0.1", port), urlencode({"ad_id": ad_ids[0]})

    def ask(path: str, body: bytes | None) -> None:
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        if (response := connection.getresponse()).read() and response.status != http.client.OK:
            raise RuntimeError(f"{path} answered {response.status}")

    routes = {
        "one ad's CTR": (f"/api/ctr?{one}", None),
        "100 ads' rows": ("/api/ads", json.dumps({"ad_ids": ad_ids}).encode()),
        "a search": ("/api/ads?search=77", None),
        "a window and forecast": (f"/api/window?{one}", None),
        "open incidents": ("/api/incidents", None),
    }
    for name, request in routes.items():
        first, again = (1000 * quickest(partial(ask, *request), repeats) for repeats in (1, 20))
        yield Figure(f"HTTP, {name}, {fleet}", again, "ms", detail=f"{first:.0f} ms the first time")
