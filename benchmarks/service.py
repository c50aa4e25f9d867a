"""Workers on real Kafka and Redis, beside Quix Streams."""

import json
import threading
import time
import zlib
from collections.abc import Iterator
from itertools import chain, count, islice, starmap
from operator import itemgetter
from typing import Any

import confluent_kafka
import numpy as np
import polars as pl

from benchmarks.harness import Figure, Run, speed_up
from benchmarks.workers import Cost, Messages, keyed, servers
from ctronline.events.timestamps import parse_timestamp
from ctronline.state.heads import Heads
from tests.deployment import CLIENTS
from tests.registry import FakeRegistry
from tests.serializers import MAPPING, serializer


def _described(figure: Figure, cost: Cost) -> Figure:
    detail = f"(Redis {cost.redis * 1e6:.3g}; wall us: {cost.stages}; peak {cost.peak:.0f} MB)"
    return figure._replace(detail=f"{figure.detail} {detail}".strip())


def _in_microseconds(name: str, cost: Cost) -> Figure:
    return _described(Figure(name, cost.cpu * 1e6, "us"), cost)


def one_event_a_bucket(run: Run) -> Iterator[Figure]:
    """The steady state is a whole storing period, in which each ad settles its rows and stores its cloud."""
    with servers(run) as bench:
        for interval, ads, limit in (("day", 60_000, 5000), ("hour", 20_000, 12_000)):
            with bench.deploy(interval=interval) as deployment:
                period = deployment.estimator.pace.storing_period
                rounds, costs = iter(bench.fill(deployment, ads, rounds=2 * (period + 1))), []
                for client in CLIENTS:
                    (worker,) = workers = bench.start(deployment, kafka_client=client)
                    cold = bench.cost(deployment, workers, next(rounds))
                    yield _in_microseconds(f"A cold worker, {interval}s, {client}", cold)
                    costs.append(bench.cost(deployment, workers, *islice(rounds, period)))
                    worker.stop()
                memory: Any = bench.raw.info("memory")
                yield Figure(
                    f"Redis memory for an ad, {interval}s", memory["used_memory_dataset"] / ads, "bytes", at_most=limit
                )
                theirs = bench.quix(deployment, "pybats", ads * (period + 1) // 2, ads * (period + 1) // 2 + 60_000)
                for client, cost, target in zip(CLIENTS, costs, (2, 4), strict=True):
                    name = f"Worker, {interval}s, {client}, against Quix with PyBATS"
                    yield _described(speed_up(name, cost.cpu, theirs, target), cost)


def harder_fleets(run: Run) -> Iterator[Figure]:
    """Cases in which heads help less, with confluent-kafka."""
    random = np.random.default_rng(run.seed)
    with servers(run) as bench:
        for interval, ads in (("day", 30_000), ("hour", 8_000)):
            with bench.deploy(interval=interval, kafka_client="confluent") as deployment:
                period = deployment.estimator.pace.storing_period
                rounds = bench.fill(deployment, ads, rounds=3 * (period + 1))
                quarter = ads * Heads.bytes_of_one(deployment.estimator.engine) >> 22
                cases = {"a fleet of four times the budget": (rounds[: period + 1], {"heads_megabytes": quarter})}
                cases["5% of events late"] = (_with_late_events(rounds[period + 1 : 2 * period + 2], random), {})
                if interval == "day":
                    restated = [[(key, _restating(value)) for key, value in each] for each in rounds]
                    weeks = [list(chain(*restated[day - 6 : day + 1])) for day in range(2 * period + 2, len(rounds))]
                    cases["the last 7 days restated daily"] = ([sorted(week, key=itemgetter(0)) for week in weeks], {})
                for name, (backlogs, settings) in cases.items():
                    (worker,) = workers = bench.start(deployment, **settings)
                    bench.cost(deployment, workers, backlogs[0])
                    yield _in_microseconds(
                        f"Worker, {interval}s, {name}", bench.cost(deployment, workers, *backlogs[1:])
                    )
                    worker.stop()


def with_groups(run: Run) -> Iterator[Figure]:
    """Both fleets' events have the labels, of 200 campaigns and 20 placements."""

    def labelled(key: bytes, event: bytes) -> tuple[bytes, bytes]:
        number = zlib.crc32(key)
        return key, event[:-1] + b',"labels":{"campaign":"c%d","placement":"p%d"}}' % (number % 200, number // 200 % 20)

    with servers(run) as bench:
        costs = []
        for group_by in ("", "campaign,placement"):
            with bench.deploy(kafka_client="confluent", group_by=group_by) as deployment:
                rounds = [list(starmap(labelled, each)) for each in bench.fill(deployment, 30_000, rounds=10)]
                workers = bench.start(deployment)
                bench.cost(deployment, workers, *rounds[:2])
                costs.append(bench.cost(deployment, workers, *rounds[2:]))
        yield _described(
            Figure("Worker with two labels' groups, against none", costs[1].cpu / costs[0].cpu, "x CPU", at_most=1.3),
            costs[1],
        )


def _with_late_events(rounds: list[Messages], random: np.random.Generator) -> list[Messages]:
    """Each comes two buckets late, or at the end."""
    backlogs: list[Messages] = [[] for _ in rounds]
    for number, messages in enumerate(rounds):
        for message, is_late in zip(messages, random.random(len(messages)) < 0.05, strict=True):
            backlogs[min(number + 2 * is_late, len(rounds) - 1)].append(message)
    return [backlog[::-1] for backlog in backlogs]


def _restating(event: bytes) -> bytes:
    return event[:-1] + b',"mode":"replace"}'


def raw_events(run: Run) -> Iterator[Figure]:
    """Of 20,000 hourly ads with full windows, whose traffic follows Zipf's law."""
    ads, backlog, rate, random = 20_000, 1_500_000, 5000, np.random.default_rng(run.seed)
    with servers(run) as bench, bench.deploy(interval="hour") as deployment:
        (last,) = bench.fill(deployment, ads, rounds=1)
        ad_ids, shares = pl.Series([key.decode() for key, _ in last]).shuffle(run.seed), 1 / np.arange(1, len(last) + 1)
        clock = count(parse_timestamp(json.loads(last[0][1])["timestamp"])[0] + 1)

        def events(size: int, with_ids: bool = False) -> Messages:
            frame = pl.select(
                ad_id=ad_ids.gather(random.choice(len(last), size, p=shares / shares.sum())),
                type=pl.Series(["impression", "click"]).gather((random.random(size) < 0.02).astype(int)),
                timestamp=pl.Series(list(islice(clock, size))),
            )
            return keyed(frame.with_columns(event_id=pl.col("timestamp").hash().cast(pl.String)) if with_ids else frame)

        costs = {}
        for client in CLIENTS:
            (worker,) = workers = bench.start(deployment, kafka_client=client)
            bench.cost(deployment, workers, events(backlog // 3))
            costs["as a backlog", client] = bench.cost(deployment, workers, events(backlog))
            costs[f"at {rate:,} a second", client] = bench.cost_at_rate(deployment, workers, events(29 * rate), rate)
            with_ids = bench.cost(deployment, workers, events(backlog // 3, with_ids=True))
            yield _in_microseconds(f"Raw events with ids, as a backlog, {client}", with_ids)
            worker.stop()
        theirs = bench.quix(deployment, "counter", backlog // 3, backlog)
        for ((case, client), cost), target in zip(costs.items(), (1.3, 0.8, 4, 1.5), strict=True):
            yield _described(
                speed_up(f"Raw events {case}, {client}, against a counter", cost.cpu, theirs, target), cost
            )


def formats(run: Run) -> Iterator[Figure]:
    """The same raw events of 2,000 ads in each format, with a nested id and type words."""
    random, size, costs = np.random.default_rng(run.seed), 50_000, dict[tuple[str, str], float]()
    now = int(time.time()) // 3600 * 3_600_000 - 3_600_000
    events = [
        (f"ad-{ad}", now + n, "AD_VIEW" if n % 50 else "AD_CLICK") for n, ad in enumerate(random.zipf(1.2, size) % 2000)
    ]
    with servers(run) as bench, FakeRegistry() as registry:
        for name in ("json", "json-schema", "avro", "protobuf"):
            write = serializer(name, registry)
            messages = [(event[0].encode(), write(*event)) for event in events]
            for client in CLIENTS:
                with bench.deploy(
                    interval="hour", format=name, registry=registry.url, kafka_client=client, **MAPPING
                ) as deployment:
                    workers = bench.start(deployment)
                    bench.cost(deployment, workers, messages)
                    costs[name, client] = (cost := bench.cost(deployment, workers, 8 * messages)).cpu
                yield _described(
                    Figure(
                        f"Raw events as {name}, {client}, against JSON",
                        cost.cpu / costs["json", client],
                        "x CPU",
                        at_most=2,
                    ),
                    cost,
                )


def resent_hour(run: Run) -> Iterator[Figure]:
    """One ad's hour of a million raw events with ids, sent twice."""
    size, now = 1_000_000, int(time.time()) // 3600 * 3_600_000 - 7_200_000
    number = pl.int_range(size)
    ad_id, kind, event_id = pl.lit("busy"), pl.lit("impression"), number.hash(run.seed).cast(pl.String)
    messages = keyed(pl.select(ad_id=ad_id, type=kind, timestamp=now + 3 * number, event_id=event_id))
    with servers(run) as bench, bench.deploy(interval="hour", kafka_client="confluent") as deployment:
        for name in ("Raw events with ids, one ad", "The same, sent again"):
            yield _in_microseconds(name, cost := bench.cold_cost(deployment, messages))
            yield Figure("  the worker's peak", cost.peak, "MB", at_most=500)
        memory: Any = bench.raw.info("memory")
        yield Figure("Redis memory for an id", memory["used_memory_dataset"] / size, "bytes")


def latency(run: Run) -> Iterator[Figure]:
    with servers(run) as bench:
        for client in CLIENTS:
            with bench.deploy(kafka_client=client) as deployment:
                backlog, busy, idle = bench.fill(deployment, 40_000, rounds=3)
                top_rate = 1 / bench.cost(deployment, bench.start(deployment), backlog).wall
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
            bench.cold_cost(deployment, each, workers)
            for workers, each in enumerate(bench.fill(deployment, 60_000, 2), 1)
        )
        yield speed_up("Two workers against one, by the clock", two.wall, one.wall)


def worker_scale(run: Run) -> Iterator[Figure]:
    cases = [("day", ads, "confluent") for ads in (10_000, 100_000)]
    cases += [(interval, ads, each) for interval, ads in (("day", 1_000_000), ("hour", 100_000)) for each in CLIENTS]
    with servers(run) as bench:
        for interval, ads, client in cases:
            with bench.deploy(interval=interval, kafka_client=client) as deployment:
                cost = bench.cold_cost(deployment, bench.fill(deployment, ads, rounds=1)[0])
                heads = ads * Heads.bytes_of_one(deployment.estimator.engine)
                name, detail = (
                    f"A worker's peak, a backlog of {ads:,} ads' {interval}s, {client}",
                    f"{cost.cpu * 1e6:.0f} us of CPU an event",
                )
                yield Figure(name, cost.peak, "MB", at_most=min(1024, heads >> 20) + 500, detail=detail)
