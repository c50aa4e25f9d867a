"""Putting a worker together, and taking it down."""

import gc
import signal
import threading
from contextlib import ExitStack, closing

from ctrstream import brokers
from ctrstream.assembly import make_estimator
from ctrstream.health import Health, serve_health
from ctrstream.logs import log
from ctrstream.metrics import Metrics
from ctrstream.pipeline import Pipeline, load_kernels
from ctrstream.settings import Settings
from ctrstream.sinks.kafka import TopicSink
from ctrstream.sources.kafka import TopicSource
from ctrstream.stores.connection import connect_redis
from ctrstream.stores.keys import keys_of
from ctrstream.stores.layout import claim_layout
from ctrstream.stores.redis import RedisStore
from ctrstream.worker import Worker

_STALL_TIMEOUTS = 4  # A step may wait for Kafka or Redis several times and still be making progress.


def run_worker(settings: Settings) -> None:
    """Work until SIGTERM or SIGINT."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with ExitStack() as resources:
        worker = assemble_worker(settings, resources)
        gc.freeze()  # Otherwise each collection walks all of numba's objects.
        worker.run(stop)
    log.info("Stopped")


def assemble_worker(settings: Settings, resources: ExitStack) -> Worker:
    estimator, keys = make_estimator(settings, threads=1), keys_of(settings)
    metrics, health = Metrics(), Health(_STALL_TIMEOUTS * settings.timeout + 2 * settings.session_timeout)
    server = resources.enter_context(
        serve_health(settings.metrics_host, settings.metrics_port, health, metrics.registry)
    )
    resources.callback(server.shutdown)
    log.info(
        "Starting", extra={"interval": settings.interval, "lag": estimator.lag, "metrics_port": server.server_port}
    )

    redis = resources.enter_context(closing(connect_redis(settings)))
    claim_layout(redis, keys, estimator)
    broker = resources.enter_context(closing(brokers.connect(settings)))
    broker.create_topics([settings.topic(kind) for kind in ("events", "estimates", "alerts", "rejected")])
    load_kernels(estimator)  # Before joining the group, which would wait for us.
    health.progress()

    store = RedisStore(redis, keys, estimator.codec)
    sink = TopicSink(resources.enter_context(closing(broker.producer())), settings)
    source = TopicSource(resources.enter_context(closing(broker.consumer())), settings, list(estimator.calendars))
    return Worker(settings, broker, source, store, Pipeline(estimator, store, sink), metrics, health)
