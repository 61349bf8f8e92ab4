"""The topics that other systems read: msgpack, keyed by space, with ids and no content."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from kafka import errors
from msgspec import to_builtins

from rescind_schema import codec, limits
from rescind_schema.codec import Entry
from rescind_streams.cluster import Brokers, clients
from rescind_streams.queries import feed

#: Events stop sharing a message at this size.
_ARRAY_BYTES = 500 * limits.KIB
#: Under what Kafka accepts by default. A message that it refused would stop its partition.
_MESSAGE_BYTES = 900 * limits.KIB


class Publisher:
    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers
        self._producer = clients.producer(brokers, ordered=True)

    def publish(self, partition: int, entries: Iterable[tuple[Entry, str]]) -> None:
        """Send all that these entries say, each with its space's prefix, and wait for Kafka."""
        sent = []

        def send(topic: str, space: str, value: bytes) -> None:
            name = self._brokers.topic(topic)
            sent.append(self._producer.send(name, value, space.encode(), partition=partition))

        with clients.kafka_errors(self._brokers):
            for entry, prefix in entries:
                for revocation in feed.revocations_of(entry, prefix):
                    fields = to_builtins(revocation)
                    send("revocations", entry.space, _fit(fields, fields))
                # Kafka's clients cost far more for a message than for an event.
                for value in _arrays(to_builtins(list(feed.events_of(entry, prefix)))):
                    send("events", entry.space, value)
            for each in sent:
                each.get(timeout=clients.PATIENCE_SECONDS + clients.REQUEST_SECONDS)

    def close(self) -> None:
        with suppress(errors.KafkaTimeoutError):  # What was not sent will be by the next owner.
            self._producer.close(timeout=1)


def _arrays(items: list[Any]) -> Iterator[bytes]:
    data = codec.encode(items)
    if len(data) > _ARRAY_BYTES and (half := len(items) // 2):
        yield from _arrays(items[:half])
        yield from _arrays(items[half:])
    elif len(data) > _MESSAGE_BYTES:
        yield _fit(items, items[0]["data"])
    elif items:
        yield data


def _fit(message: Any, fields: dict[str, Any]) -> bytes:
    """Halve the longest list among `fields` until the message that holds them is small enough."""
    while len(data := codec.encode(message)) > _MESSAGE_BYTES:
        longest = max((v for v in fields.values() if isinstance(v, list)), key=len)
        del longest[len(longest) // 2 :]
        fields["truncated"] = True
    return data
