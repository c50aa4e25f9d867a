"""Kafka clients, behind the interface in `base`."""

from importlib.util import find_spec

from ctronline.errors import InputError
from ctrstream.brokers.base import Broker
from ctrstream.settings import Settings


def connect(settings: Settings) -> Broker:
    if settings.kafka_client == "confluent":
        if not find_spec("confluent_kafka"):
            raise InputError(
                "--kafka-client confluent needs the extra: in the project's folder, pip install '.[confluent]'."
            )
        from ctrstream.brokers.confluent import ConfluentBroker

        return ConfluentBroker(settings)
    from ctrstream.brokers.kafka_python import KafkaPythonBroker

    return KafkaPythonBroker(settings)
