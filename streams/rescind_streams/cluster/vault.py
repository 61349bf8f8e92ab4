"""One space's keys: in Cassandra, and in memory while the space is loaded."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence

from rescind_schema.codec import Entry, Sealed
from rescind_schema.errors import Corrupt
from rescind_schema.sealing import unseal
from rescind_streams.cluster import keys
from rescind_streams.cluster.database import Writes


class CassandraVault:
    def __init__(self, space: str, table: keys.Keys, on_first_entry: Callable[[], None]) -> None:
        self._space, self._table, self._on_first_entry = space, table, on_first_entry
        self._lock = threading.Lock()
        self._keys: dict[int, bytes] = {}
        self._destroyed: set[int] = set()
        #: The nonce and keys of the entry that is being appended.
        self._offered: tuple[bytes, Mapping[int, bytes]] = (b"", {})
        #: Destroyed here, and perhaps still in Cassandra.
        self.unscrubbed: list[int] = []

    def put(self, seq: int, nonce: bytes, keys: Mapping[int, bytes]) -> None:
        if seq == 1:
            self._on_first_entry()
        if keys:
            self._table.put(self._space, nonce, keys)
        self._offered = (nonce, keys)

    def admit(self, entries: Sequence[Entry]) -> None:
        wanted: dict[int, bytes] = {}
        for entry in entries:
            nonce, offered = self._offered
            if entry.nonce == nonce:
                self._hold(offered)
                self._offered = (b"", {})
            for sealed in entry.sealed:
                if sealed.id not in self._keys:
                    wanted.setdefault(sealed.id, entry.nonce)
        if wanted:
            found = self._table.get(self._space, wanted)
            self._hold({row: key for row, nonce, key in found if nonce == wanted[row]})

    def unseal(self, contents: Mapping[int, list[Sealed]]) -> dict[int, dict[str, bytes]]:
        """Admit the keys of rows that came from the views, and open their content.

        The views do not say which entry brought a key. They need not: a rival's opens nothing.
        """
        opened = {}
        for row, _, key in self._table.get(self._space, contents):
            try:
                opened[row] = {sealed.part: unseal(key, sealed) for sealed in contents[row]}
            except Corrupt:
                continue
            self._hold({row: key})
        return opened

    def discard(self, seq: int, nonce: bytes) -> None:
        (offered_nonce, offered), self._offered = self._offered, (b"", {})
        if nonce == offered_nonce:
            # Processors repeat this when they meet the entry, and so does any erasure.
            writes = Writes()
            keys.discard(writes, self._space, nonce, offered)
            self._table.database.write_unheeded(writes)

    def key(self, row: int) -> bytes | None:
        return self._keys.get(row)

    def keys(self, rows: Iterable[int]) -> dict[int, bytes]:
        return {row: key for row in rows if (key := self.key(row))}

    def destroy(self, rows: Iterable[int]) -> None:
        with self._lock:
            for row in rows:
                self._keys.pop(row, None)
                self._destroyed.add(row)
                self.unscrubbed.append(row)
                if row in self._offered[1]:
                    self._offered = (b"", {})

    def _hold(self, found: Mapping[int, bytes]) -> None:
        # An audit or an export may have fetched a key just before another thread destroyed it.
        with self._lock:
            self._keys.update(
                (row, key) for row, key in found.items() if row not in self._destroyed
            )
