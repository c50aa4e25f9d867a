"""The default client, kafka-python."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, Literal
from uuid import UUID

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetSpec, errors
from kafka.admin import ConfigResource
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.partitioner import murmur2
from kafka.structs import OffsetAndMetadata, TopicPartition

from ctronline.errors import InputError
from ctrstream.brokers.base import (
    USUAL_BATCH_BYTES,
    Bounds,
    Description,
    Message,
    Messages,
    Progress,
    locate,
    number_of,
    replica_choices,
)
from ctrstream.brokers.renewal import renewing
from ctrstream.brokers.tokens import TokenSource, token_source
from ctrstream.errors import MissingTopicError, TooLargeError, UnavailableError
from ctrstream.settings import Settings

_REFUSALS = (
    errors.AuthorizationError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.KafkaConfigurationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedCodecError,
    errors.UnsupportedSaslMechanismError,
)
_JOIN_POLL_MS, _CLOSE_MS, _RENEWAL_MS = 1000, 5000, 2000
_MOST_FAILED_JOINS = 2  # Each lasts a session timeout, and one may pass in waiting for a dead member.


@contextmanager
def _translating_errors(settings: Settings) -> Iterator[None]:
    try:
        yield
    except _REFUSALS as error:
        raise InputError(f"Kafka at {settings.kafka} refused: {error}") from None
    except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError) as error:
        raise TooLargeError(f"Kafka at {settings.kafka} refused a message for its size: {error}") from None
    except errors.UnknownTopicOrPartitionError as error:
        raise MissingTopicError(f"Kafka at {settings.kafka} lacks a topic: {error}") from None
    except errors.KafkaError as error:
        raise UnavailableError(f"Kafka at {settings.kafka} failed: {error}") from None


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, source: TokenSource) -> None:
        self._source = source

    def token(self) -> str:
        return self._source()[0]


def _client(kind: Any, settings: Settings, **own: Any) -> Any:
    """With those of the user's options that this kind of client has. The guarantees rest on `own`, which win."""
    known = {name for each in (KafkaAdminClient, KafkaConsumer, KafkaProducer) for name in each.DEFAULT_CONFIG}
    if unknown := settings.kafka_options.keys() - known:
        raise InputError(f"kafka_options has {unknown.pop()!r}, which kafka-python does not know.")
    passed = {name: value for name, value in settings.kafka_options.items() if name in kind.DEFAULT_CONFIG}
    return kind(**_connection_options(settings) | passed | own)


def _connection_options(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap_servers": [address.strip() for address in settings.kafka.split(",")],
        "client_id": "ctronline",
        "security_protocol": settings.kafka_security.upper(),
        "ssl_cafile": settings.kafka_ca_file or None,
        "ssl_certfile": settings.kafka_cert_file or None,
        "ssl_keyfile": settings.kafka_key_file or None,
        "ssl_password": settings.kafka_key_password or None,
        "bootstrap_timeout_ms": int(settings.timeout * 1000),
        "request_timeout_ms": int(settings.timeout * 1000),
        "reconnect_backoff_max_ms": 2000,
        "metadata_max_age_ms": 10_000,  # Added partitions are noticed within this time.
    }
    if tokens := token_source(settings):
        options["sasl_mechanism"], options["sasl_oauth_token_provider"] = "OAUTHBEARER", _Tokens(tokens)
    elif settings.kafka_security.startswith("sasl"):
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"], options["sasl_plain_password"] = (
            settings.kafka_username,
            settings.kafka_password,
        )
    return options


