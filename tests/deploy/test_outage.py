"""An outage can last for hours, and probes try all the while."""

import threading

import pytest

from rescind_schema.errors import Unavailable
from rescind_services.local import free_port


def test_failing_to_reach_kafka_leaves_no_thread_behind(monkeypatch):
    pytest.importorskip("kafka")
    from rescind_streams.cluster import Brokers, clients

    monkeypatch.setattr(clients, "_BOOTSTRAP_SECONDS", (0.1, 0.1))
    nobody = Brokers.from_environment({"RESCIND_KAFKA": f"127.0.0.1:{free_port()}"})
    before = set(threading.enumerate())
    for connect in (clients.admin, clients.consumer, clients.producer):
        with pytest.raises(Unavailable):
            connect(nobody)
    assert set(threading.enumerate()) <= before
