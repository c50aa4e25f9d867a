"""Measuring workers on real Kafka and Redis, and Quix Streams beside them."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from redis import Redis as Client

from benchmarks.data import fleets
from benchmarks.harness import Run, run_peer
from ctrstream.files.writing import table_writer
from ctrstream.settings import Settings
from ctrstream.wire.encoding import json_messages
from devtools.servers import Kafka, Redis
from tests.deployment import QUICK, Deployment, WorkerProcess, wait_for

_DEFAULTS = {name: getattr(Settings(), name) for name in QUICK} | {"group_by": "", "metrics_port": 0, "timeout": 60}
_STAGES = ("decode", "load", "advance", "emit", "save")

Messages = list[tuple[bytes, bytes]]


class Cost(NamedTuple):
    """Seconds for each event."""

    worker: float
    redis: float
    wall: float
    stages: str
    peak: float  # A worker's megabytes.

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
            for part in fleets(self.run, ads, 40 + rounds if interval == "day" else 5 + rounds // 24, interval):
                is_later = pl.col("timestamp").rank("dense", descending=True) <= rounds
                write(part.filter(~is_later))
                later.append(part.filter(is_later))
        deployment.command("backfill", history)
        return [keyed(bucket) for bucket in pl.concat(later).sort("timestamp").partition_by("timestamp")]

    def start(self, deployment: Any, workers: int = 1, **settings: Any) -> list[WorkerProcess]:
        processes = [deployment.worker(**settings).wait_until_reading() for _ in range(workers)]
        wait_for(
            lambda: all(0 < each.get("/metrics")[1].count("consumer_lag{") <= 12 // workers for each in processes),
            "owners",
        )
        return processes

    def cost(self, deployment: Any, processes: list[WorkerProcess], *backlogs: Messages) -> Cost:
        """Of catching up with each backlog in turn."""

        def catch_up() -> None:
            for messages in backlogs:
                expected = _events(processes) + len(messages)
                for each in processes:
                    each.process.send_signal(signal.SIGSTOP)  # So that sending does not compete for the cores.
                started = time.perf_counter()
                deployment.send(messages)
                sending.append(time.perf_counter() - started)
                for each in processes:
                    each.process.send_signal(signal.SIGCONT)
                _wait_for_events(processes, expected)

        sending, count = list[float](), sum(map(len, backlogs))
        cost = self._measure(processes, catch_up, count)
        return cost._replace(wall=cost.wall - sum(sending) / count)

    def cost_at_rate(self, deployment: Any, processes: list[WorkerProcess], messages: Messages, rate: int) -> Cost:
        """They are sent a hundred times a second."""

        def keep_up() -> None:
            producer, topic = deployment.producer(partitioner="murmur2"), deployment.settings.topic("events")
            expected, started, step = _events(processes) + len(messages), time.perf_counter(), rate // 100
            for first in range(0, len(messages), step):
                time.sleep(max(started + first / rate - time.perf_counter(), 0))
                for key, value in messages[first : first + step]:
                    producer.produce(topic, value, key)
                producer.poll(0)
            producer.flush()
            _wait_for_events(processes, expected)

        return self._measure(processes, keep_up, len(messages))

    def cold_cost(self, deployment: Any, messages: Messages, workers: int = 1, **settings: Any) -> Cost:
        """For workers that have just started."""
        processes = self.start(deployment, workers, **settings)
        cost = self.cost(deployment, processes, messages)
        for each in processes:
            each.stop()
        return cost

    def _measure(self, processes: list[WorkerProcess], work: Callable[[], None], events: int) -> Cost:
        def stages() -> Any:
            return np.array([processes[0].metric("stage_seconds_sum", stage=name) for name in _STAGES])

        earlier, before, started = stages(), self._cpu(processes), time.perf_counter()
        work()
        wall, used = time.perf_counter() - started, (self._cpu(processes) - before) / events
        summary = " ".join(
            f"{name} {each:.3g}" for name, each in zip(_STAGES, (stages() - earlier) / events * 1e6, strict=True)
        )
        peak = int(Path(f"/proc/{processes[0].process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        return Cost(used[0], used[1], wall / events, summary, peak)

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


def _events(processes: list[WorkerProcess]) -> int:
    return int(sum(each.metric("events_total") for each in processes))


def _wait_for_events(processes: list[WorkerProcess], expected: int) -> None:
    while _events(processes) < expected:
        time.sleep(0.25)


def keyed(frame: pl.DataFrame) -> Messages:
    return list(zip(frame["ad_id"].cast(pl.Binary).to_list(), json_messages(frame), strict=True))


@contextmanager
def servers(run: Run) -> Iterator[Bench]:
    with Kafka(run.folder / "kafka") as kafka, Redis(run.folder / "redis") as redis:
        yield Bench(run, kafka, redis)
