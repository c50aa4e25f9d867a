"""One broker for all of a run's processes. The first test that needs it starts it."""

import fcntl
import json
import os
import signal
from types import SimpleNamespace

from devtools.servers import Kafka


def find_or_start(folder):
    record = folder / "kafka.json"
    with (folder / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not record.exists():
            server = Kafka(folder / "kafka").start()
            record.write_text(json.dumps({"address": server.address, "pid": server.process.pid}))
    return SimpleNamespace(**json.loads(record.read_text()))


def stop(folder):
    if (record := folder / "kafka.json").exists():
        os.kill(json.loads(record.read_text())["pid"], signal.SIGKILL)
