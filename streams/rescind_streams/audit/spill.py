"""Dictionaries that move their older items to a temporary file, so that any log fits in memory.

What is in the file is encrypted under a key that only this process has, and the file goes when the
process does. An item that has been moved comes back as a copy. So items move only between entries,
and no check keeps one from one entry to the next.
"""

import os
import pickle
import sqlite3
from collections.abc import Callable, Hashable
from functools import cached_property
from hashlib import blake2b
from itertools import islice
from typing import Any, Generic, TypeVar

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rescind_schema.errors import Unavailable

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

#: A table that has more items in memory gives up the older half.
ITEMS = 16_000
_NONCE_BYTES = 12


class Spill:
    def __init__(self) -> None:
        self._file = _File()
        self._tables: list[Table[Any, Any]] = []

    def table(self, default: Callable[[], V] | None = None) -> "Table[Any, V]":
        """With `default`, `table[key]` makes what is missing."""
        self._tables.append(Table(self._file, len(self._tables), default))
        return self._tables[-1]

    def trim(self) -> None:
        for table in self._tables:
            table.trim()


class Table(Generic[K, V]):
    """No value is None."""

    def __init__(self, file: "_File", number: int, default: Callable[[], V] | None) -> None:
        self._file, self._number, self._default = file, number, default
        self._items: dict[K, V] = {}
        #: The file has no item whose key is a higher number. None while it has no item at all.
        self._highest: int | None = None

    def get(self, key: K) -> V | None:
        if (value := self._items.get(key)) is not None or not self._may_be_filed(key):
            return value
        if (value := self._file.get(self._number, key)) is not None:
            self._items[key] = value
        return value

    def __contains__(self, key: K) -> bool:
        return self.get(key) is not None

    def __getitem__(self, key: K) -> V:
        if (value := self.get(key)) is None:
            if self._default is None:
                raise KeyError(key)
            value = self._items[key] = self._default()
        return value

    def __setitem__(self, key: K, value: V) -> None:
        self._items[key] = value

    def setdefault(self, key: K, value: V) -> V:
        found = self.get(key)
        return self._items.setdefault(key, value) if found is None else found

    def pop(self, key: K) -> V | None:
        if (value := self.get(key)) is not None:
            del self._items[key]
            if self._may_be_filed(key):
                self._file.delete(self._number, key)
        return value

    def trim(self) -> None:
        if len(self._items) > ITEMS:
            keys = list(islice(self._items, len(self._items) - ITEMS // 2))
            self._file.put(self._number, [(key, self._items.pop(key)) for key in keys])
            numbers: list[int] = [key for key in keys if isinstance(key, int)]
            self._highest = max([self._highest or 0, *numbers])

    def _may_be_filed(self, key: K) -> bool:
        return self._highest is not None and not (isinstance(key, int) and key > self._highest)


class _File:
    def __init__(self) -> None:
        self._secret = os.urandom(32)
        self._cipher = AESGCM(os.urandom(32))

    def __del__(self) -> None:
        if "_sql" in vars(self):
            self._sql.close()

    def get(self, table: int, key: Hashable) -> Any:
        query = "SELECT data FROM items WHERE kind = ? AND key = ?"
        if (found := self._run(query, table, key).fetchone()) is None:
            return None
        # Only what this process wrote gets past the cipher.
        nonce, data = found[0][:_NONCE_BYTES], found[0][_NONCE_BYTES:]
        return pickle.loads(self._cipher.decrypt(nonce, data, None))

    def put(self, table: int, items: list[tuple[Any, Any]]) -> None:
        for key, value in items:
            nonce = os.urandom(_NONCE_BYTES)
            data = nonce + self._cipher.encrypt(nonce, pickle.dumps(value), None)
            self._run("REPLACE INTO items VALUES (?, ?, ?)", table, key, data)

    def delete(self, table: int, key: Hashable) -> None:
        self._run("DELETE FROM items WHERE kind = ? AND key = ?", table, key)

    @cached_property
    def _sql(self) -> sqlite3.Connection:
        sql = sqlite3.connect("", check_same_thread=False)
        sql.execute("PRAGMA journal_mode = OFF")
        sql.execute("CREATE TABLE items (kind, key, data BLOB, PRIMARY KEY (kind, key))")
        return sql

    def _run(self, statement: str, table: int, key: Hashable, *more: bytes) -> sqlite3.Cursor:
        """Ids are in the log for all to see. Any other key may be content."""
        if not (isinstance(key, int) and 0 <= key < 2**63):
            key = blake2b(repr(key).encode(), key=self._secret, digest_size=16).digest()
        try:
            return self._sql.execute(statement, (table, key, *more))
        except sqlite3.OperationalError as error:
            raise Unavailable(
                f"a temporary file cannot be used ({error}); make room in TMPDIR"
            ) from error
