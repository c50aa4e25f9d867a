"""Putting a worker together, and taking it down."""

import gc
import threading
import time
from contextlib import ExitStack, closing

from ctronline.surface import Want
from ctrstream import brokers
from ctrstream.alerts.outbox import Outbox
from ctrstream.alerts.pager import Pager
from ctrstream.factory import make_decoder, make_estimator
from ctrstream.logs import log
from ctrstream.pipeline import Pipeline, load_kernels
from ctrstream.settings import Settings
from ctrstream.sinks.kafka import TopicSink
from ctrstream.sources.kafka import TopicSource
from ctrstream.stores.layout import claim_layout, layout_of, require_no_eviction
from ctrstream.stores.opening import open_redis
from ctrstream.stores.positioned import PositionedStore
from ctrstream.stores.view import RedisView
from ctrstream.wire import outlook
from ctrstream.worker.health import Health, serve_health
from ctrstream.worker.housekeeping import Housekeeping
from ctrstream.worker.loop import Worker
from ctrstream.worker.metrics import Metrics
from ctrstream.worker.sweeping import Sweeper

_STALL_TIMEOUTS = 4  # A step may wait for Kafka or Redis several times and still be making progress.


def run_worker(settings: Settings, stop: threading.Event) -> None:
    with ExitStack() as resources:
        worker = assemble_worker(settings, resources)
        housekeeping = worker.housekeeping
        if settings.alertmanager:
            pager = Pager(settings, RedisView(housekeeping.redis, housekeeping.keys), worker.metrics.deliveries)
            threading.Thread(
                target=pager.run, args=(stop, lambda: housekeeping.is_leader), name="pager", daemon=True
            ).start()
        gc.freeze()  # Otherwise each collection walks all of numba's objects.
        worker.run(stop)
    log.info("Stopped")


def assemble_worker(settings: Settings, resources: ExitStack) -> Worker:
    estimator, metrics = make_estimator(settings, threads=1), Metrics()  # More cores are used by more workers.
    health = Health(_STALL_TIMEOUTS * settings.timeout + 2 * settings.session_timeout)
    metrics.last_progress.set_function(lambda: time.time() - health.idle_seconds)
    server = resources.enter_context(
        serve_health(settings.metrics_host, settings.metrics_port, health, metrics.registry)
    )
    resources.callback(server.shutdown)
    log.info(
        "Starting", extra={"interval": settings.interval, "lag": estimator.lag, "metrics_port": server.server_port}
    )

    redis, keys = resources.enter_context(open_redis(settings))
    require_no_eviction(redis)
    claim_layout(redis, keys, layout := layout_of(estimator, keys))
    broker = resources.enter_context(closing(brokers.connect(settings)))
    broker.create_topics([settings.topic(kind) for kind in ("events", "estimates", "alerts", "rejected")])
    load_kernels(estimator)  # Before joining the group, which would wait for us.
    health.progress()

    producer, store = resources.enter_context(closing(broker.producer())), PositionedStore(redis, keys, estimator)
    sink, outbox = TopicSink(producer, settings), Outbox(redis, keys, producer, settings.topic("alerts"))
    housekeeping = Housekeeping(
        settings, redis, keys, layout, outbox, Sweeper(settings, estimator, redis, keys, sink), metrics
    )
    source = TopicSource(
        resources.enter_context(closing(broker.consumer())), make_decoder(settings), settings, estimator
    )
    pipeline = Pipeline(estimator, store, sink, Want(outlook=outlook.BUCKETS[settings.interval]))
    return Worker(broker, source, store, pipeline, housekeeping, metrics, health)
