"""One broker for all of a run's processes. The first test that needs it starts it."""

import fcntl
import json
import os
import signal
from types import SimpleNamespace

from devtools.servers import Kafka, free_port

USERS = ("kafka-python", "confluent")  # With the password "secret", and no rights until a test gives some.
_UNSIGNED_TOKENS = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
_LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule"


def find_or_start(folder):
    record = folder / "kafka.json"
    with (folder / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not record.exists():
            guarded, users = f"127.0.0.1:{free_port()}", " ".join(f'user_{name}="secret"' for name in USERS)
            properties = {
                "listeners": f"SASL_PLAINTEXT://{guarded}",
                "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
                "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": f"{_UNSIGNED_TOKENS} required;",
                "listener.name.sasl_plaintext.plain.sasl.jaas.config": f"{_LOGIN} required {users};",
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS;User:worker",
            }
            server = Kafka(folder / "kafka", properties=properties).start()
            record.write_text(json.dumps({"address": server.address, "guarded": guarded, "pid": server.process.pid}))
    return SimpleNamespace(**json.loads(record.read_text()))


def stop(folder):
    if (record := folder / "kafka.json").exists():
        os.kill(json.loads(record.read_text())["pid"], signal.SIGKILL)