class KafkaPythonBroker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        with _translating_errors(settings):
            self._admin = _client(KafkaAdminClient, settings)

    def _administering(self) -> AbstractContextManager[None]:
        return renewing(_translating_errors(self._settings), self._renew_admin)

    def _renew_admin(self) -> None:
        with suppress(errors.KafkaError):
            new = _client(KafkaAdminClient, self._settings, bootstrap_timeout_ms=_RENEWAL_MS)
            stale, self._admin = self._admin, new
            stale.close()

    def create_topics(self, topics: Collection[str]) -> None:
        with self._administering():
            for topic in set(topics) - set(self._admin.list_topics()):
                with suppress(errors.TopicAlreadyExistsError):  # Another worker was quicker.
                    self._create(topic, *replica_choices(self._settings.replication))

    def _create(self, topic: str, replicas: int, *fewer: int) -> None:
        options = {"num_partitions": self._settings.partitions, "replication_factor": replicas}
        try:
            self._admin.create_topics({topic: options}, wait_for_metadata=True)
        except errors.InvalidReplicationFactorError:
            if not fewer:
                raise
            self._create(topic, *fewer)

    def describe(self, topic: str) -> Description:
        with self._administering():
            description = self._describe_topic(topic)
        topic_id = UUID(str(description.get("topic_id") or UUID(int=0)))
        return Description(topic_id.hex if topic_id.int else "", len(description["partitions"]))

    def cluster_id(self) -> str:
        with self._administering():
            return str(self._admin.describe_cluster()["cluster_id"])

    def topic_settings(self, topic: str) -> Mapping[str, str]:
        with self._administering(), suppress(errors.AuthorizationError):
            found = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
            return {name: each["value"] for name, each in found.get("topic", {}).get(topic, {}).items()}
        return {}

    def rights(self, kind: Literal["topic", "group"], name: str) -> Collection[str] | None:
        with self._administering():
            try:
                found = self._describe_topic(name) if kind == "topic" else self._admin.describe_groups([name])[name]
            except errors.AuthorizationError:
                return ()
            except (errors.UnknownTopicOrPartitionError, errors.GroupIdNotFoundError):
                return None
        return found.get("authorized_operations") or None

    def _describe_topic(self, topic: str) -> Any:
        (description,) = self._admin.describe_topics([topic])
        if description["error_code"]:
            raise errors.for_code(description["error_code"])(topic)
        return description

    def bounds(self, partitions: Collection[int]) -> dict[int, Bounds]:
        chosen = [TopicPartition(*locate(self._settings.event_topics, number)) for number in partitions]
        if not chosen:
            return {}
        with self._administering():
            firsts, ends = (
                self._admin.list_partition_offsets(dict.fromkeys(chosen, spec))
                for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
            )
            group = self._settings.consumer_group
            commits = self._admin.list_group_offsets({group: chosen})[group]
        committed = {each: commit.offset for each, commit in commits.items() if commit.offset >= 0}
        return {
            number: Bounds(firsts[each].offset, ends[each].offset, committed.get(each))
            for number, each in zip(partitions, chosen, strict=True)
        }

    def read_all(self, topic: str, last: int | None = None) -> Iterator[Message]:
        chosen = [TopicPartition(topic, number) for number in range(self.describe(topic).partitions)]
        options = {
            "isolation_level": "read_committed",
            "auto_offset_reset": "earliest",
        }
        with (
            _translating_errors(self._settings),
            _client(KafkaConsumer, self._settings, **options, enable_auto_commit=False, fetch_max_wait_ms=50) as reader,
        ):
            reader.assign(chosen)
            wait = self._settings.timeout * 1000
            ends, deadline = reader.end_offsets(chosen, wait), time.monotonic() + self._settings.timeout
            for each, first in reader.beginning_offsets(chosen, wait).items():
                reader.seek(each, max(first, ends[each] - last) if last else first)
            while any((reader.position(each, wait) or 0) < end for each, end in ends.items()):
                if messages := _messages(reader.poll(100, 10_000)):
                    yield from messages
                    deadline = time.monotonic() + self._settings.timeout
                elif time.monotonic() > deadline:
                    raise errors.KafkaTimeoutError(f"reading {topic}")

    def consumer(self) -> "_Consumer":
        with _translating_errors(self._settings):
            return _Consumer(self._settings)

    def producer(self, batch_bytes: int = USUAL_BATCH_BYTES) -> "_Producer":
        with _translating_errors(self._settings):
            return _Producer(self._settings, batch_bytes)

    def close(self) -> None:
        self._admin.close()


def _messages(fetched: Mapping[Any, Sequence[Any]], topics: Sequence[str] = ()) -> Messages:
    records = list(chain.from_iterable(fetched.values()))
    partitions, offsets, timestamps, values = (map(attrgetter(field), records) for field in Message._fields)
    if len(topics) > 1:
        partitions = chain.from_iterable([number_of(topics, *place)] * len(own) for place, own in fetched.items())  # type: ignore[assignment]
    return Messages.of(partitions, offsets, timestamps, list(values))


