"""The MCP memory server's `memory.jsonl`, or what its `read_graph` returns."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct, field

from rescind_schema.errors import Invalid
from rescind_services.importers import Options, Target, memories
from rescind_services.importers.chats import convert
from rescind_services.importers.jsonfiles import Value, read_values

_LISTS = ("entities", "relations")


class _Entity(Struct):
    name: str
    kind: str = field(name="entityType")
    observations: list[str] = []


class _Relation(Struct):
    subject: str = field(name="from")
    to: str
    kind: str = field(name="relationType")


def recognises(path: Path) -> bool:
    return memories.has_entry(path, _LISTS, {"entityType", "relationType"}, at_least=1)


def load(paths: Sequence[Path], options: Options, target: Target) -> dict[str, int]:
    found = [
        memories.Incoming(entry.place, {"text": text, "subject": name, "owner": options.owner})
        for path in paths
        for entry in _entries(path)
        for name, text in _statements(entry)
    ]
    return memories.write(found, options, target)


def _entries(path: Path) -> Iterator[Value]:
    for value in read_values(path):
        lists = [name for name in _LISTS if isinstance(value.data, dict) and name in value.data]
        for wrapper in lists or [""]:
            yield from value.entries([wrapper])


def _statements(entry: Value) -> list[tuple[str, str]]:
    """Each observation is a memory of its own, so that it can be revoked alone."""
    if isinstance(entry.data, dict) and "relationType" in entry.data:
        link = convert(entry, _Relation)
        return [(link.subject, f"{link.subject} {link.kind} {link.to}")]
    if not (isinstance(entry.data, dict) and "entityType" in entry.data):
        raise Invalid(f"{entry.place}: expected an object with an 'entityType' or a 'relationType'")
    entity = convert(entry, _Entity)
    named = f"{entity.name} ({entity.kind})"
    observed = [f"{named}: {text}" for text in entity.observations if text.strip()]
    return [(entity.name, text) for text in observed or [named]]
