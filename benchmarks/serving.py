"""Reading estimates back: the feature client and the HTTP API. And publishing."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.data import fleet_file
from benchmarks.harness import Figure, Run, quickest, run_command
from benchmarks.service import CLIENTS, servers
from ctrstream.features import FeatureClient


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
                ad_ids = [key.decode() for key, _ in bench.fill(deployment, 1000, rounds=1)[0][:100]]
                keys = [f"{deployment.settings.prefix}:outlook:{ad_id}" for ad_id in ad_ids]
                bare, ours = (
                    quickest(call, 2000) for call in (partial(bench.raw.mget, keys), partial(client.get_many, ad_ids))
                )
                detail = f"{ours * 1e6:.0f} us against {bare * 1e6:.0f} us"
                yield Figure(
                    f"Reading 100 ads' {interval}s, against a bare MGET",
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
