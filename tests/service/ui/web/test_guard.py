"""Hosts, tokens, sizes and headers."""

import socket

import pytest
from fastapi import APIRouter

from ctronline.errors import InputError
from ctrstream.settings import Settings
from ctrstream.ui.web.api import MAX_BATCH, Fleet
from ctrstream.ui.web.app import MAX_BODY_BYTES
from ctrstream.ui.web.server import access_for, listen
from tests.service.ui.web.sites import TOKEN, memory_site

SIGNED = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def locked():
    further = APIRouter()

    @further.post("/further")
    def count(fleet: Fleet, body: dict[str, str]):
        return fleet.summary().open_incidents

    with memory_site(routers=[further], token=f"{TOKEN}\n", allowed_hosts=("Proxy.example",)) as site:
        yield site


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9", "127.0.0.1:1234", "[::1]:80", "proxy.example:443"])
def test_local_and_allowed_names_are_answered(locked, host):
    assert locked.ask("/", headers={"Host": host}).status == 200


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example", "127.0.0.1.other.example:80", ""])
def test_other_names_are_refused(locked, host):
    assert locked.ask("/api/fleet", headers=SIGNED | {"Host": host}).status == 403


def test_all_data_needs_the_token(locked):
    paths = set(locked.get("/openapi.json")["paths"]) - {"/healthz", "/readyz"}
    assert {"/further", "/api/window"} < paths
    assert {locked.ask(path).status for path in paths} == {401}
    assert locked.get("/further", {}, headers=SIGNED) == 2
    assert {locked.ask(path).status for path in ("/", "/static/main.js", "/healthz", "/readyz")} == {200}


@pytest.mark.parametrize("header", ["Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"])
def test_a_wrong_token_is_refused(locked, header):
    assert locked.ask("/api/fleet", headers={"Authorization": header}).status == 401


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.7"])
def test_an_address_beyond_loopback_needs_a_token(address):
    with pytest.raises(InputError, match="needs a token"):
        access_for(address, Settings(host=address))
    access = access_for(address, Settings(host=address, token=TOKEN))
    assert (access.token, access.hosts) == (TOKEN, None)
    assert TOKEN not in repr(access)


@pytest.mark.parametrize("token", ["tiny", " " * 20, "é" * 20])
def test_an_unusable_token_is_refused_without_being_shown(token):
    with pytest.raises(InputError, match="16 to") as raised:
        access_for("127.0.0.1", Settings(token=token))
    assert token not in str(raised.value)


def test_a_busy_port_is_an_error_unless_any_will_do():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = Settings(port=taken.getsockname()[1])
        with pytest.raises(InputError, match="--port"):
            listen(settings)
        with listen(settings, or_free_port=True).socket as other:
            assert other.getsockname()[1] != settings.port


def test_the_largest_batch_fits_and_larger_bodies_do_not(locked):
    assert len(locked.get("/api/ads", {"ad_ids": ["\x01" * 512] * MAX_BATCH}, headers=SIGNED)["ads"]) == MAX_BATCH
    for path in ("/api/ads", "/further"):
        assert locked.ask(path, b"", SIGNED | {"Content-Length": str(MAX_BODY_BYTES + 1)}).status == 413
    assert locked.ask("/api/ads", iter([b" " * (MAX_BODY_BYTES + 1)]), SIGNED).status == 413  # Chunked.
    assert locked.ask("/api/ads", b"[" * 100_000, SIGNED).status in (400, 422)


def test_every_answer_forbids_outside_content_and_no_viewer_needs_any(locked):
    for path in ("/", "/static/main.js", "/api/fleet"):
        policy = locked.ask(path).headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
    assert {locked.ask(path, headers=SIGNED).status for path in ("/docs", "/redoc")} == {404}
