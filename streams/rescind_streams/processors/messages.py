"""What the published topics say of an entry: msgpack, with ids and no content."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from msgspec import structs, to_builtins

from rescind_schema import limits
from rescind_schema.api.records import Event
from rescind_schema.stored import codec
from rescind_schema.stored.codec import Entry
from rescind_streams.queries import changes, feed

#: Events stop sharing a message at this size.
_ARRAY_BYTES = 500 * limits.KIB
#: Under what Kafka accepts by default. A message that it refused would stop its partition.
_MESSAGE_BYTES = 900 * limits.KIB


class Publication(NamedTuple):
    topic: str
    space: str
    value: bytes


def publications(entry: Entry, prefix: str) -> Iterator[Publication]:
    for revocation in feed.revocations_of(entry, prefix):
        fields = to_builtins(revocation)
        yield Publication("revocations", entry.space, _fit(fields, fields))
    for change in changes.changes_of(entry, prefix):
        yield Publication("changes", entry.space, codec.encode(to_builtins(change)))
    # A time is published as text, as it is over HTTP, and not as msgpack's own type.
    time = feed.time_as_text(entry.time)
    events = [structs.replace(event, time=time) for event in feed.events_of(entry, prefix)]
    # Kafka's clients cost far more for a message than for an event.
    for value in _arrays(events):
        yield Publication("events", entry.space, value)


def _arrays(events: list[Event]) -> Iterator[bytes]:
    data = codec.encode(events)
    if len(data) > _ARRAY_BYTES and (half := len(events) // 2):
        yield from _arrays(events[:half])
        yield from _arrays(events[half:])
    elif len(data) > _MESSAGE_BYTES:
        yield _fit(events, events[0].data)
    elif events:
        yield data


def _fit(message: Any, fields: dict[str, Any]) -> bytes:
    """Halve the longest list among `fields` until the message that holds them is small enough."""
    while len(data := codec.encode(message)) > _MESSAGE_BYTES:
        lists = {name: value for name, value in fields.items() if isinstance(value, list | dict)}
        name = max(lists, key=lambda name: len(codec.encode(lists[name])))
        longest = lists[name]
        items = longest.items() if isinstance(longest, dict) else longest
        fields[name] = type(longest)(islice(items, len(items) // 2))
        fields["truncated"] = True
    return data
