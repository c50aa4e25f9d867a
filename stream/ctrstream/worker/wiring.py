"""Putting a worker together, and taking it down."""

import gc
import threading
import time
from contextlib import ExitStack, closing
from typing import Any

import msgspec

from ctronline.surface import Estimator, Heads, Want
from ctrstream import brokers
from ctrstream.alerts.outbox import Outbox
from ctrstream.alerts.pager import Pager
from ctrstream.brokers.base import describe_events
from ctrstream.brokers.fitted import FittedProducer
from ctrstream.brokers.topics import output_topics, prepare_topics
from ctrstream.factory import make_decoders, make_estimator, read_model_file
from ctrstream.grouping.keeper import GroupKeeper
from ctrstream.grouping.store import GroupStore
from ctrstream.logs import log
from ctrstream.pipeline import Batch, Pipeline, load_kernels
from ctrstream.settings import Settings
from ctrstream.sinks.kafka import TopicSink
from ctrstream.sources.kafka import TopicSource
from ctrstream.sources.merging import Merging
from ctrstream.stores.claims import Claim
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.layout import Source, require_no_eviction
from ctrstream.stores.opening import open_redis
from ctrstream.stores.positioned import PositionedStore
from ctrstream.stores.positions import require_topic_of_positions
from ctrstream.stores.progress import ReadingProgress, SharedFrontier
from ctrstream.stores.redis import RedisStore
from ctrstream.stores.rights import require_redis_rights
from ctrstream.stores.roster import Roster
from ctrstream.stores.sums import RedisSums
from ctrstream.stores.view import RedisView
from ctrstream.wire import outlook
from ctrstream.worker.delays import Delays
from ctrstream.worker.health import Health, serve_health
from ctrstream.worker.housekeeping import GroupKeeping, Housekeeping
from ctrstream.worker.loop import Worker
from ctrstream.worker.metrics import Metrics
from ctrstream.worker.sweeping import Sweeper

_STALL_TIMEOUTS = 4  # A step may wait for Kafka or Redis several times and still be making progress.


def run_worker(settings: Settings, stop: threading.Event) -> None:
    with ExitStack() as resources:
        worker = assemble_worker(settings, resources)
        housekeeping = worker.housekeeping
        if settings.alertmanager:
            ads, groups = (
                RedisView(housekeeping.redis, each) for each in (housekeeping.keys, housekeeping.keys.for_groups)
            )
            pager = Pager(
                settings, ads, groups, lambda: housekeeping.groups.keeper.is_current, worker.metrics.deliveries
            )
            threading.Thread(
                target=pager.run, args=(stop, lambda: housekeeping.is_leader), name="pager", daemon=True
            ).start()
        gc.freeze()  # Otherwise each collection walks all of numba's objects.
        worker.run(stop)
    log.info("Stopped")


def assemble_worker(settings: Settings, resources: ExitStack) -> Worker:
    model_file, metrics, decoders = read_model_file(settings), Metrics(), make_decoders(settings)
    estimator = make_estimator(settings, 1, model_file)  # More cores are used by more workers.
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
    require_redis_rights(redis, keys)
    require_no_eviction(redis)
    claim = Claim.of(settings, estimator, redis, keys, model_file)
    claim.check(redis, keys)
    broker = resources.enter_context(closing(brokers.connect(settings)))
    claim = claim.reading(Source(broker.cluster_id(), settings.topic("events")))
    claim.check(redis, keys)
    prepare_topics(broker, settings)
    require_topic_of_positions(redis, keys, describe_events(broker, settings.event_topics))
    roster = Roster(redis, keys, _shared_settings(settings, claim), settings.settings_version)
    resources.enter_context(closing(roster)).join()
    claim.record(redis, keys)
    load_kernels(estimator)  # Before joining the group, which would wait for us.
    health.progress()

    producer = resources.enter_context(closing(FittedProducer(broker, output_topics(settings))))
    store = PositionedStore(redis, keys, estimator, Heads(estimator.engine, int(settings.heads_megabytes * 2**20)))
    sink, outbox = TopicSink(producer, settings), Outbox(redis, keys, producer, settings.topic("alerts"))
    want = Want(outlook=outlook.BUCKETS[settings.interval])
    unpositioned = RedisStore[Batch](redis, keys, estimator.codec)
    housekeeping = Housekeeping(
        settings,
        redis,
        keys,
        claim,
        roster,
        broker,
        outbox,
        Sweeper(settings, estimator, redis, keys, sink),
        metrics,
        _group_keeping(settings, estimator.for_groups, redis, keys, producer),
        Delays(unpositioned, Pipeline(estimator, unpositioned, sink, want), settings.click_delay == "learn"),
    )
    consumer = resources.enter_context(closing(broker.consumer()))
    merging = Merging(consumer, SharedFrontier(redis, keys).exchange, estimator) if len(decoders) > 1 else None
    source = TopicSource(consumer, decoders, settings, estimator, merging)
    pipeline = Pipeline(estimator, store, sink, want)
    return Worker(broker, source, store, pipeline, housekeeping, metrics, health)


def _group_keeping(
    settings: Settings, estimator: Estimator, redis: Connection, keys: Keys, producer: FittedProducer
) -> GroupKeeping:
    sums, own, sink = RedisSums(redis, keys), keys.for_groups, TopicSink(producer, settings)
    store = GroupStore(estimator, sums, RedisStore[Batch](redis, own, estimator.codec))
    return GroupKeeping(
        GroupKeeper(estimator, sums, store, sink, RedisView(redis, own).active_ids, settings.group_wait),
        ReadingProgress(redis, keys),
        Outbox(redis, own, producer, settings.topic("alerts")),
        Sweeper(settings, estimator, redis, own, sink),
    )


def _shared_settings(settings: Settings, claim: Claim) -> dict[str, Any]:
    """Those in which workers must agree, or an ad's results would depend on which of them had it."""
    names = {
        "group": settings.consumer_group,
        "output_topics": output_topics(settings),
        "group_by": list(settings.group_by),
        "events_topic": list(settings.event_topics),
        "topics": msgspec.json.decode(msgspec.json.encode(settings.topics)),
        "format": settings.format,
    }
    return (
        claim.layout.settings
        | settings.values_in("events")
        | names
        | {"source": msgspec.to_builtins(claim.layout.source)}
    )
