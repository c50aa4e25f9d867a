import random
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
from confluent_kafka.admin import AdminClient

from tests.deployment import CLIENTS
from tests.workloads import untidy_messages


@pytest.fixture
def chaos(request):
    return request.config.getoption("--chaos")


@pytest.fixture
def chance(request):
    return random.Random(f"{request.config.getoption('--fault-seed')} {request.node.name}")


@pytest.fixture
def messages(chance):
    return untidy_messages(chance.randrange(10**6))


def pytest_generate_tests(metafunc):
    """The long form runs each fault with both clients. The short one uses the one that its `client` mark names."""
    if "fault_client" in metafunc.fixturenames:
        chosen = metafunc.definition.get_closest_marker("client").args
        metafunc.parametrize("fault_client", CLIENTS if metafunc.config.getoption("--chaos") else chosen)


@pytest.fixture
def trickle():
    @contextmanager
    def sending(deployment, messages, seconds):
        """Send over about `seconds` while the block runs, and the rest at once when it ends."""
        hurry, step = threading.Event(), max(round(len(messages) / seconds / 20), 1)

        def send():
            for start in range(0, len(messages), step):
                deployment.send(messages[start : start + step])
                if not hurry.is_set():
                    time.sleep(seconds * step / len(messages))

        sender = threading.Thread(target=send)
        assert deployment.broker
        sender.start()
        try:
            yield
        finally:
            hurry.set()
            sender.join()

    return sending


@pytest.fixture
def admin(kafka):
    return AdminClient({"bootstrap.servers": kafka.address})


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield stack.enter_context
