"""`python -m tests.faults.crashing_worker POINT CALLS worker`: a worker that signals itself at an exact point."""

import itertools
import os
import signal
import sys

from ctrstream.alerts.outbox import Outbox
from ctrstream.cli import main
from ctrstream.sinks.kafka import TopicSink
from ctrstream.sources.kafka import TopicSource
from ctrstream.sources.topic_batches import TopicBatch
from ctrstream.stores import redis, writes
from ctrstream.stores.positioned import PositionedStore


def strike():
    os.kill(os.getpid(), signal.Signals[os.environ.get("CRASH_SIGNAL", "SIGKILL")])


def after(owner, name, calls, counts=lambda *arguments: True):
    original, counter = getattr(owner, name), itertools.count(1)

    def patched(*arguments):
        result = original(*arguments)
        if counts(*arguments) and next(counter) == calls:
            strike()
        return result

    setattr(owner, name, patched)


def has_records(_, batch, *rest):
    """Groups and sweeps take the same steps."""
    return isinstance(batch, TopicBatch)


def while_emitting(calls):
    original, counter = TopicSink.emit, itertools.count(1)

    def emit(sink, batch, update):
        if next(counter) == calls:
            half = update.messages[: len(update.messages) // 2]
            sink._producer.send(sink._settings.topic("estimates"), [None] * len(half), half)
            sink._producer.flush()
            strike()
        original(sink, batch, update)

    TopicSink.emit = emit


def while_saving(calls):
    counter = itertools.count(1)

    def apply(connection, groups):
        if next(counter) == calls:
            writes.apply(connection, dict(list(groups.items())[::2]))
            strike()
        return writes.apply(connection, groups)

    redis.apply = apply


def while_announcing(calls):
    original = Outbox.__init__

    def init(outbox, connection, keys, producer, topic):
        class Striking:
            send = producer.send

            def flush(self):
                producer.flush()
                strike()

        original(outbox, connection, keys, Striking(), topic)

    Outbox.__init__ = init


POINTS = {
    "after-poll": lambda calls: after(TopicSource, "decode", calls),
    "after-load": lambda calls: after(PositionedStore, "load", calls, has_records),
    "while-emitting": while_emitting,
    "after-emit": lambda calls: after(TopicSink, "emit", calls, has_records),
    "while-saving": while_saving,
    "after-save": lambda calls: after(PositionedStore, "save", calls),
    "before-announcing": lambda _: after(PositionedStore, "save", 1, lambda store, batch, update: update.announcements),
    "while-announcing": while_announcing,
    "before-commit": lambda _: after(PositionedStore, "checkpoint", 2),
}

if __name__ == "__main__":
    POINTS[sys.argv[1]](int(sys.argv[2]))
    main(sys.argv[3:])