class _Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, so it only sets flags."""

    joined = positioned = False

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.joined = self.positioned = False

    def on_partitions_assigned(self, assigned: Any) -> None:
        self.joined, self.positioned = True, False


def _subscribe(settings: Settings) -> tuple[KafkaConsumer, _Membership]:
    topics, membership = list(settings.event_topics), _Membership()
    client = _client(
        KafkaConsumer,
        settings,
        group_id=settings.consumer_group,
        enable_auto_commit=False,
        auto_offset_reset="none",  # A silent jump would lose or repeat events.
        isolation_level="read_committed",
        allow_auto_create_topics=False,
        session_timeout_ms=int(settings.session_timeout * 1000),
        heartbeat_interval_ms=int(settings.session_timeout * 100),
        fetch_max_bytes=8 << 20,
        enable_incremental_fetch_sessions=False,  # They leave out an idle partition's end, even after a rebalance.
        metrics_enabled=False,
    )
    client.subscribe(topics, listener=membership)
    with suppress(errors.KafkaError):  # Without the topic's metadata, the first join would assign nothing.
        client.beginning_offsets([TopicPartition(topic, 0) for topic in topics], settings.timeout * 1000)
    return client, membership


class _Consumer:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._topics = settings, settings.event_topics
        self._client, self._membership = _subscribe(settings)
        self._failed_joins = 0

    @property
    def joined(self) -> bool:
        return self._membership.joined

    def poll(self, limit: int, seconds: float) -> Messages | None:
        with _translating_errors(self._settings):
            try:
                fetched = self._client.poll(seconds * 1000, limit)
                self._finish_joining()
            except (errors.NoOffsetForPartitionError, errors.OffsetOutOfRangeError, errors.LogTruncationError):
                self._membership.positioned = False
        return _messages(fetched, self._topics) if self._membership.positioned else None

    def _finish_joining(self) -> None:
        """The client throws away a join that ends between two polls, so leave no gap until it is done.

        If new metadata began that join, the client never tries again, and only a new one will.
        """
        deadline = time.monotonic() + self._settings.session_timeout
        while not self.joined and time.monotonic() < deadline:
            self._client.poll(_JOIN_POLL_MS, 1)
        self._failed_joins = 0 if self.joined else self._failed_joins + 1
        if self._failed_joins >= _MOST_FAILED_JOINS:
            stuck, (self._client, self._membership) = self._client, _subscribe(self._settings)
            self._failed_joins = 0
            stuck.close(autocommit=False, timeout_ms=_CLOSE_MS)

    def partitions(self) -> list[int]:
        return sorted(number_of(self._topics, *assigned) for assigned in self._client.assignment())

    def seek(self, offsets: Mapping[int, int]) -> None:
        for partition, offset in offsets.items():
            self._client.seek(self._place(partition), offset)
        self.pause(offsets, False)
        self._membership.positioned = self.joined

    def pause(self, partitions: Collection[int], paused: bool) -> None:
        places = set(map(self._place, partitions)) & self._client.assignment()
        (self._client.pause if paused else self._client.resume)(*places)

    def _place(self, partition: int) -> TopicPartition:
        return TopicPartition(*locate(self._topics, partition))

    def progress(self) -> dict[int, Progress]:
        with _translating_errors(self._settings):
            return {
                number_of(self._topics, *each): Progress(position, end)
                for each in self._client.assignment()
                if (end := self._client.highwater(each)) is not None
                and (position := self._client.position(each, timeout_ms=100)) is not None
            }

    def commit(self, offsets: Mapping[int, int], wait: bool = False) -> None:
        places = {self._place(number): OffsetAndMetadata(offset, "", -1) for number, offset in offsets.items()}
        with _translating_errors(self._settings):
            if wait:
                self._client.commit(places, self._settings.timeout * 1000)
            else:
                self._client.commit_async(places)

    def close(self) -> None:
        self._client.close(autocommit=False, timeout_ms=_CLOSE_MS)


@lru_cache(maxsize=1 << 17)
def _key_hash(key: bytes) -> int:
    """Cached, because the client hashes in pure Python."""
    return int(murmur2(key)) & 0x7FFFFFFF


class _Producer:
    def __init__(self, settings: Settings, batch_bytes: int) -> None:
        self._settings, wait = settings, int(settings.timeout * 1000)
        self._client = _client(
            KafkaProducer,
            settings,
            acks="all",
            metrics_enabled=False,
            batch_size=batch_bytes,
            linger_ms=1000,  # `flush` ends the wait.
            delivery_timeout_ms=2 * wait + 1000,
            max_block_ms=wait,
            allow_auto_create_topics=False,
        )
        self._unconfirmed: list[Any] = []

    def send(self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes]) -> None:
        if not values:
            return
        with _translating_errors(self._settings):
            count, send = len(self._client.partitions_for(topic)), self._client.send
            self._unconfirmed += [
                send(topic, value, key, partition=None if key is None else _key_hash(key) % count)
                for key, value in zip(keys, values, strict=True)
            ]

    def flush(self) -> None:
        futures, self._unconfirmed = self._unconfirmed, []
        with _translating_errors(self._settings):
            self._client.flush(3 * self._settings.timeout)
            for future in futures:  # The client's flush does not report failures.
                if not future.succeeded():
                    future.get(self._settings.timeout)

    def close(self) -> None:
        try:
            self._client.close(timeout=1)
        except errors.KafkaError:  # It flushes first, and if that fails it leaves its thread running.
            self._client._sender.force_close()
