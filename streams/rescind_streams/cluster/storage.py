"""One space on the cluster. The process that has it loaded owns none of it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from rescind_schema import codec, rows
from rescind_schema.errors import Corrupt
from rescind_streams.cluster import keys
from rescind_streams.cluster.database import Database, MissingTable, Writes
from rescind_streams.cluster.keys import Keys
from rescind_streams.cluster.log import KafkaLog
from rescind_streams.cluster.topic import LogTopic
from rescind_streams.cluster.vault import CassandraVault
from rescind_streams.cluster.views import Checkpoint, Views
from rescind_streams.state.evolve import put
from rescind_streams.state.store import Changes, MemoryStore
from rescind_streams.state.tables import Tables

logger = logging.getLogger(__name__)

#: More than the events that fit one entry.
_PLACES = 2**24
#: A key in the vault's dictionary.
_HELD_KEY_BYTES = 110


class CassandraBookmarks:
    def __init__(self, space: str, database: Database) -> None:
        self._space, self._database = space, database

    def get(self, topic: str, group: str) -> tuple[int, int]:
        cql = "SELECT seq, place FROM bookmarks WHERE space = ? AND topic = ? AND name = ?"
        seq, place = next(iter(self._database.run(cql, self._space, topic, group)), (0, 0))
        return seq, place

    def advance(self, topic: str, group: str, position: tuple[int, int]) -> None:
        seq, place = position[0], min(position[1], _PLACES - 1)
        # With the position as its timestamp, a bookmark cannot move back.
        self._database.run(
            "INSERT INTO bookmarks (space, topic, name, seq, place) VALUES (?, ?, ?, ?, ?)"
            " USING TIMESTAMP ?",
            *(self._space, topic, group, seq, place, seq * _PLACES + place),
        )


class Servers(Protocol):
    """What the spaces of a cluster share."""

    database: Database
    topic: LogTopic
    keys: Keys
    views: Views

    def partition(self, space: str) -> int: ...

    def list_space(self, space: str) -> None: ...


class ClusterStorage:
    def __init__(self, cluster: Servers, space: str) -> None:
        self._cluster, self._space, self._partition = cluster, space, cluster.partition(space)
        self.log = KafkaLog(space, self._partition, cluster.topic, cluster.views)
        self.vault = CassandraVault(space, cluster.keys, lambda: cluster.list_space(space))
        self.store = MemoryStore()
        self.bookmarks = CassandraBookmarks(space, cluster.database)
        self.remains = [
            "Cassandra's files hold the wrapped keys until every node is flushed and compacted.",
            "Snapshots and back-ups of Cassandra hold them until the master key is rotated.",
        ]
        self._loaded = False
        self._scrubbing = threading.Lock()

    @property
    def weight(self) -> int:
        return self.store.weight + len(self.store.parts) * _HELD_KEY_BYTES

    @contextmanager
    def hold(self, *, write: bool) -> Iterator[None]:
        if not self._loaded:
            self._load()
            self._loaded = True
        yield

    def scrub(self) -> None:
        """Delete the erased keys, and those of every entry that was seen to lose.

        Losers before the checkpoint were dealt with by the processor that moved it. One that
        lands after this is dealt with by its writer, and again by a processor.
        """
        with self._scrubbing:
            erased, late = list(self.vault.unscrubbed), self.log.late.copy()
            writes = Writes()
            keys.erase(writes, self._space, erased)
            swept = self._checkpoint().offset if late else 0
            for offset in (offset for offset in late if offset >= swept):
                with suppress(Corrupt):  # What cannot be read names no keys.
                    self._discard(writes, offset)
            self._cluster.database.write(writes)
            del self.vault.unscrubbed[: len(erased)]
            for _ in late:
                self.log.late.popleft()

    def close(self) -> None:
        """Nothing to do: the connections are the cluster's."""

    def _discard(self, writes: Writes, offset: int) -> None:
        late = codec.decode_entry(self._cluster.topic.at(self._partition, offset))
        if late.nonce != codec.decode_entry(self.log.entry(late.seq)).nonce:
            keys.discard(writes, self._space, late.nonce, {each.id for each in late.sealed})

    def _checkpoint(self) -> Checkpoint:
        return self._cluster.views.checkpoint(self._space, self._partition)

    def _load(self) -> None:
        """Read the checkpoint, then the rows, then their keys. The engine reads the log last.

        That order is what makes this safe while the space is being written and erased. A row may
        be newer than the checkpoint, but events carry absolute values, so folding the log from the
        checkpoint to an end that was read later gives the same row. A key may be gone, but only
        after its erasure reached the log, and so before that end.
        """
        checkpoint = self._checkpoint()
        if checkpoint.head.seq:
            changes = self._read_rows(checkpoint)
            if changes is None:
                logger.warning("the views of %s are not whole; reading its log", self._space)
                checkpoint = Checkpoint()
            else:
                self.store.apply(changes, (), checkpoint.head)
        self.log.start_at(checkpoint)

    def _read_rows(self, checkpoint: Checkpoint) -> Changes | None:
        tables, views, found = Tables(MemoryStore()), self._cluster.views, 0
        try:
            for numbered, named, sealed in views.buckets(self._space, checkpoint.head.last_id):
                for row in numbered:
                    # Even if a restore has brought its key back.
                    if isinstance(row, rows.Erasable) and row.erased:
                        sealed.pop(row.id, None)
                tables.changes.parts.update(self.vault.unseal(sealed))
                for row in (*numbered, *named):
                    put(tables, row)
                found += len(numbered)
        except MissingTable:
            return None
        whole = found == checkpoint.rows and tables.prefix == checkpoint.prefix
        return tables.changes if whole and views.generation() == checkpoint.generation else None
