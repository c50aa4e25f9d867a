"""A producer whose batches and messages fit its topics' `max.message.bytes`."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from ctronline.errors import InputError
from ctrstream.brokers.base import USUAL_BATCH_BYTES, Broker, Producer
from ctrstream.errors import TooLargeError, UnavailableError

_USUAL_LIMIT = 1 << 20
_BATCH_IF_UNKNOWN = 64 << 10
_OVERHEAD = 256  # Of a batch of one message.
_LEAST_LIMIT = 1024  # A row takes most of this.


class FittedProducer:
    """After a failure it starts afresh, since a topic's limit may have changed, or the topic itself."""

    def __init__(self, broker: Broker, topics: Collection[str]) -> None:
        self._broker, self._topics = broker, topics
        self._guess = _USUAL_LIMIT  # For topics whose settings we may not see. It halves at each refusal.
        self._limits: dict[str, int] = {}
        self._producer: Producer | None = None

    def most_bytes(self, topic: str) -> int:
        self._ready()
        return self._limits.get(topic, self._guess) - _OVERHEAD

    def send(self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes]) -> None:
        with self._starting_afresh_on_failure():
            self._ready().send(topic, keys, values)

    def flush(self) -> None:
        with self._starting_afresh_on_failure():
            self._ready().flush()

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            producer.close()

    def _ready(self) -> Producer:
        if self._producer is None:
            found = {topic: self._broker.topic_settings(topic).get("max.message.bytes") for topic in self._topics}
            self._limits = {topic: int(limit) for topic, limit in found.items() if limit}
            sizes = [self._limits.get(topic, min(self._guess, _BATCH_IF_UNKNOWN)) for topic in self._topics]
            self._producer = self._broker.producer(min(USUAL_BATCH_BYTES, 3 * min(sizes) // 4))
        return self._producer

    @contextmanager
    def _starting_afresh_on_failure(self) -> Iterator[None]:
        try:
            yield
        except UnavailableError as error:
            self.close()
            if isinstance(error, TooLargeError):
                self._guess //= 2
                if self._guess < _LEAST_LIMIT:
                    raise InputError(f"{error}. Raise max.message.bytes of {' and '.join(self._topics)}.") from None
            raise
