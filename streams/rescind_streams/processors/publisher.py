"""Sending to the topics that other systems read. Messages are keyed by space."""

from collections.abc import Iterable
from contextlib import suppress

from kafka import errors

from rescind_streams.cluster import Brokers, clients
from rescind_streams.processors.messages import Publication


class Publisher:
    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers
        self._producer = clients.producer(brokers)

    def publish(self, partition: int, publications: Iterable[Publication]) -> None:
        """Send them in order, and wait for Kafka."""
        send, named = self._producer.send, self._brokers.topic
        with clients.kafka_errors(self._brokers):
            sent = [
                send(named(topic), value, space.encode(), partition=partition)
                for topic, space, value in publications
            ]
            for each in sent:
                each.get(timeout=clients.PATIENCE_SECONDS + clients.REQUEST_SECONDS)

    def close(self) -> None:
        with suppress(errors.KafkaTimeoutError):  # What was not sent will be by the next owner.
            self._producer.close(timeout=1)
