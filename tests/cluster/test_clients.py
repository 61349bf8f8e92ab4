"""When Kafka's producer waits, and what that costs."""

import time
from contextlib import ExitStack, closing
from unittest.mock import Mock

from rescind_streams.cluster import clients, linger


def test_a_producer_rests_while_it_waits_for_a_broker(quiet_namespace, monkeypatch):
    settings = quiet_namespace.settings
    topic = settings.topic("test-waiting")
    with clients.admin(settings) as admin:
        admin.create_topics({topic: {"num_partitions": 1, "replication_factor": 1}})
    with closing(clients.producer(settings)) as producer:
        first = producer.send(topic, b"first").get(60)
        network = producer._sender._client
        with monkeypatch.context() as patch:
            patch.setattr(network, "is_ready", lambda _: False)
            patch.setattr(network, "poll", polls := Mock(wraps=network.poll))
            began, waiting = time.monotonic(), producer.send(topic, b"second")
            time.sleep(0.5)
            assert not waiting.is_done
        assert polls.call_count < 100 * (time.monotonic() - began)
        assert waiting.get(60).offset > first.offset


def test_a_producer_can_be_told_to_linger_and_to_stop(quiet_namespace):
    settings = quiet_namespace.settings
    topic = settings.topic("test-lingering")
    with clients.admin(settings) as admin:
        admin.create_topics({topic: {"num_partitions": 2, "replication_factor": 1}})
    with closing(clients.producer(settings)) as producer:
        producer.send(topic, b"first", partition=0).get(60)
        clients.linger(producer, 600_000)
        held = producer.send(topic, b"second", partition=0)
        time.sleep(0.5)
        assert not held.is_done
        clients.linger(producer, 0)
        producer.send(topic, b"third", partition=1)
        assert held.get(60).offset == 1


def test_appends_wait_for_company_only_while_there_is_a_crowd(monkeypatch):
    monkeypatch.setattr(linger, "time", clock := Mock(monotonic=lambda: 100.0))
    appends, wait = linger.Linger(), linger.LINGER_MS

    def waits(together):
        with ExitStack() as stack:
            return [stack.enter_context(appends.joined()) for _ in range(together)]

    assert waits(2) == waits(2) == [0, 0]
    assert (waits(4), waits(1)) == ([0, 0, wait, wait], [wait])
    clock.monotonic = lambda: 101.0
    assert waits(1) == [0]
