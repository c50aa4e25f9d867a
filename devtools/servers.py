"""Real Apache Kafka and Redis as local processes, for `make services`, the tests and the benchmarks."""

import base64
import hashlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from kafka import KafkaAdminClient
from kafka.errors import KafkaError

HOST = "127.0.0.1"
_POM = Path(__file__).with_name("kafka-pom.xml")
_START_SECONDS = 120


class MissingProgramError(RuntimeError):
    pass


def free_port() -> int:
    """Below the range that the system gives to outgoing connections, so that it stays free through a restart."""
    while True:
        with socket.socket() as probe:
            try:
                probe.bind((HOST, 10_000 + int.from_bytes(os.urandom(4)) % 12_000))
            except OSError:
                continue
            return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0


class Server:
    """A process that keeps its files in `folder`, and can be stopped and started again."""

    needs: ClassVar[Mapping[str, str]] = {}  # Programs, and their Debian packages.

    def __init__(self, folder: Path, port: int | None = None) -> None:
        if missing := {program: package for program, package in self.needs.items() if not shutil.which(program)}:
            packages = " ".join(sorted(set(missing.values())))
            raise MissingProgramError(f"Install {' and '.join(missing)}. On Debian or Ubuntu: apt install {packages}")
        self.folder, self.port = folder.resolve(), port or free_port()
        self.address, self.log = f"{HOST}:{self.port}", self.folder / "output.log"
        self.process: subprocess.Popen[bytes] | None = None
        self.folder.mkdir(parents=True, exist_ok=True)

    def command(self) -> Sequence[str]:
        raise NotImplementedError

    def answers(self) -> bool:
        return is_listening(self.port)

    def start(self) -> Self:
        """Returns once the server answers."""
        if is_listening(self.port):
            raise RuntimeError(f"Something else is listening on {self.address}.")
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_SECONDS
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log.read_text()[-2000:]}")
            time.sleep(0.05)
        return self

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()


class Redis(Server):
    needs: ClassVar = {"redis-server": "redis-server"}

    def __init__(self, folder: Path, port: int | None = None, options: Sequence[str] = ()) -> None:
        super().__init__(folder, port)
        self.options, self.url = list(options), f"redis://{self.address}"

    def command(self) -> Sequence[str]:
        return [
            *self.needs,
            "--bind",
            HOST,
            "--port",
            str(self.port),
            "--dir",
            str(self.folder),
            "--save",
            "",
            *self.options,
        ]


class Valkey(Redis):
    needs: ClassVar = {"valkey-server": "valkey-server"}


class Twemproxy(Server):
    """A proxy that shards keys over plain Redis servers, by their hash tags."""

    needs: ClassVar = {"nutcracker": "nutcracker"}

    def __init__(self, folder: Path, shards: Sequence[Redis]) -> None:
        super().__init__(folder)
        self.url, servers = f"redis://{self.address}", "".join(f"    - {each.address}:1\n" for each in shards)
        pool = (
            f'ads:\n  listen: {self.address}\n  hash: murmur\n  hash_tag: "{{}}"\n  redis: true\n  servers:\n{servers}'
        )
        (self.folder / "pools.yml").write_text(pool)

    def command(self) -> Sequence[str]:
        return ["nutcracker", "--conf-file=pools.yml", f"--stats-addr={HOST}", f"--stats-port={free_port()}"]


class Sentinel(Redis):
    def __init__(self, folder: Path, name: str, master: Redis, more: str = "") -> None:
        super().__init__(folder)
        watch = f"sentinel monitor {name} {HOST} {master.port} 1\nsentinel down-after-milliseconds {name} 2000\n"
        (self.folder / "sentinel.conf").write_text(watch + more)

    def command(self) -> Sequence[str]:
        return ["redis-server", "sentinel.conf", "--sentinel", "--bind", HOST, "--port", str(self.port)]


