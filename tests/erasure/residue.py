"""Searching the bytes of a ledger's files for whatever was computed from some records."""

import subprocess
import sys

from msgspec import json

from rescind_schema.stored.contents import VECTOR
from rescind_streams.search.terms import record_terms
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: Shorter strings turn up in random bytes by chance.
_SHORTEST = 6
_READ_ALL = """
import pathlib, sys
for file in pathlib.Path(sys.argv[1]).rglob("*"):
    if file.is_file():
        sys.stdout.buffer.write(file.read_bytes())
"""


def traces(engine, records, texts=()):
    """By kind, the byte strings that must not outlive an erasure of these records."""
    numbers = [int(getattr(record, "id", record).rpartition("-")[2]) for record in records]

    def gather(draft):
        tables = Tables(draft.store)
        words = [*texts, *(term for text in texts for term in record_terms(text))]
        bodies = [tables.body(tables.row(number)) for number in numbers]
        tags = [tables.slot_tag(b.owner, b.subject, b.attribute) for b in bodies if b.attribute]
        tags += [tables.session_tag(body.name) for body in bodies if body.name]
        assert all(any(tables.members(Index.NAMED, tag)) for tag in tags)
        vectors = filter(None, (tables.part(number, VECTOR) for number in numbers))
        return {
            "text": [w.encode(code) for w in words for code in ("utf-8", "utf-16-le")],
            "index token": [tag.to_bytes(8, signed=True) for tag in tags],
            "embedding": [vector[-32:] for vector in vectors],
            "key": [engine.storage.vault.key(number) for number in numbers],
        }

    found = engine.read(gather)
    return {kind: [t for t in each if len(t) >= _SHORTEST] for kind, each in found.items()}


def on_disk(folder, wanted):
    """The kinds of trace that some file holds.

    Another process does the reading: closing a file here would drop this one's locks on it.
    """
    command = [sys.executable, "-S", "-c", _READ_ALL, str(folder)]
    data = subprocess.run(command, capture_output=True, check=True).stdout
    return {kind for kind, each in wanted.items() if any(trace in data for trace in each)}


def in_replies(space, text):
    """Whether any read that the operator has gives the text back."""

    records = list(space.records())
    replies = [records, space.search(text), space.pending(), space.grants(), [*space.sessions()]]
    replies += [[*space.events()], [space.explain(record) for record in records]]
    return text.encode() in json.encode(replies)
