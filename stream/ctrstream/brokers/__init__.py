"""Kafka clients, behind the interface in `base`."""

from ctrstream.brokers.base import Broker
from ctrstream.brokers.tokens import token_source
from ctrstream.extras import require_extra
from ctrstream.settings import Settings


def connect(settings: Settings) -> Broker:
    if tokens := token_source(settings):
        tokens()  # Inside a client, the cause of a failure would be lost.
    if settings.kafka_client == "confluent":
        require_extra("confluent", "confluent_kafka", "--kafka-client confluent")
        from ctrstream.brokers.confluent import ConfluentBroker

        return ConfluentBroker(settings)
    from ctrstream.brokers.kafka_python import KafkaPythonBroker

    return KafkaPythonBroker(settings)