class Alertmanager(Server):
    needs: ClassVar = {"prometheus-alertmanager": "prometheus-alertmanager"}

    def __init__(self, folder: Path, configuration: str) -> None:
        super().__init__(folder)
        self.url = f"http://{self.address}"
        (self.folder / "alertmanager.yml").write_text(configuration)

    def command(self) -> Sequence[str]:
        files = ["--config.file=alertmanager.yml", "--storage.path=data"]
        return ["prometheus-alertmanager", *files, f"--web.listen-address={self.address}", "--cluster.listen-address="]


class Prometheus(Server):
    needs: ClassVar = {"prometheus": "prometheus"}

    def __init__(self, folder: Path, configuration: str) -> None:
        super().__init__(folder)
        self.url = f"http://{self.address}"
        (self.folder / "prometheus.yml").write_text(configuration)

    def command(self) -> Sequence[str]:
        files = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        return ["prometheus", *files, f"--web.listen-address={self.address}"]

    def answers(self) -> bool:
        """It listens before it takes queries."""
        with closing(HTTPConnection(HOST, self.port, timeout=5)) as connection:
            try:
                connection.request("GET", "/-/ready")
                return connection.getresponse().status == 200
            except OSError:
                return False


class Kafka(Server):
    """One KRaft node."""

    needs: ClassVar = {"java": "default-jre-headless", "mvn": "maven"}

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        properties: Mapping[str, object] = {},
        member: "Member | None" = None,
    ) -> None:
        """`properties` may add `listeners`."""
        super().__init__(folder, port)
        listeners = ",".join(filter(None, [f"PLAINTEXT://{self.address}", str(properties.get("listeners", ""))]))
        node, controllers, cluster_id = member or _members(1)[0]
        controller = controllers[node - 1]
        settings = {
            "node.id": node,
            "process.roles": "broker,controller",
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,"
            "SASL_PLAINTEXT:SASL_PLAINTEXT",
            "controller.quorum.voters": ",".join(f"{number}@{each}" for number, each in enumerate(controllers, 1)),
            "log.dirs": "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 2,
            "offsets.topic.replication.factor": len(controllers),
            "transaction.state.log.num.partitions": 2,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
            **properties,
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
        }
        (self.folder / "server.properties").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        self._java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{_kafka_jars()}/*"]
        if not (self.folder / "data" / "meta.properties").exists():
            storage = ["kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", "server.properties"]
            _run([*self._java, *storage], self.folder)

    def command(self) -> Sequence[str]:
        return [*self._java, "kafka.Kafka", str(self.folder / "server.properties")]

    def answers(self) -> bool:
        if not super().answers():
            return False
        try:
            with closing(KafkaAdminClient(bootstrap_servers=self.address, bootstrap_timeout_ms=2000)) as admin:
                admin.list_group_offsets("any")  # Groups work a little later than topics do.
        except KafkaError:
            return False
        return True


class Member(NamedTuple):
    node: int
    controllers: Sequence[str]
    cluster_id: str


def _members(size: int) -> list[Member]:
    controllers = [f"{HOST}:{free_port()}" for _ in range(size)]
    cluster_id = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
    return [Member(node, controllers, cluster_id) for node in range(1, size + 1)]


@contextmanager
def kafka_cluster(folder: Path, size: int, properties: Mapping[str, object] = {}) -> Iterator[list[Kafka]]:
    """Each node is a broker and a controller. None answers until most have started."""
    with ThreadPoolExecutor(size) as threads:
        nodes = list(threads.map(lambda each: Kafka(folder / str(each.node), None, properties, each), _members(size)))
        try:
            yield list(threads.map(Kafka.start, nodes))
        finally:
            for node in nodes:
                node.kill()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ctronline")


def _kafka_jars() -> Path:
    """Fetched through Maven once."""
    cache = cache_folder()
    jars = cache / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    if not jars.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            shutil.copy(_POM, Path(draft, "pom.xml"))
            _run(
                ["mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=jars"],
                Path(draft),
            )
            with suppress(OSError):  # Another process was quicker.
                Path(draft, "jars").rename(jars)
    return jars


def _run(command: Sequence[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-2000:]}")
