"""Kafka clients, behind the interface in `base`."""

from ctrstream.brokers.base import Broker
from ctrstream.settings import Settings


def connect(settings: Settings) -> Broker:
    from ctrstream.brokers.kafka_python import KafkaPythonBroker

    return KafkaPythonBroker(settings)
