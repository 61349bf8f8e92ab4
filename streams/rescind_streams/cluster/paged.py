"""A space of any size in bounded memory: a snapshot in Cassandra, with the log's tail on top.

The *snapshot* is the space exactly as it stood at one checkpoint, read a page at a time. The *tail*
is what the entries since then changed, held in memory. A question goes to the tail, and then to the
snapshot, so the answer is the fold of the log up to the head, as in any other store. G1 to G3 rest
on that alone, wherever the views are:

- **Behind.** The tail is longer. A write still has to extend the log's real end.
- **Ahead.** The snapshot ignores changes that are filed after its checkpoint. Only an erasure
  reaches back, by deleting keys and names, and only once it is in the log. So a key that is missing
  makes the engine catch up and start again, and it then finds the row erased.
- **Emptied or being rebuilt.** That gives the views a new generation, and each read is confirmed
  against it before it is used. The snapshot is then dropped, for whatever checkpoint there is now.
- **Damaged.** A page that lacks a row is noticed, and the space is read from the log instead.

When the tail grows heavy, the storage moves to a newer checkpoint and folds only what follows it.
"""

from collections.abc import Callable, Iterator, Sequence
from heapq import merge
from itertools import filterfalse

from rescind_schema.stored import rows
from rescind_schema.stored.codec import Head, Sealed
from rescind_schema.stored.rows import Row
from rescind_schema.stored.sealing import unseal
from rescind_streams.cluster import pages
from rescind_streams.cluster.snapshot import Snapshot
from rescind_streams.state.store import Changes, Index, Key, MemoryStore

#: A key in the vault's dictionary, and a member that the tail has removed.
_HELD_KEY_BYTES, _REMOVAL_BYTES = 110, 100


class PagedStore:
    """`on_missing_key` is called before content is found unreadable, and may raise `Stale`."""

    def __init__(self, snapshot: Snapshot, on_missing_key: Callable[[], None]) -> None:
        self._on_missing_key = on_missing_key
        #: Links of erased rows, which may still be in Cassandra.
        self.unscrubbed: list[pages.Name] = []
        self.start_at(snapshot)

    def start_at(self, snapshot: Snapshot) -> None:
        self.snapshot, self.head, self._tail = snapshot, snapshot.checkpoint.head, MemoryStore()
        #: The snapshot's members that the tail has added again or removed.
        self._changed: dict[tuple[Index, int], set[int]] = {}
        self._changed_count = 0

    @property
    def tail_weight(self) -> int:
        keys = len(self._tail.parts) * _HELD_KEY_BYTES
        return self._tail.weight + keys + self._changed_count * _REMOVAL_BYTES

    @property
    def weight(self) -> int:
        return self.tail_weight + self.snapshot.weight

    def row(self, key: Key) -> Row | None:
        if row := self._tail.rows.get(key):
            return row
        return self.snapshot.row(key) if isinstance(key, int) else self.snapshot.named(key)

    def members(self, index: Index, key: int, after: int, reverse: bool) -> Iterator[int]:
        found = self._tail.members(index, key, after, reverse)
        if after < self.snapshot.last_id:
            changed = self._changed.get((index, key), ())
            older = self.snapshot.members(index, key, after, reverse)
            found = merge((m for m in older if m not in changed), found, reverse=reverse)
        # Whoever folds an erasure after the row's key has gone cannot tell which links it had.
        if index is Index.OWNED:  # These lists are long, so no row is read to check them.
            return filterfalse(self.snapshot.erased_since.__contains__, found)
        return filter(self._is_unerased, found) if index >= Index.NAMED else found

    def part(self, row: int, name: str) -> bytes | None:
        if (data := self._tail.part(row, name)) is not None:
            return data
        sealed = self.snapshot.sealed(row, name)
        key = self.older_key(row) if sealed else None
        return unseal(key, sealed) if key and sealed else None

    def older_key(self, row: int) -> bytes | None:
        """The key of a row that is in the snapshot."""
        if (key := self.snapshot.key(row)) is None and self.snapshot.key_is_missing:
            self._on_missing_key()
        return key

    def apply(self, changes: Changes, sealed: Sequence[Sealed], head: Head) -> None:
        """It reads nothing, and so cannot fail after an append."""
        self._tail.apply(changes, sealed, head)
        for place, members in changes.links.items():
            if older := [member for member in members if member <= self.snapshot.last_id]:
                self._changed.setdefault(place, set()).update(older)
                self._changed_count += len(older)
        if changes.erased:
            self.unscrubbed += pages.erased_names(changes)
            for row in changes.erased:
                self.snapshot.forget(row)
        self.head = head

    def _is_unerased(self, member: int) -> bool:
        return not (isinstance(row := self.row(member), rows.Erasable) and row.erased)
