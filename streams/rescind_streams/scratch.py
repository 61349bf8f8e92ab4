"""A fold of a whole log for one job, such as an audit or the check of an archive.

It begins in memory, and moves to a temporary file when it grows heavy. Content in that file is
encrypted under a key that only this process has, and the file goes when the process does.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rescind_schema.errors import Unavailable
from rescind_schema.limits import MIB
from rescind_schema.stored import codec, sealing
from rescind_schema.stored.codec import Entry, Head, Sealed
from rescind_schema.stored.rows import Row
from rescind_streams.state.evolve import fold
from rescind_streams.state.store import Changes, Index, Key, MemoryStore

MEMORY_BYTES = 16 * MIB
#: A row's key is kept as one more of its parts, and so goes when the row is erased.
_KEY = "key"
_NONCE_BYTES = 12
_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE rows (key PRIMARY KEY, row BLOB);
CREATE TABLE parts (id, name, data BLOB, PRIMARY KEY (id, name));
CREATE TABLE links (kind, key, member, PRIMARY KEY (kind, key, member)) WITHOUT ROWID;
"""


class Scratch:
    """For one thread at a time.

    Attributes:
        store: The tables so far. Taking an entry may replace it.
    """

    def __init__(self) -> None:
        self.store: MemoryStore | _FileStore = MemoryStore()

    def take(self, entry: Entry, data: bytes, keys: Mapping[int, bytes]) -> None:
        """`keys` need not have those that an earlier entry came with."""
        store = self.store
        given = {part.id: {_KEY: keys[part.id]} for part in entry.sealed if part.id in keys}
        head = codec.head_after(entry, data)
        changes = fold(store, entry, head, lambda row: keys.get(row) or store.part(row, _KEY))
        kept = {row: key for row, key in given.items() if row not in changes.erased}
        store.apply(Changes(parts=kept), (), head)
        if isinstance(store, MemoryStore) and store.weight > MEMORY_BYTES:
            links = {place: dict.fromkeys(members, True) for place, members in store.links.items()}
            self.store = _FileStore()
            self.store.apply(Changes(store.rows, links, store.parts), (), head)

    def names(self) -> Iterator[str]:
        """Of the named rows."""
        if isinstance(self.store, MemoryStore):
            return iter([key for key in self.store.rows if isinstance(key, str)])
        return (name for (name,) in self.store.select("SELECT key FROM rows WHERE key >= ''"))

    def index_keys(self) -> Iterator[tuple[Index, int]]:
        """Those that have members."""
        if isinstance(self.store, MemoryStore):
            return iter(list(self.store.links))
        found = self.store.select("SELECT DISTINCT kind, key FROM links")
        return ((Index(kind), key) for kind, key in found)


class _FileStore:
    def __init__(self) -> None:
        self.head = Head()
        self._cipher = AESGCM(sealing.new_key())
        self._sql = sqlite3.connect("", check_same_thread=False)
        self._sql.executescript(_TABLES)

    def __del__(self) -> None:
        self._sql.close()

    def select(self, query: str, *values: object) -> Iterator[Any]:
        with explained():
            yield from self._sql.execute(query, values)

    def row(self, key: Key) -> Row | None:
        found = self._sql.execute("SELECT row FROM rows WHERE key = ?", (key,)).fetchone()
        return codec.decode_row(found[0]) if found else None

    def members(self, index: Index, key: int, after: int, reverse: bool) -> Iterator[int]:
        query = "SELECT member FROM links WHERE kind = ? AND key = ? AND member > ? ORDER BY member"
        found = self.select(query + " DESC" * reverse, int(index), key, after)
        return (member for (member,) in found)

    def part(self, row: int, name: str) -> bytes | None:
        query = "SELECT data FROM parts WHERE id = ? AND name = ?"
        if (found := self._sql.execute(query, (row, name)).fetchone()) is None:
            return None
        return self._cipher.decrypt(found[0][:_NONCE_BYTES], found[0][_NONCE_BYTES:], None)

    def apply(self, changes: Changes, sealed: Sequence[Sealed], head: Head) -> None:
        links: dict[bool, list[tuple[int, int, int]]] = {True: [], False: []}
        for (index, key), members in changes.links.items():
            for member, wanted in members.items():
                links[wanted].append((int(index), key, member))
        rows = [(key, codec.encode(row)) for key, row in changes.rows.items()]
        parts = [
            (row, name, self._encrypt(data))
            for row, named in changes.parts.items()
            for name, data in named.items()
        ]
        with explained():
            run = self._sql.executemany
            run("REPLACE INTO rows VALUES (?, ?)", rows)
            run("REPLACE INTO parts VALUES (?, ?, ?)", parts)
            run("DELETE FROM parts WHERE id = ?", [(row,) for row in changes.erased])
            run("REPLACE INTO links VALUES (?, ?, ?)", links[True])
            run("DELETE FROM links WHERE kind = ? AND key = ? AND member = ?", links[False])
        self.head = head

    def _encrypt(self, data: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, None)


@contextmanager
def explained() -> Iterator[None]:
    """Around the use of a temporary database."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise Unavailable(
            f"a temporary file cannot be used ({error}); make room in TMPDIR"
        ) from error
