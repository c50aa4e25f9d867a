"""Worker processes on real servers, and ways to see what they did."""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager
from functools import cached_property
from operator import itemgetter

import confluent_kafka
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from prometheus_client.parser import text_string_to_metric_families
from redis import Redis as Client

from ctrstream import brokers
from ctrstream.brokers.base import describe_events
from ctrstream.brokers.topics import output_topics
from ctrstream.errors import UnavailableError
from ctrstream.factory import make_estimator
from ctrstream.pipeline import load_kernels
from ctrstream.settings import load_settings
from ctrstream.stores.opening import open_redis
from ctrstream.stores.positions import read_positions
from ctrstream.stores.view import RedisView
from devtools.servers import Redis, free_port

CLIENTS = ("kafka-python", "confluent")
QUICK = {
    "partitions": 3,
    "redis_groups": 6,
    "session_timeout": 2,
    "timeout": 5,
    "metrics_port": 0,
    "gather_seconds": 0.3,
    "group_wait": 0.3,
    "click_delay": "none",  # Which buckets are complete would depend on the batches.
}


def wait_for(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}"
        time.sleep(0.1)
    return result


def highest_revisions(messages, *key):
    """Also checks that messages with one revision agree."""
    best, seen = {}, {}
    for message in messages:
        identity = tuple(message[name] for name in key)
        if "bucket" in key:
            assert seen.setdefault((identity, message["revision"]), message) == message
        if identity not in best or message["revision"] > best[identity]["revision"]:
            best[identity] = message
    return best


def last_rows(messages):
    """Each row's highest revision, whether or not messages with one revision agree."""
    return {(row["ad_id"], row["bucket"]): row for row in sorted(messages, key=itemgetter("revision"))}


