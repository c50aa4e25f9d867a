"""`make services` and `make services-stop`: Kafka and Redis on their usual ports, with their data in .services/."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from devtools.servers import Kafka, Redis, Server

_FOLDER = Path(".services")
_REDIS_OPTIONS = ("--appendonly", "yes", "--maxmemory-policy", "noeviction", "--set-proc-title", "no")


def start() -> None:
    makers = {
        "redis": lambda folder: Redis(folder, 6379, _REDIS_OPTIONS),
        "kafka": lambda folder: Kafka(folder, 9092),
    }
    for name, make in makers.items():
        if _running(name):
            print(f"{name} is already running.")
            continue
        print(f"Starting {name}...", flush=True)
        server: Server = make(_FOLDER / name).start()  # type: ignore[no-untyped-call]
        assert server.process
        (server.folder / "pid").write_text(str(server.process.pid))
        print(f"{name} answers on {server.address}.")


def stop() -> None:
    for name in ("kafka", "redis"):
        if pid := _running(name):
            os.kill(pid, signal.SIGTERM)
            deadline = time.monotonic() + 30
            while _running(name):
                if time.monotonic() > deadline:
                    os.kill(pid, signal.SIGKILL)
                time.sleep(0.1)
            print(f"Stopped {name}. Its data stays in {_FOLDER / name}.")


def _running(name: str) -> int | None:
    """The server's process id. After a reboot that number may be another program's, so check its command."""
    folder = (_FOLDER / name).resolve()
    if not (folder / "pid").exists():
        return None
    pid = int((folder / "pid").read_text())
    command = subprocess.run(["ps", "-ww", "-o", "args=", "-p", str(pid)], capture_output=True, text=True).stdout
    return pid if str(folder) in command else None


if __name__ == "__main__":
    try:
        {"start": start, "stop": stop}[sys.argv[1]]()
    except RuntimeError as error:
        sys.exit(str(error))
