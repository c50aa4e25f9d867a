"""Figures, timing, and peers' environments."""

import hashlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from devtools.servers import cache_folder

_PEERS = {
    "pybats_loop": ("pybats==0.0.5",),
    "pybats_forecasts": ("pybats==0.0.5",),
    "particles_filter": ("particles==0.4",),
    "quix_app": ("pybats==0.0.5", "quixstreams>=3.23,<4"),
}


@dataclass(frozen=True)
class Run:
    seed: int
    folder: Path  # Scratch space.


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def missed(self) -> bool:
        return not (self.at_least or -float("inf")) <= self.value <= (self.at_most or float("inf"))

    def __str__(self) -> str:
        target = f"at least {self.at_least:g}" if self.at_least else f"at most {self.at_most:g}" if self.at_most else ""
        value = f"{self.value:,.0f}" if self.value >= 1000 else f"{self.value:.3g}"
        return f"{self.name:66} {value:>8} {self.unit:7} {target:14} {'MISSED' * self.missed:6} {self.detail}".rstrip()


def speed_up(name: str, ours: float, theirs: float, target: float | None = None) -> Figure:
    return Figure(
        name, theirs / ours, "x", at_least=target, detail=f"{ours * 1e6:.3g} us against {theirs * 1e6:.4g} us"
    )


def quickest(work: Callable[[], object], repeats: int = 3) -> float:
    """Seconds. The least of several, since other programs only ever add time."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # Peak resident.


def run_command(*arguments: object, environment: Mapping[str, str] = {}) -> Usage:
    """`ctronline ...` as a whole process."""
    # A child's peak memory starts from its parent's, so a small process in between does the measuring.
    measure = """import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss)"""
    call = [sys.executable, "-c", measure, sys.executable, "-m", "ctrstream", *map(str, arguments)]
    seconds, cpu_seconds, kilobytes = subprocess.check_output(call, env={**os.environ, **environment}).split()
    return Usage(float(seconds), float(cpu_seconds), int(kilobytes) / 1024)


def run_peer(script: str, **arguments: Any) -> Any:
    """On one thread, which is also quickest for their small matrices."""
    requirements = _PEERS[script]
    environment = cache_folder() / f"peer-{hashlib.sha256(repr(requirements).encode()).hexdigest()[:12]}"
    if not (environment / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", environment], check=True)
        subprocess.run([environment / "bin" / "pip", "install", "--quiet", *requirements], check=True)
        (environment / "ready").touch()
    variables = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    call = [
        environment / "bin" / "python",
        Path(__file__).with_name("peers") / f"{script}.py",
        json.dumps(arguments, default=str),
    ]
    output = subprocess.check_output(
        list(map(str, call)), env=variables | {"OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
    )
    return json.loads(output.splitlines()[-1])
