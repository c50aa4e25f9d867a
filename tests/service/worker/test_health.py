import time

from ctrstream.worker.health import Health


def test_only_a_loop_that_has_stopped_turning_is_dead(monkeypatch):
    now = [time.monotonic()]
    health = Health(stall_seconds=80, joined=True)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    for _ in range(5):
        now[0] += 60
        health.waiting()
        assert (health.alive, health.ready) == (True, False)
    health.progress()  # Finding its place again is not yet doing its work.
    assert (health.alive, health.ready) == (True, False)
    health.failing = False
    assert (health.alive, health.ready) == (True, True)
    now[0] += 81
    assert (health.alive, health.ready) == (False, False)
