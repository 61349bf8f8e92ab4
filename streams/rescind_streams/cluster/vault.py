"""One space's keys: in Cassandra, and in memory for the rows of the log's tail."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from rescind_schema.stored.codec import Entry
from rescind_streams.cluster import keys
from rescind_streams.cluster.database import Writes
from rescind_streams.cluster.paged import PagedStore


class CassandraVault:
    """For one thread at a time."""

    def __init__(
        self, space: str, table: keys.Keys, store: PagedStore, on_first_entry: Callable[[], None]
    ) -> None:
        self._space, self._table, self._on_first_entry = space, table, on_first_entry
        self._store = store
        self._keys: dict[int, bytes] = {}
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
                self._keys.update(offered)
                self._offered = (b"", {})
            for sealed in entry.sealed:
                if sealed.id > self._store.snapshot.last_id and sealed.id not in self._keys:
                    wanted.setdefault(sealed.id, entry.nonce)
        if wanted:
            found = self._table.get(self._space, wanted)
            self._keys.update((row, key) for row, nonce, key in found if nonce == wanted[row])

    def drop_tail(self) -> None:
        self._keys = {}

    def discard(self, seq: int, nonce: bytes) -> None:
        (offered_nonce, offered), self._offered = self._offered, (b"", {})
        if nonce == offered_nonce:
            # Processors repeat this when they meet the entry, and so does any erasure.
            writes = Writes()
            keys.discard(writes, self._space, nonce, offered)
            self._table.database.write_unheeded(writes)

    def key(self, row: int) -> bytes | None:
        return self._keys.get(row) or self._store.older_key(row)

    def keys(self, rows: Iterable[int]) -> dict[int, bytes]:
        """For rows that have content. It reads a row's page only to settle which of several keys
        is the row's, or why there is none.
        """
        rows = list(rows)
        older = filter(self._store.snapshot.may_have_key, rows)
        found = [(row, key) for row, _, key in self._table.get(self._space, older)]
        rivals = Counter(row for row, _ in found)
        sure = {row: key for row, key in found if rivals[row] == 1}
        return {row: key for row in rows if (key := sure.get(row) or self.key(row))}

    def destroy(self, rows: Iterable[int]) -> None:
        for row in rows:
            self._keys.pop(row, None)
            self.unscrubbed.append(row)
            if row in self._offered[1]:
                self._offered = (b"", {})
