"""The optional client, confluent-kafka. It takes about a tenth of the CPU."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import compress, count
from operator import add, itemgetter
from typing import Any, Literal

import confluent_kafka as kafka
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from ctronline.errors import InputError
from ctrstream.brokers.base import (
    USUAL_BATCH_BYTES,
    Bounds,
    Description,
    Message,
    Messages,
    Progress,
    last_places,
    locate,
    number_of,
    replica_choices,
)
from ctrstream.brokers.renewal import renewing
from ctrstream.brokers.tokens import token_source
from ctrstream.errors import MissingTopicError, TooLargeError, UnavailableError
from ctrstream.settings import Settings

_REFUSALS = {
    *("_AUTHENTICATION", "_INVALID_ARG", "_SSL", "SASL_AUTHENTICATION_FAILED", "TOPIC_EXCEPTION"),
    *("TOPIC_AUTHORIZATION_FAILED", "GROUP_AUTHORIZATION_FAILED", "CLUSTER_AUTHORIZATION_FAILED"),
    *("INVALID_REPLICATION_FACTOR", "INVALID_SESSION_TIMEOUT", "_BAD_COMPRESSION", "_NOT_IMPLEMENTED"),
}
_PASSING = {
    "MSG_SIZE_TOO_LARGE": TooLargeError,
    "RECORD_LIST_TOO_LARGE": TooLargeError,
    "UNKNOWN_TOPIC_OR_PART": MissingTopicError,
}


@contextmanager
def _translating_errors(settings: Settings) -> Iterator[None]:
    try:
        yield
    except KafkaException as failure:
        error = failure.args[0]
        if error.name() in _REFUSALS or error.fatal():
            raise InputError(f"Kafka at {settings.kafka} refused: {error.str()}") from None
        raise _PASSING.get(error.name(), UnavailableError)(f"Kafka at {settings.kafka} failed: {error.str()}") from None
    except (TimeoutError, BufferError):
        raise UnavailableError(f"Kafka at {settings.kafka} did not answer in time.") from None


def _connection_options(settings: Settings) -> dict[str, Any]:
    options = {
        "bootstrap.servers": settings.kafka,
        "client.id": "ctronline",
        "security.protocol": settings.kafka_security,
        "ssl.ca.location": settings.kafka_ca_file,
        "ssl.certificate.location": settings.kafka_cert_file,
        "ssl.key.location": settings.kafka_key_file,
        "ssl.key.password": settings.kafka_key_password,
        "reconnect.backoff.max.ms": 2000,
        "topic.metadata.refresh.interval.ms": 10_000,  # Added partitions are noticed within this time.
        "logger": logging.getLogger("confluent_kafka"),
    }
    if tokens := token_source(settings):
        options["sasl.mechanism"], options["oauth_cb"] = "OAUTHBEARER", lambda _: tokens()
    elif settings.kafka_security.startswith("sasl"):
        options["sasl.mechanism"] = settings.kafka_sasl_mechanism
        options["sasl.username"], options["sasl.password"] = settings.kafka_username, settings.kafka_password
    return {name: value for name, value in options.items() if value} | settings.kafka_options


def _reader_options(settings: Settings) -> dict[str, Any]:
    # A prefetched record takes several times its size, and a whole fetch may come on top of the queue.
    sizes = {"queued.min.messages": 40_000, "queued.max.messages.kbytes": 4 << 10, "fetch.max.bytes": 2 << 20}
    return (
        sizes
        | {"fetch.queue.backoff.ms": 10}
        | _connection_options(settings)
        | {
            "group.id": settings.consumer_group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
        }
    )


class ConfluentBroker:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._wait, self._errors = settings, settings.timeout, list[KafkaError]()
        with _translating_errors(settings):
            self._renew_admin()
            try:
                self._admin.list_topics(timeout=self._wait)
            except KafkaException:
                self._admin.poll(0)  # The callback knows why.
                if causes := [error for error in self._errors if error.name() in _REFUSALS]:
                    raise KafkaException(causes[0]) from None
                raise

    def create_topics(self, topics: Collection[str]) -> None:
        with self._administering():
            for topic in set(topics) - set(self._admin.list_topics(timeout=self._wait).topics):
                for replicas in replica_choices(self._settings.replication):
                    asked = NewTopic(topic, self._settings.partitions, replicas)
                    future = self._admin.create_topics([asked], request_timeout=self._wait)[topic]
                    if _failure(future) != "INVALID_REPLICATION_FACTOR":
                        break
                if _failure(future) != "TOPIC_ALREADY_EXISTS":
                    future.result()
            deadline = time.monotonic() + self._wait
            while set(topics) - set(self._admin.list_topics(timeout=self._wait).topics) and time.monotonic() < deadline:
                time.sleep(0.05)

    def describe(self, topic: str) -> Description:
        with self._administering():
            self._admin.poll(0)
            self._errors.clear()
            found = self._admin.describe_topics(kafka.TopicCollection([topic]), request_timeout=self._wait)[
                topic
            ].result()
        halves = found.topic_id.get_most_significant_bits(), found.topic_id.get_least_significant_bits()
        return Description("".join(f"{half % 2**64:016x}" for half in halves) * any(halves), len(found.partitions))

    def cluster_id(self) -> str:
        with self._administering():
            return str(self._admin.describe_cluster(request_timeout=self._wait).result().cluster_id)

    def topic_settings(self, topic: str) -> Mapping[str, str]:
        with self._administering():
            asked = ConfigResource(ConfigResource.Type.TOPIC, topic)
            (future,) = self._admin.describe_configs([asked], request_timeout=self._wait).values()
            if _failure(future) == "TOPIC_AUTHORIZATION_FAILED":
                return {}
            return {name: entry.value for name, entry in future.result().items()}

    def rights(self, kind: Literal["topic", "group"], name: str) -> Collection[str] | None:
        options: dict[str, Any] = {"include_authorized_operations": True, "request_timeout": self._wait}
        with self._administering():
            if kind == "topic":
                future = self._admin.describe_topics(kafka.TopicCollection([name]), **options)[name]
            else:
                future = self._admin.describe_consumer_groups([name], **options)[name]
            if _failure(future).endswith("AUTHORIZATION_FAILED"):
                return ()
            if _failure(future) in ("UNKNOWN_TOPIC_OR_PART", "GROUP_ID_NOT_FOUND"):
                return None
            return [each.name for each in future.result().authorized_operations or ()] or None

    def bounds(self, partitions: Collection[int]) -> dict[int, Bounds]:
        chosen = [TopicPartition(*locate(self._settings.event_topics, number)) for number in partitions]
        if not chosen:
            return {}
        with self._administering():
            firsts, ends = self._first_and_end_offsets(chosen)
            asked = kafka.ConsumerGroupTopicPartitions(self._settings.consumer_group, chosen)
            (future,) = self._admin.list_consumer_group_offsets([asked], request_timeout=self._wait).values()
            committed = {each: each.offset for each in future.result().topic_partitions if each.offset >= 0}
        return {
            number: Bounds(firsts[each], ends[each], committed.get(each))
            for number, each in zip(partitions, chosen, strict=True)
        }

    def read_all(self, topic: str, last: int | None = None) -> Iterator[Message]:
        chosen = [TopicPartition(topic, number) for number in range(self.describe(topic).partitions)]
        options = _reader_options(self._settings) | {"fetch.wait.max.ms": 50, "auto.offset.reset": "earliest"}
        with self._administering(), closing(kafka.Consumer(options)) as reader:
            firsts, ends = ([found[each] for each in chosen] for found in self._first_and_end_offsets(chosen))
            unfinished = {number for number, first in enumerate(firsts) if first < ends[number]}
            reader.assign(
                [TopicPartition(topic, p, max(firsts[p], ends[p] - last) if last else firsts[p]) for p in unfinished]
            )
            while unfinished:
                if (first := reader.poll(self._wait)) is None:
                    raise TimeoutError
                records = [first, *reader.consume(10_000, 0)]
                for message, error in zip(_messages(records), map(kafka.Message.error, records), strict=True):
                    if error and error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    if error or message.offset >= ends[message.partition]:
                        unfinished.discard(message.partition)
                    else:
                        yield message

    def consumer(self) -> "_Consumer":
        with _translating_errors(self._settings):
            return _Consumer(self._settings)

    def producer(self, batch_bytes: int = USUAL_BATCH_BYTES) -> "_Producer":
        with _translating_errors(self._settings):
            return _Producer(self._settings, batch_bytes)

    def close(self) -> None:
        del self._admin

    def _administering(self) -> AbstractContextManager[None]:
        return renewing(_translating_errors(self._settings), self._renew_admin)

    def _renew_admin(self) -> None:
        options: dict[str, Any] = _connection_options(self._settings) | {"error_cb": self._errors.append}
        self._admin = AdminClient(options)

    def _first_and_end_offsets(self, partitions: list[TopicPartition]) -> Iterator[dict[TopicPartition, int]]:
        for spec in (OffsetSpec.earliest(), OffsetSpec.latest()):  # type: ignore[no-untyped-call]
            futures = self._admin.list_offsets(dict.fromkeys(partitions, spec), request_timeout=self._wait)
            yield {each: future.result().offset for each, future in futures.items()}


def _failure(future: Any) -> str:
    """Waits, and gives the error's name if there is one."""
    return str(failure.args[0].name()) if (failure := future.exception()) else ""


