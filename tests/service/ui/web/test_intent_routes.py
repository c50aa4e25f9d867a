import json
import subprocess
import sys
import urllib.request

from ctronline import intent
from devtools.servers import free_port, is_listening
from tests.deployment import wait_for


def test_serve_answers_with_the_intent_model_that_it_is_given(redis, tmp_path):
    queries = [f"{verb} thing{number}" for verb in ("buy", "define") for number in range(100)]
    model, port = intent.train(queries, [50] * 200, [10] * 100 + [0] * 100), free_port()
    (tmp_path / "intent.json").write_bytes(intent.model_to_bytes(model))
    flags = [
        "--redis",
        redis.url,
        "--prefix",
        "intent",
        "--port",
        str(port),
        "--intent-model",
        tmp_path / "intent.json",
    ]
    with subprocess.Popen([sys.executable, "-m", "ctrstream", "serve", *flags]) as server:
        try:
            wait_for(lambda: is_listening(port), "the server")
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/api/intent?query=buy+socks", timeout=60) as response:
                answer = json.load(response)
        finally:
            server.terminate()
    assert answer["show_ads"]
    assert 0.1 < answer["probability"] < 0.3
