"""Redis behind one name, behind a sharding proxy, and with keys on the move."""

import socket
import socketserver
import threading
from contextlib import suppress
from select import select

import polars as pl
import pytest
from redis import Redis as Client

from ctronline.errors import InputError
from ctrstream.errors import UnavailableError
from ctrstream.features import FeatureClient
from ctrstream.settings import Settings
from devtools.servers import Redis, Twemproxy, free_port
from tests.deployment import client_of, join_cluster, wait_for
from tests.service.ui.web.fleets import feed_redis, history
from tests.workloads import LAG, assert_undisturbed


class Forwarder(socketserver.ThreadingTCPServer):
    """Stands for a name in DNS: new connections go to `target`, and old ones stay where they are."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.url = target, f"redis://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, near, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target.port)) as far:
            while data := (ready := select([near, far], [], [])[0][0]).recv(1 << 16):
                (far if ready is near else near).sendall(data)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.mark.client("confluent")
def test_a_failover_behind_one_name(deploy, servers, tmp_path, messages, fault_client):
    old, new = servers(Redis(tmp_path / "old")), servers(Redis(tmp_path / "new"))
    name = servers(Forwarder(old))
    deployment = deploy(redis=name.url, lag=LAG, kafka_client=fault_client)
    deployment.worker()
    deployment.send(messages[:400])
    deployment.wait_until_read()
    name.target = new
    client_of(old).replicaof("127.0.0.1", new.port)
    deployment.send(messages[400:])
    assert_undisturbed(deployment, messages)


def test_a_client_finds_a_cluster_whose_nodes_have_all_moved(servers, tmp_path):
    old, new = (join_cluster(servers, tmp_path / name) for name in ("old", "new"))
    for nodes, ad_id in ((old, "before"), (new, "after")):
        feed_redis(Settings(redis=nodes[0].url), history(ad_id))
    name = servers(Forwarder(old[0]))

    def has_moved():
        with suppress(UnavailableError):
            return features.get("after")

    with FeatureClient(name.url) as features:
        assert features.get("before")
        name.target = new[0]
        for node in old:
            node.kill()
        wait_for(has_moved, "the new nodes", 20)


def test_the_feed_is_read_while_its_slot_lies_on_two_nodes(servers, tmp_path):
    nodes, ad_ids = join_cluster(servers, tmp_path), ["a", "b", "c"]
    feed_redis(Settings(redis=nodes[0].url, redis_groups=1), pl.concat(map(history, ad_ids)))
    clients = [Client(port=node.port, protocol=2) for node in nodes]
    slot = clients[0].execute_command("CLUSTER KEYSLOT", "{0}")
    target, _, source = sorted(clients, key=lambda each: each.execute_command("CLUSTER COUNTKEYSINSLOT", slot))
    with FeatureClient(nodes[0].url) as features:
        expected = features.get_many([*ad_ids, "unknown"], at=0)
        assert list(map(bool, expected)) == [True, True, True, False]
        target.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source.execute_command("CLUSTER MYID"))
        source.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", target.execute_command("CLUSTER MYID"))
        for ad_id in ad_ids:
            source.migrate("127.0.0.1", target.get_connection_kwargs()["port"], f"ctr:{{0}}:outlook:{ad_id}", 0, 5000)
            assert features.get_many([*ad_ids, "unknown"], at=0) == expected
            assert features.get("a", at=0) == expected[0]


@pytest.mark.client("confluent")
def test_behind_a_sharding_proxy(deploy, servers, tmp_path, messages, fault_client):
    shards = [servers(Redis(tmp_path / name)) for name in "ab"]
    proxy = servers(Twemproxy(tmp_path / "proxy", shards))
    deployment = deploy(redis=proxy.url, redis_hash_tags="always", redis_groups=16, lag=LAG, kafka_client=fault_client)
    deployment.worker()
    deployment.send(messages)
    assert_undisturbed(deployment, messages)
    assert all(client_of(shard).keys("*:window:*") for shard in shards)
    with FeatureClient(proxy.url, deployment.settings.prefix) as features:
        assert features.get("ad-01").ctr > 0
    assert "redis_hash_tags = always" in deployment.worker(redis_hash_tags="auto").wait_for_refusal()


@pytest.mark.parametrize("query", ["ssl=true", "socket_timeout=soon", "colour=red"])
def test_an_unknown_option_in_the_url_is_an_error_without_the_password(query):
    with pytest.raises(InputError, match="rediss://") as raised:
        FeatureClient(f"redis://:hunter2@127.0.0.1:{free_port()}?{query}")
    assert "hunter2" not in str(raised.value)