def _messages(records: Sequence[Any], topics: Sequence[str] = ()) -> Messages:
    record: Any = kafka.Message
    partitions, offsets, timestamps, values = (
        map(field, records) for field in (record.partition, record.offset, record.timestamp, record.value)
    )
    if len(topics) > 1:
        firsts = {topic: number_of(topics, topic, 0) for topic in topics}
        partitions = map(add, partitions, map(firsts.__getitem__, map(record.topic, records)))
    return Messages.of(partitions, offsets, map(itemgetter(1), timestamps), list(values))


class _Consumer:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._topics = settings, settings.event_topics
        self.joined = self._positioned = False
        self._next_offsets: dict[int, int] = {}
        timing = {
            "session.timeout.ms": int(settings.session_timeout * 1000),
            "heartbeat.interval.ms": int(settings.session_timeout * 100),
        }
        # With "error", a position that Kafka lacks is reported. A silent jump would lose or repeat events.
        self._client = kafka.Consumer(_reader_options(settings) | timing | {"auto.offset.reset": "error"})
        self._client.subscribe(
            list(self._topics), on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked
        )

    def poll(self, limit: int, seconds: float) -> Messages | None:
        with _translating_errors(self._settings):
            first = self._client.poll(seconds)  # `consume` would wait out the time for a full batch.
            records = [first, *(self._client.consume(limit - 1, 0) if limit > 1 else ())] if first is not None else []
            errors = list(map(kafka.Message.error, records))
            if failures := [error for error in filter(None, errors) if error.code() != KafkaError._PARTITION_EOF]:
                self._positioned = False
                if failures[0].code() != KafkaError._AUTO_OFFSET_RESET:
                    raise KafkaException(failures[0])
        if not self._positioned:
            return None
        messages = _messages(records, self._topics)
        # The client's own position may be stale just after a seek. The notice of a partition's end has the next offset,
        # past any transaction markers.
        for partition, last in last_places(messages.partitions).items():
            self._next_offsets[partition] = int(messages.offsets[last]) + (not errors[last])
        return messages.without(list(compress(count(), errors))) if any(errors) else messages

    def partitions(self) -> list[int]:
        return sorted(map(self._number, self._client.assignment()))

    def seek(self, offsets: Mapping[int, int]) -> None:
        with _translating_errors(self._settings):
            self._client.assign(places := self._places(offsets))
            if len(self._topics) > 1:
                self._client.resume(places)
        self._next_offsets, self._positioned = dict(offsets), self.joined

    def pause(self, partitions: Collection[int], paused: bool) -> None:
        with _translating_errors(self._settings):
            (self._client.pause if paused else self._client.resume)(
                self._places({p: self._next_offsets[p] for p in partitions})
            )

    def progress(self) -> dict[int, Progress]:
        with _translating_errors(self._settings):
            return {
                self._number(each): Progress(self._next_offsets[self._number(each)], end)
                for each in self._client.assignment()
                if (end := self._client.get_watermark_offsets(each, cached=True)[1]) >= 0
            }

    def commit(self, offsets: Mapping[int, int], wait: bool = False) -> None:
        """A synchronous commit may wait for ever, so the offsets are read back instead."""
        with _translating_errors(self._settings):
            self._client.commit(offsets=(places := self._places(offsets)), asynchronous=True)
            stored = self._client.committed(places, self._settings.timeout) if wait else ()
        if any(each.offset < offsets[self._number(each)] for each in stored):
            raise UnavailableError(f"Kafka at {self._settings.kafka} did not take the offsets.")

    def close(self) -> None:
        self._client.close()

    def _number(self, place: TopicPartition) -> int:
        return number_of(self._topics, place.topic, place.partition)

    def _places(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(*locate(self._topics, number), offset) for number, offset in offsets.items()]

    def _assigned(self, client: Any, partitions: Any) -> None:
        self.joined, self._positioned = True, False

    def _revoked(self, client: Any, partitions: Any) -> None:
        self.joined = self._positioned = False


