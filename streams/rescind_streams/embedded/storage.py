"""The ports on SQLite. Entry, keys and tables commit in one transaction."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rescind_schema.codec import Entry, Head
from rescind_schema.errors import Unavailable
from rescind_streams.embedded.database import Database
from rescind_streams.embedded.tables import NO_KEY, SqliteStore

#: Entries can be large, so few are read at a time.
_ENTRIES_A_PAGE = 32


class SqliteLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.ahead = False

    def tail(self, head: Head, *, fresh: bool) -> Iterable[bytes]:
        # Whoever appends also folds, so there is a tail only if the tables were emptied.
        return self.read(head.seq) if self.ahead else ()

    def append(self, head: Head, entry: bytes) -> bool:
        # The condition is the write lock, which has been held since `head` was read.
        self._database.sql.execute("INSERT INTO log VALUES (?, ?)", (head.seq + 1, entry))
        return True

    def read(self, after: int) -> Iterator[bytes]:
        query = "SELECT seq, entry FROM log WHERE seq > ? ORDER BY seq LIMIT ?"
        while True:
            with self._database.connected(create=False) as sql:
                page = sql.execute(query, (after, _ENTRIES_A_PAGE)).fetchall()
            if not page:
                return
            after = page[-1][0]
            yield from (entry for _, entry in page)


class SqliteVault:
    """Keys are only ever appended and overwritten, so SQLite never has cause to move one."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, seq: int, nonce: bytes, keys: Mapping[int, bytes]) -> None:
        self._database.insert("INSERT INTO keys", sorted(keys.items()))

    def admit(self, entries: Sequence[Entry]) -> None:
        """Nothing to do: only a winner's keys are ever committed."""

    def discard(self, seq: int, nonce: bytes) -> None:
        """Nothing to do: an append here never loses."""

    def key(self, row: int) -> bytes | None:
        with self._database.connected(create=False) as sql:
            found = sql.execute("SELECT key FROM keys WHERE id = ?", (row,)).fetchone()
        return None if found is None or found[0] == NO_KEY else bytes(found[0])

    def destroy(self, rows: Iterable[int]) -> None:
        if blanks := [(NO_KEY, row) for row in rows]:
            self._database.sql.executemany("UPDATE keys SET key = ? WHERE id = ?", blanks)


class SqliteBookmarks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, topic: str, group: str) -> tuple[int, int]:
        with self._database.connected(create=False) as sql:
            query = "SELECT seq, place FROM bookmarks WHERE topic = ? AND name = ?"
            seq, index = sql.execute(query, (topic, group)).fetchone() or (0, 0)
        return seq, index

    def advance(self, topic: str, group: str, position: tuple[int, int]) -> None:
        with self._database.connected(create=True) as sql:
            sql.execute(
                "INSERT INTO bookmarks VALUES (?, ?, ?, ?) ON CONFLICT (topic, name) DO UPDATE"
                " SET seq = excluded.seq, place = excluded.place"
                " WHERE (excluded.seq, excluded.place) > (seq, place)",
                (topic, group, *position),
            )


class SqliteStorage:
    def __init__(self, path: Path) -> None:
        self._database = Database(path)
        self.log = SqliteLog(self._database)
        self.vault = SqliteVault(self._database)
        self.store = SqliteStore(self._database)
        self.bookmarks = SqliteBookmarks(self._database)
        self.remains = ["Backups and file-system snapshots of the ledger's folder keep their keys."]

    @property
    def weight(self) -> int:
        return self.store.weight

    @contextmanager
    def hold(self, *, write: bool) -> Iterator[None]:
        before = None
        try:
            # A reader that finds the tables behind the log has to fold, and so to write.
            for writing in (write, True):
                with self._database.transaction(write=writing):
                    self.log.ahead = self.store.refresh()
                    if writing or not self.log.ahead:
                        before = self.store.head
                        yield
                        return
        except BaseException:
            if write or self.store.head != before:
                self.store.forget()
            raise

    def scrub(self) -> None:
        """Clear the two places where an erasure leaves traces: index pages and the WAL."""
        with self._database.connected(create=False) as sql:
            (erased_at,) = sql.execute("SELECT unscrubbed FROM head").fetchone() or (0,)
            if not erased_at:
                return
            # Rebalancing a B-tree leaves stale copies of its cells in the pages' unused space,
            # even with secure_delete. Emptying the table zeroes every page that it had.
            with self._database.transaction(write=True):
                sql.execute("CREATE TEMP TABLE kept AS SELECT * FROM names")
                sql.execute("DELETE FROM names")
                sql.execute("INSERT INTO names SELECT * FROM kept")
                sql.execute("DROP TABLE kept")
            busy, _, _ = sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if busy:
                raise Unavailable(
                    f"the erasure is recorded, but a reader of {self._database.path} keeps old "
                    "pages alive; end that reader, then erase again or reopen the ledger"
                )
            sql.execute("UPDATE head SET unscrubbed = 0 WHERE unscrubbed = ?", (erased_at,))

    def close(self) -> None:
        self._database.close()
        self.store.forget()
