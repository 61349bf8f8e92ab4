"""Kafka's producer, while a broker has no time for it."""

import time
from contextlib import closing
from unittest.mock import Mock

from rescind_streams.cluster import clients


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
