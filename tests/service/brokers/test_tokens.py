"""Logging in to a real broker with tokens, and further client options."""

import base64
import time
from contextlib import closing

import pytest

from ctronline.errors import InputError
from ctrstream import brokers
from ctrstream.brokers.tokens import token_source
from ctrstream.requests import basic
from ctrstream.settings import load_settings
from tests.registry import FakeRegistry


def test_a_worker_logs_in_with_client_credentials(deploy, kafka, client):
    with FakeRegistry() as server:
        server.login, deployment = basic("id", "s%26cret"), deploy(kafka_client=client)
        login = {"kafka": kafka.guarded, "kafka_security": "sasl_plaintext", "kafka_sasl_mechanism": "OAUTHBEARER"}
        login |= {"kafka_token_url": f"{server.url}/token", "kafka_username": "id", "kafka_scope": "kafka"}
        assert "refused the login" in deployment.worker(**login, kafka_password="wrong").wait_for_refusal()
        deployment.send([(b"a", b'{"ad_id": "a", "timestamp": "2026-01-05", "impressions": 9, "clicks": 1}')])
        worker = deployment.worker(**login, kafka_password="s&cret")
        assert deployment.counts("a") == [(9, 1)]
        assert server.forms == ["grant_type=client_credentials&scope=kafka"]
        assert "cret" not in worker.log.read_text()


def test_msks_token_is_a_signed_request_to_connect(monkeypatch):
    for name, value in {
        "ACCESS_KEY_ID": "AKIDEXAMPLE",
        "SECRET_ACCESS_KEY": "x",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    given = {"kafka_security": "sasl_ssl", "kafka_sasl_mechanism": "AWS_MSK_IAM", "kafka_region": "eu-west-1"}
    token, expiry = token_source(load_settings(given))()
    url = base64.urlsafe_b64decode(token + "==").decode()
    assert all(part in url for part in ("kafka.eu-west-1.", "kafka-cluster%3AConnect", "AKIDEXAMPLE"))
    assert expiry == pytest.approx(time.time() + 900, abs=60)


def test_further_options_reach_the_client(deploy, client):
    address, name = deploy().settings.kafka, "bootstrap.servers" if client == "confluent" else "bootstrap_servers"
    given = {"kafka_client": client, "kafka": "127.0.0.1:1", "kafka_options": {name: address}}
    with closing(brokers.connect(load_settings(given))) as broker:
        assert broker.cluster_id()
    with pytest.raises(InputError, match="nonsense"):
        brokers.connect(load_settings(given | {"kafka_options": {"nonsense": 1}}))
