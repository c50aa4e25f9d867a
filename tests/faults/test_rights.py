"""Workers and readers with no more rights than docs/operations.md lists."""

import json
import re
import time
from pathlib import Path

from confluent_kafka.admin import AclBinding

from ctrstream.features import FeatureClient
from devtools.servers import Redis
from tests.deployment import client_of, configure, finish, wait_for
from tests.workloads import LAG, assert_undisturbed

DOCS = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()


def documented_rules(user, prefix="ctr"):
    return re.search(rf"^ACL SETUSER {user} (.*)", DOCS, re.MULTILINE)[1].replace("~ctr:", f"~{prefix}:").split()


def allow(admin, user, kind, name, *operations):
    bindings = [AclBinding(kind, name, "LITERAL", f"User:{user}", "*", each, "ALLOW") for each in operations]
    finish(admin.create_acls(bindings))


def test_a_worker_lists_what_it_lacks_and_needs_no_more_after_redis_loses_writes(
    deploy, kafka, admin, servers, tmp_path, messages, client
):
    server = servers(Redis(tmp_path / "redis"))
    deployment, raw = deploy(redis=server.url, lag=LAG, silence=3000), client_of(server)
    settings = deployment.settings
    raw.execute_command("ACL SETUSER worker", *documented_rules("worker", settings.prefix), "-zadd", "-time")
    raw.execute_command("ACL SETUSER reader", *documented_rules("reader", settings.prefix))
    login = {
        "kafka": kafka.guarded,
        "kafka_security": "sasl_plaintext",
        "kafka_username": client,
        "kafka_client": client,
    }
    login |= {"kafka_password": "secret", "redis": f"redis://worker:PASSWORD@{server.address}", "timeout": 3}
    deployment.send(messages[:500])
    assert "allow this worker TIME, ZADD," in deployment.worker(**login).wait_for_refusal()
    raw.execute_command("ACL SETUSER worker", "+zadd", "+time", "-info")

    allow(admin, client, "TOPIC", settings.topic("events"), "READ")
    for kind in ("estimates", "groups", "alerts"):
        allow(admin, client, "TOPIC", settings.topic(kind), "WRITE")
    assert deployment.worker(**login).wait_for_refusal().partition("worker: ")[2].split("; ") == [
        f"Read on the group {settings.prefix}",
        f"Read on the topic {settings.topic('alerts')}",
        f"Read on the topic {settings.topic('rejected')}",
        f"Write on the topic {settings.topic('rejected')}.",
    ]
    allow(admin, client, "GROUP", settings.prefix, "READ")
    allow(admin, client, "TOPIC", settings.topic("alerts"), "READ")
    allow(admin, client, "TOPIC", settings.topic("rejected"), "READ", "WRITE")
    configure(admin, settings.topic("rejected"), "max.message.bytes", 200_000)  # Which the worker may not see.
    worker = deployment.worker(**login)
    deployment.wait_until_read()
    raw.flushall()
    deployment.send(later := [*messages[500:], (None, b"x" * 300_000)])
    expected = assert_undisturbed(deployment, messages[:500] + later)
    assert "Redis has lost writes" in worker.log.read_text()
    with FeatureClient(f"redis://reader:PASSWORD@{server.address}", settings.prefix) as features:
        assert features.get("ad-01").ctr > 0
        assert features.row("ad-01") == json.loads(expected.store.feed("row", ["ad-01"])[0])

    finish(admin.delete_topics([settings.topic("estimates")]))  # The worker may not create it.
    wait_for(lambda: worker.get("/readyz")[0] == 503, "the worker to be unready")
    for _ in range(20):
        assert (worker.get("/healthz")[0], worker.get("/readyz")[0]) == (200, 503)
        time.sleep(0.1)
    deployment.broker.create_topics([settings.topic("estimates")])
    wait_for(lambda: worker.get("/readyz")[0] == 200, "the worker to be ready")