class WorkerProcess:
    def __init__(self, command, environment, log):
        self.log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(command, env=environment, stdout=file, stderr=file)

    def entries(self):
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]

    def wait_until_reading(self):
        def reading():
            assert self.process.poll() is None, self.log.read_text()
            return any(entry["message"] == "Reading" for entry in self.entries())

        wait_for(reading, "a worker to join")
        return self

    def wait_for_refusal(self):
        """The message with which the worker stops."""
        assert self.process.wait(90) == 1, self.log.read_text()
        last = [entry for entry in self.entries() if entry["logger"] == "ctronline"][-1]
        assert "exception" not in last, last["exception"]
        return last["message"]

    def get(self, path):
        port = wait_for(
            lambda: next((e["metrics_port"] for e in self.entries() if "metrics_port" in e), None), "a port"
        )
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""

    def metric(self, name, **labels):
        samples = [s for family in text_string_to_metric_families(self.get("/metrics")[1]) for s in family.samples]
        return sum(s.value for s in samples if s.name == f"ctronline_{name}" and labels.items() <= s.labels.items())

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Deployment:
    def __init__(self, folder, **settings):
        self.folder, self.workers = folder, []
        self.given = {"prefix": f"t{uuid.uuid4().hex[:10]}", "group_by": "campaign", **QUICK, **settings}
        self.settings = load_settings(self.given)
        self.estimator = make_estimator(self.settings)
        load_kernels(self.estimator)  # Once, not in every worker at the same time.

    @cached_property
    def broker(self):
        broker = brokers.connect(load_settings(self.given | {"kafka_client": "confluent"}))
        broker.create_topics([*self.settings.event_topics, *output_topics(self.settings)])
        return broker

    def environment(self, **changes):
        given = {f"CTRONLINE_{name.upper()}": value for name, value in (self.given | changes).items()}
        return os.environ | {name: json.dumps(v) if isinstance(v, dict) else str(v) for name, v in given.items()}

    def command(self, *arguments, status=0, **changes):
        call = [sys.executable, "-m", "ctrstream", *map(str, arguments)]
        changes = {"group_by": ""} | changes if arguments[0] == "run" else changes  # Most files have no labels.
        done = subprocess.run(call, env=self.environment(**changes), capture_output=True, text=True, timeout=1200)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def worker(self, launcher=("-m", "ctrstream"), **changes):
        log = self.folder / f"{self.settings.prefix}-{len(self.workers)}.log"
        self.workers.append(WorkerProcess([sys.executable, *launcher, "worker"], self.environment(**changes), log))
        return self.workers[-1]

    def producer(self, **options):
        assert self.broker
        return confluent_kafka.Producer(
            {"bootstrap.servers": self.settings.kafka, "enable.idempotence": True, "log_level": 0} | options
        )

    def send(self, messages, topic=None, **options):
        """`messages` are (key, value). `options` are librdkafka's, for a producer unlike ours."""
        if options:
            producer = self.producer(**options)
            for key, value in messages:
                producer.produce(topic or self.settings.topic("events"), value, key)
            assert producer.flush(60) == 0
        elif messages:
            self._producer.send(topic or self.settings.topic("events"), *zip(*messages, strict=True))
            self._producer.flush()

    @cached_property
    def _producer(self):
        return self.broker.producer()

    def unread(self):
        """Records that some group of ads lacks, and announcements that are waiting."""
        partitions = describe_events(self.broker, self.settings.event_topics).partitions
        bounds = self.broker.bounds(partitions)
        with open_redis(self.settings) as (redis, keys):
            positions = read_positions(redis, keys, partitions)
            outboxes = [keys.of_partition(group, "outbox", p) for group in range(keys.groups) for p in partitions]
            waiting = sum(redis.send(("HLEN", key) for key in outboxes))
        return waiting + sum(abs(bounds[p].end - max(min(each.offset for each in positions[p]), 0)) for p in partitions)

    def wait_until_read(self, seconds=120):
        def done():
            assert any(worker.process.poll() is None for worker in self.workers), self.workers[-1].log.read_text()
            try:
                return self.unread() == 0
            except UnavailableError:
                return False

        wait_for(done, "the workers to catch up", seconds)

    def read(self, kind, of_groups=False):
        """Of the alerts, either the ads' or the groups'."""
        messages = [json.loads(message.value) for message in self.broker.read_all(self.settings.topic(kind))]
        return [
            each
            for each in messages
            if kind != "alerts" or (each["ad_id"] is None or each["signal"] == "volume") == of_groups
        ]

    def group_rows(self):
        return highest_revisions(self.read("groups"), "group", "bucket")

    def group_incidents(self):
        return highest_revisions(self.read("alerts", of_groups=True), "incident_id")

    def counts(self, ad_id):
        """In its window, once everything has been read."""
        self.wait_until_read()
        with self.view() as view:
            states = self.estimator.codec.decode([ad_id], [view.state(ad_id)])
        return states.window_counts(0)[["impressions", "clicks"]].tolist()

    def rows(self):
        return highest_revisions(self.read("estimates"), "ad_id", "bucket")

    def contested_rows(self):
        """Of ads that several workers write. A refused row may share its revision, until a higher one comes."""
        messages = self.read("estimates")
        last = last_rows(messages)
        standing = [row for row in messages if row["revision"] == last[row["ad_id"], row["bucket"]]["revision"]]
        return highest_revisions(standing, "ad_id", "bucket")

    def incidents(self):
        return highest_revisions(self.read("alerts"), "incident_id")

    @contextmanager
    def view(self):
        with open_redis(self.settings) as (redis, keys):
            yield RedisView(redis, keys)

    def close(self):
        for worker in self.workers:
            worker.kill()


def finish(futures):
    for future in futures.values():
        future.result(30)


def client_of(server):
    return Client(port=server.port, protocol=2, decode_responses=True)


def join_cluster(servers, folder):
    """Three Redis nodes. `servers` starts one, and stops it later."""
    options = ["--cluster-enabled", "yes", "--cluster-node-timeout", "2000", "--cluster-port"]
    nodes = [servers(Redis(folder / f"node{number}", options=[*options, str(free_port())])) for number in range(3)]
    addresses = [node.address for node in nodes]
    subprocess.run(["redis-cli", "--cluster", "create", *addresses, "--cluster-yes"], check=True, capture_output=True)
    wait_for(lambda: all(client_of(node).cluster("info")["cluster_state"] == "ok" for node in nodes), "the cluster")
    return nodes


def configure(admin, topic, name, value):
    entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
    finish(admin.incremental_alter_configs([ConfigResource("topic", topic, incremental_configs=[entry])]))
    asked = ConfigResource("topic", topic)
    wait_for(lambda: admin.describe_configs([asked])[asked].result()[name].value == str(value), "the setting")
