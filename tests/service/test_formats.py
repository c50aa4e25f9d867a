"""Avro, Protobuf and JSON Schema, as confluent-kafka writes them."""

import ssl
import subprocess

import pytest

from ctronline.errors import InputError
from ctrstream.errors import UnavailableError
from ctrstream.formats.framed import FramedDecoder
from ctrstream.requests import basic
from ctrstream.settings import load_settings
from tests.deployment import wait_for
from tests.registry import FakeRegistry
from tests.serializers import MAPPING, serializer

AT = 1_767_571_200_123


@pytest.fixture
def registry():
    with FakeRegistry() as server:
        yield server


def decoder(format, registry, **more):
    return FramedDecoder(load_settings({"format": format, "registry": registry.url, **MAPPING, **more}))


@pytest.mark.parametrize("format", ["avro", "protobuf", "json-schema"])
def test_versions_mix_and_a_damaged_message_spoils_no_other(format, registry):
    versions = [serializer(format, registry, version) for version in (1, 2)]
    events = [(f"ad-é{number}", AT + number, "AD_CLICK" if number % 3 else "AD_VIEW") for number in range(40)]
    messages = [versions[number // 4 % 2](*event) for number, event in enumerate(events)]
    damaged = {3: messages[3][:-3], 9: messages[9] + b"\x07", 10: b"", 20: b'{"ad": 1}', 30: b"\0\0\0\1\0\2"}
    frame, origins = decoder(format, registry).decode([damaged.get(*each) for each in enumerate(messages)])
    assert origins.faults.keys() == damaged.keys()
    assert "zero byte" in origins.faults[20]
    found = frame.select("ad_id", frame["timestamp"].cast(int), "type", "impressions").rows()
    assert [each for number, each in enumerate(found) if number not in damaged] == [
        (*each, None) for number, each in enumerate(events) if number not in damaged
    ]


def test_a_registry_with_tls_and_a_login(registry, tmp_path):
    message, pem = serializer("avro", registry)("a", AT, "AD_VIEW"), tmp_path / "own.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", tmp_path / "key", "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, tmp_path / "key")
    with FakeRegistry(tls) as guarded:
        guarded.schemas, guarded.login = registry.schemas, basic("me", "secret")
        login = {"registry_username": "me", "registry_password": "secret", "registry_ca_file": str(pem)}
        assert decoder("avro", guarded, **login).decode([message]).frame["ad_id"].to_list() == ["a"]
        for lacking, cause in (("registry_password", "refused the login"), ("registry_ca_file", "certificate")):
            with pytest.raises(InputError, match=cause):
                decoder("avro", guarded, **login | {lacking: ""}).decode([message])
    with pytest.raises(UnavailableError):
        decoder("avro", guarded, **login).decode([message])


def test_a_worker_waits_for_its_registry_and_replays_to_a_json_topic(deploy, registry):
    prefix = f"formats{registry.server_port}"
    topics = {f"{prefix}.{format}": {"format": format} for format in ("avro", "protobuf", "json")}
    deployment = deploy(
        prefix=prefix,
        events_topic=",".join(topics),
        topics=topics,
        registry=registry.url,
        kafka_client="confluent",
        **MAPPING,
    )
    for topic, own in topics.items():
        write = serializer(own["format"], registry)
        deployment.send([(b"a", write("a", AT + n, "AD_VIEW" if n % 10 else "AD_CLICK")) for n in range(100)], topic)
    registry.is_down, known = True, {"type_words": {"ad_view": "impression"}}
    worker = deployment.worker(**known)
    wait_for(lambda: any("registry" in each.get("cause", "") for each in worker.entries()), "the worker to wait")
    assert not deployment.read("rejected")
    registry.is_down = False
    assert deployment.counts("a") == [(270, 0)]
    assert {(each["topic"], each["reason"]) for each in deployment.read("rejected")} == {
        (t, "bad_type") for t in topics
    }
    worker.stop()
    deployment.worker()
    deployment.command("replay")
    assert deployment.counts("a") == [(270, 30)]
