"""Workers on real Kafka and Redis, beside Quix Streams."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import confluent_kafka
import numpy as np
import polars as pl
from redis import Redis as Client

from benchmarks.data import fleets
from benchmarks.harness import Figure, Run, run_peer, speed_up
from ctrstream.files.writing import table_writer
from ctrstream.wire.encoding import json_messages
from devtools.servers import Kafka, Redis
from tests.deployment import CLIENTS, Deployment, WorkerProcess, wait_for

_DEFAULTS = {"partitions": 12, "redis_groups": 32, "session_timeout": 10, "timeout": 60}

Messages = list[tuple[bytes, bytes]]


class Cost(NamedTuple):
    """Seconds for each event."""

    worker: float
    redis: float
    wall: float
    stages: str

    @property
    def cpu(self) -> float:
        return self.worker + self.redis


class Bench:
    def __init__(self, run: Run, kafka: Kafka, redis: Redis) -> None:
        self.run, self.kafka, self.redis, self.raw = run, kafka, redis, Client(port=redis.port)

    @contextmanager
    def deploy(self, **settings: Any) -> Iterator[Any]:
        self.raw.flushall()
        addresses = {"kafka": self.kafka.address, "redis": self.redis.url}
        with closing(Deployment(self.run.folder, **addresses | _DEFAULTS | settings)) as deployment:
            yield deployment

    def fill(self, deployment: Any, ads: int, rounds: int) -> list[Messages]:
        """Give every ad a full window and a cloud. Returns the events of the next buckets."""
        interval, history, later = deployment.settings.interval, self.run.folder / "history.parquet", []
        with table_writer(history) as write:
            for part in fleets(self.run, ads, 31 + rounds if interval == "day" else 4, interval):
                is_later = pl.col("timestamp").rank("dense", descending=True) <= rounds
                write(part.filter(~is_later))
                later.append(part.filter(is_later))
        deployment.command("backfill", history)
        return [keyed(bucket) for bucket in pl.concat(later).sort("timestamp").partition_by("timestamp")]

    def cost(
        self, deployment: Any, messages: Messages, workers: int = 1, outcome: str = "accepted", **settings: Any
    ) -> tuple[Cost, float]:
        """Of catching up with a backlog, and a worker's peak megabytes."""
        processes = [deployment.worker(**settings).wait_until_reading() for _ in range(workers)]
        wait_for(
            lambda: all(0 < each.get("/metrics")[1].count("consumer_lag{") <= 12 // workers for each in processes),
            "owners",
        )
        for each in processes:
            each.process.send_signal(signal.SIGSTOP)  # So that sending does not compete for the cores.
        deployment.send(messages)
        before, started = self._cpu(processes), time.perf_counter()
        for each in processes:
            each.process.send_signal(signal.SIGCONT)
        while sum(each.metric("events_total", outcome=outcome) for each in processes) < len(messages):
            time.sleep(0.25)
        wall, used = time.perf_counter() - started, (self._cpu(processes) - before) / len(messages)
        stages = {
            name: processes[0].metric("stage_seconds_sum", stage=name)
            for name in ("decode", "load", "advance", "emit", "save")
        }
        peak = int(Path(f"/proc/{processes[0].process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        for each in processes:
            each.stop()
        summary = " ".join(f"{name} {seconds / len(messages) * 1e6:.3g}" for name, seconds in stages.items())
        return Cost(used[0], used[1], wall / len(messages), summary), peak

    def quix(self, deployment: Any, work: str, warm_up: int, messages: int) -> float:
        where = {
            "kafka": self.kafka.address,
            "topic": deployment.settings.topic("events"),
            "folder": self.run.folder / "quix",
        }
        return float(
            run_peer(
                "quix_app",
                work=work,
                interval=deployment.settings.interval,
                warm_up=warm_up,
                messages=messages,
                **where,
            )["cpu"]
        )

    def _cpu(self, workers: list[WorkerProcess]) -> Any:
        ticks = sum(
            int(n) for each in workers for n in Path(f"/proc/{each.process.pid}/stat").read_text().split()[13:15]
        )
        info: Any = self.raw.info("cpu")
        return np.array([ticks / os.sysconf("SC_CLK_TCK"), info["used_cpu_sys"] + info["used_cpu_user"]])


def keyed(frame: pl.DataFrame) -> Messages:
    return list(zip(frame["ad_id"].cast(pl.Binary).to_list(), json_messages(frame), strict=True))


@contextmanager
def servers(run: Run) -> Iterator[Bench]:
    with Kafka(run.folder / "kafka") as kafka, Redis(run.folder / "redis") as redis:
        yield Bench(run, kafka, redis)


def _described(figure: Figure, cost: Cost) -> Figure:
    return figure._replace(detail=f"{figure.detail} (Redis {cost.redis * 1e6:.3g}; wall us: {cost.stages})")


def one_event_a_bucket(run: Run) -> Iterator[Figure]:
    with servers(run) as bench:
        for interval, ads, targets, limit in (
            ("day", 100_000, (1.5, 3.5), 8000),
            ("hour", 30_000, (None, None), 20_000),
        ):
            with bench.deploy(interval=interval) as deployment:
                rounds = bench.fill(deployment, ads, rounds=2)
                costs = [
                    bench.cost(deployment, each, kafka_client=client)[0]
                    for each, client in zip(rounds, CLIENTS, strict=True)
                ]
                memory: Any = bench.raw.info("memory")
                yield Figure(
                    f"Redis memory for an ad, {interval}s", memory["used_memory_dataset"] / ads, "bytes", at_most=limit
                )
                theirs = bench.quix(deployment, "pybats", len(rounds[0]), sum(map(len, rounds)))
                for client, cost, target in zip(CLIENTS, costs, targets, strict=True):
                    name = f"Worker, {interval}s, {client}, against Quix with PyBATS"
                    yield _described(speed_up(name, cost.cpu, theirs, target), cost)


def raw_events(run: Run) -> Iterator[Figure]:
    """Ads that each get at least 100 events in a second of the worker's time."""
    random, count, now = np.random.default_rng(run.seed), 600_000, int(time.time()) // 3600 * 3_600_000 - 7_200_000
    with servers(run) as bench, bench.deploy(interval="hour") as deployment:
        ad_ids, costs = pl.Series([key.decode() for key, _ in bench.fill(deployment, 300, rounds=1)[0]]), []
        kinds = pl.Series(["impression", "click"]).gather((random.random(count) < 0.02).astype(int))
        frame = pl.DataFrame({"ad_id": ad_ids.gather(random.integers(len(ad_ids), size=count)), "type": kinds})
        earlier = pl.DataFrame({"ad_id": ad_ids}).join(
            pl.DataFrame({"timestamp": now - 3_600_000 * np.arange(75, 0, -1)}), how="cross"
        )
        history = keyed(earlier.sort("timestamp").with_columns(type=pl.lit("impression")))
        bench.cost(deployment, history)
        for number, client in enumerate(CLIENTS):
            messages = keyed(frame.with_columns(timestamp=now + number * count + pl.int_range(count)))
            costs.append(bench.cost(deployment, messages, kafka_client=client)[0])
        theirs = bench.quix(deployment, "counter", len(history), len(history) + count)
        for client, cost, target in zip(CLIENTS, costs, (2, 8), strict=True):
            yield _described(
                speed_up(f"Worker, raw events, {client}, against Quix with a counter", cost.cpu, theirs, target), cost
            )


def resent_hour(run: Run) -> Iterator[Figure]:
    """One ad's hour of a million raw events with ids, sent twice."""
    count, now = 1_000_000, int(time.time()) // 3600 * 3_600_000 - 7_200_000
    number = pl.int_range(count)
    ad_id, kind, event_id = pl.lit("busy"), pl.lit("impression"), number.hash(run.seed).cast(pl.String)
    messages = keyed(pl.select(ad_id=ad_id, type=kind, timestamp=now + 3 * number, event_id=event_id))
    with servers(run) as bench, bench.deploy(interval="hour", kafka_client="confluent") as deployment:
        for name, outcome in (("Raw events with ids, one ad", "accepted"), ("The same, sent again", "duplicate")):
            cost, peak = bench.cost(deployment, messages, outcome=outcome)
            yield Figure(name, cost.cpu * 1e6, "us", detail=f"Redis {cost.redis * 1e6:.3g} us")
            yield Figure("  the worker's peak", peak, "MB", at_most=500)
        memory: Any = bench.raw.info("memory")
        yield Figure("Redis memory for an id", memory["used_memory_dataset"] / count, "bytes")


def latency(run: Run) -> Iterator[Figure]:
    with servers(run) as bench:
        for client in CLIENTS:
            with bench.deploy(kafka_client=client) as deployment:
                backlog, busy, idle = bench.fill(deployment, 40_000, rounds=3)
                top_rate = 1 / bench.cost(deployment, backlog)[0].wall
                deployment.worker().wait_until_reading()
                delays = _delays(deployment, busy, top_rate / 2)
                yield Figure(
                    f"Event to estimate at half the top rate, {client}, p99",
                    np.percentile(delays, 99),
                    "ms",
                    at_most=500,
                    detail=f"{top_rate / 2:,.0f} events a second; median {np.median(delays):.0f} ms",
                )
                delays = _delays(deployment, idle[:200], 15)
                yield Figure(
                    f"Event to estimate when idle, {client}, p99",
                    np.percentile(delays, 99),
                    "ms",
                    at_most=50,
                    detail=f"median {np.median(delays):.0f} ms",
                )


def _delays(deployment: Any, messages: Messages, rate: float) -> list[float]:
    """Milliseconds from handing each event to a producer until a consumer has its row."""
    settings, sent, delays = deployment.settings, dict[bytes, float](), list[float]()
    reader = confluent_kafka.Consumer(
        {"bootstrap.servers": settings.kafka, "group.id": "latency", "enable.auto.commit": False}
    )
    reader.assign(
        [confluent_kafka.TopicPartition(settings.topic("estimates"), p, confluent_kafka.OFFSET_END) for p in range(12)]
    )
    reader.poll(2)
    producer = deployment.producer(**{"partitioner": "murmur2", "linger.ms": 1})
    producer.list_topics(settings.topic("events"))
    producer.produce(settings.topic("rejected"), b"")  # A new producer may wait half a second for its id.
    producer.flush()

    def send() -> None:
        started = time.perf_counter()
        for number, (key, value) in enumerate(messages):
            if (early := started + number / rate - time.perf_counter()) > 0.002:
                time.sleep(early)
            sent[key] = time.perf_counter()
            producer.produce(settings.topic("events"), value, key)
        producer.flush()

    threading.Thread(target=send).start()
    while len(delays) < len(messages):
        if (record := reader.poll(30)) is None:
            raise TimeoutError("No more rows came.")
        if b'"smoothed_ctr":null' in (record.value() or b""):
            delays.append(1000 * (time.perf_counter() - sent[record.key() or b""]))
    reader.close()
    return delays


def two_workers(run: Run) -> Iterator[Figure]:
    with servers(run) as bench, bench.deploy(kafka_client="confluent") as deployment:
        one, two = (
            bench.cost(deployment, each, count)[0] for count, each in enumerate(bench.fill(deployment, 60_000, 2), 1)
        )
        yield speed_up("Two workers against one, by the clock", two.wall, one.wall)


def worker_scale(run: Run) -> Iterator[Figure]:
    cases = [("day", ads, "confluent") for ads in (10_000, 100_000)]
    cases += [(interval, ads, each) for interval, ads in (("day", 1_000_000), ("hour", 20_000)) for each in CLIENTS]
    with servers(run) as bench:
        for interval, ads, client in cases:
            with bench.deploy(interval=interval, kafka_client=client) as deployment:
                cost, peak = bench.cost(deployment, bench.fill(deployment, ads, rounds=1)[0])
                name, detail = (
                    f"A worker's peak, a backlog of {ads:,} ads' {interval}s, {client}",
                    f"{cost.cpu * 1e6:.0f} us of CPU an event",
                )
                yield Figure(name, peak, "MB", at_most=500, detail=detail)
