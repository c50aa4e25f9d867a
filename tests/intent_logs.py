"""A simulated search log, and an intent model that has learned its first half."""

import pytest

from ctronline.intent import train
from ctronline.intent.simulation import simulate_log


@pytest.fixture(scope="session")
def log():
    return simulate_log(16_000, rate=0.08, wording=1.2)


@pytest.fixture(scope="session")
def seen(log):
    return log[:8000]


@pytest.fixture(scope="session")
def unseen(log):
    return log[8000:]


@pytest.fixture(scope="session")
def model(seen):
    """Shared, so tests must not change it."""
    return train(*seen[:, :3])