class _Producer:
    def __init__(self, settings: Settings, batch_bytes: int) -> None:
        self._settings, self._failures = settings, list[KafkaError]()
        self._known_topics: set[str] = set()
        self._client = kafka.Producer(
            _connection_options(settings)
            | {
                "enable.idempotence": True,
                "acks": "all",
                "partitioner": "murmur2_random",
                "batch.size": batch_bytes,
                "linger.ms": 20,  # `flush` ends the wait.
                "queue.buffering.max.messages": 0,
                "delivery.timeout.ms": int(2000 * settings.timeout),
                "delivery.report.only.error": True,
                "allow.auto.create.topics": False,
                "on_delivery": lambda error, _: self._failures.append(error),
            }
        )

    def send(self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes]) -> None:
        produce = self._client.produce
        with _translating_errors(self._settings):
            if values and topic not in self._known_topics:  # Or the first messages wait for a timer.
                self._client.list_topics(topic, self._settings.timeout)
                self._known_topics.add(topic)
            for key, value in zip(keys, values, strict=True):
                produce(topic, value, key)

    def flush(self) -> None:
        with _translating_errors(self._settings):
            unsent = self._client.flush(3 * self._settings.timeout)
            failures, self._failures[:] = self._failures[:], []
            if failures:
                raise KafkaException(failures[0])
            if unsent:
                raise TimeoutError

    def close(self) -> None:
        self._client.purge()
