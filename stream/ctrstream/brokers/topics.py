"""The topics that a worker needs, and what it needs of them."""

from typing import Literal

from ctronline.errors import InputError
from ctrstream.brokers.base import Broker
from ctrstream.errors import MissingTopicError
from ctrstream.logs import log
from ctrstream.settings import Settings, TopicKind

_RIGHTS: dict[TopicKind, tuple[str, ...]] = {
    "events": ("READ",),
    "estimates": ("WRITE",),
    "groups": ("WRITE",),
    "alerts": ("READ", "WRITE"),  # These two are read after Redis has lost writes.
    "rejected": ("READ", "WRITE"),
}


def output_topics(settings: Settings) -> list[str]:
    return [settings.topic(kind) for kind in _RIGHTS if kind != "events"]


def _topics(settings: Settings) -> list[tuple[TopicKind, str]]:
    return [
        (kind, topic)
        for kind in _RIGHTS
        for topic in (settings.event_topics if kind == "events" else [settings.topic(kind)])
    ]


def prepare_topics(broker: Broker, settings: Settings) -> None:
    """Create those that are missing, and refuse now what would fail or lose events later."""
    _require_rights(broker, settings)
    broker.create_topics([topic for _, topic in _topics(settings)])
    _require_rights(broker, settings)
    if not broker.describe(settings.topic("events")).topic_id:
        raise InputError(
            f"Kafka at {settings.kafka} gives topics no ids, so one that was created again could not be told from the "
            "old one. ctronline needs Apache Kafka 2.8 or later, or a broker that has topic ids."
        )
    for kind, topic in _topics(settings):
        found = broker.topic_settings(topic)
        if not found:
            log.warning(
                "A topic's size limit and compaction cannot be checked without DescribeConfigs", extra={"topic": topic}
            )
        elif "compact" in found.get("cleanup.policy", "") and kind == "events":
            raise InputError(
                f"The topic {topic} is compacted, so Kafka deletes all but each ad's last event. "
                "Set its cleanup.policy to delete."
            )
        elif "compact" in found.get("cleanup.policy", ""):
            log.warning(
                "A topic is compacted, so its readers miss all but each ad's last message", extra={"topic": topic}
            )


def restore_outputs(broker: Broker, settings: Settings) -> None:
    """Create again any that has been deleted, as a restart would. If we may not, wait for someone who may."""
    for topic in output_topics(settings):
        try:
            broker.describe(topic)
        except MissingTopicError:
            log.warning("A topic has been deleted. Creating it again", extra={"topic": topic})
            try:
                broker.create_topics([topic])
            except InputError as error:
                raise MissingTopicError(f"The topic {topic} is missing. {error}") from None


def _require_rights(broker: Broker, settings: Settings) -> None:
    needed: list[tuple[Literal["topic", "group"], str, tuple[str, ...]]] = [
        ("group", settings.consumer_group, ("READ",))
    ]
    needed += [("topic", topic, _RIGHTS[kind]) for kind, topic in _topics(settings)]
    lacking = [
        f"{right.title()} on the {kind} {name}"
        for kind, name, rights in needed
        if (held := broker.rights(kind, name)) is not None
        for right in rights
        if right not in held
    ]
    if lacking:
        raise InputError(f"Kafka at {settings.kafka} must also allow this worker: {'; '.join(lacking)}.")
