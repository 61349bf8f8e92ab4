"""One space's SQLite file: its connection, its transactions and its layout."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path

from rescind_schema import limits
from rescind_schema.errors import Corrupt, Error, Invalid, Unavailable

LAYOUT = 1
_APPLICATION_ID = int.from_bytes(b"RSND")
_RETRY_SECONDS = 0.005
#: A statement of many rows takes a third less for each than `executemany` does.
_ROWS_A_STATEMENT = 25

#: `log` and `keys` are the ledger. The rest follows from them, and is folded again if emptied.
_TABLES = (
    "log (seq INTEGER PRIMARY KEY, entry BLOB NOT NULL)",
    "keys (id INTEGER PRIMARY KEY, key BLOB NOT NULL)",
    "bookmarks (topic TEXT, name TEXT, seq INTEGER, place INTEGER, PRIMARY KEY (topic, name))",
    "rows (id INTEGER PRIMARY KEY, row BLOB NOT NULL)",
    "named_rows (name TEXT PRIMARY KEY, row BLOB NOT NULL) WITHOUT ROWID",
    "parts (place INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    "links (kind INTEGER, key INTEGER, member INTEGER, PRIMARY KEY (kind, key, member))"
    " WITHOUT ROWID",
    "names (key INTEGER, member INTEGER, PRIMARY KEY (key, member)) WITHOUT ROWID",
    "head (seq INTEGER, hash BLOB, time INTEGER, last_id INTEGER, unscrubbed INTEGER)",
)


class Database:
    """Connects on first use. Reading a space that was never written makes no file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._stand_in = self._closed = False
        with _registry_lock:
            _databases.add(self)

    @property
    def sql(self) -> sqlite3.Connection:
        assert self._connection is not None, "used outside `connected`"
        return self._connection

    @contextmanager
    def connected(self, *, create: bool) -> Iterator[sqlite3.Connection]:
        with self.lock:
            try:
                if self._connection is None or (self._stand_in and (create or self.path.exists())):
                    self._connect(create=create)
                yield self.sql
            except (sqlite3.DatabaseError, OSError) as error:
                raise _explain(error, self.path) from error

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        with self.connected(create=write) as sql:
            try:
                sql.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
                sql.execute("COMMIT")
            finally:
                if sql.in_transaction:
                    sql.execute("ROLLBACK")

    def insert(self, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
        """Complete `statement`, such as "INSERT INTO keys", with any number of rows."""
        whole = len(rows) - len(rows) % _ROWS_A_STATEMENT
        for start in range(0, whole, _ROWS_A_STATEMENT):
            values = list(chain.from_iterable(rows[start : start + _ROWS_A_STATEMENT]))
            self.sql.execute(_with_values(statement, len(rows[0]), _ROWS_A_STATEMENT), values)
        for row in rows[whole:]:
            self.sql.execute(_with_values(statement, len(row), 1), row)

    def disconnect(self) -> None:
        with self.lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def close(self) -> None:
        self._closed = True
        self.disconnect()

    def _connect(self, *, create: bool) -> None:
        if self._closed:
            raise Invalid("this ledger is closed; open it again")
        self.disconnect()
        with _creation_lock:
            # Closing any descriptor of a file drops the process's locks on it, so it is opened
            # here only to create it, and never while a connection could have it.
            if create and not self.path.exists():
                self.path.touch(mode=0o600)
            self._stand_in = not self.path.exists()
        sql = sqlite3.connect(
            ":memory:" if self._stand_in else self.path,
            timeout=limits.DEADLINE_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            _prepare(sql, self.path)
        except BaseException:
            sql.close()
            raise
        self._connection = sql


@cache
def _with_values(statement: str, columns: int, rows: int) -> str:
    row = f"({', '.join('?' * columns)})"
    return f"{statement} VALUES {', '.join([row] * rows)}"


def _prepare(sql: sqlite3.Connection, path: Path) -> None:
    for setting in ("synchronous = FULL", "secure_delete = ON", "temp_store = MEMORY"):
        sql.execute(f"PRAGMA {setting}")
    if _layout(sql, path):
        return
    deadline = time.monotonic() + limits.DEADLINE_SECONDS
    while True:
        try:
            # Changing the journal mode does not wait for a lock, as other statements do.
            sql.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_SECONDS)
    sql.execute("BEGIN IMMEDIATE")
    if not _layout(sql, path):
        for table in _TABLES:
            sql.execute(f"CREATE TABLE {table}")
        sql.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        sql.execute(f"PRAGMA user_version = {LAYOUT}")
    sql.execute("COMMIT")


def _layout(sql: sqlite3.Connection, path: Path) -> int:
    application, layout, tables = sql.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != _APPLICATION_ID:
        raise Corrupt(f"{path} is another program's database; move it out of the ledger's folder")
    if layout > LAYOUT:
        raise Corrupt(
            f"{path} has layout {layout} and this release reads {LAYOUT}; upgrade Rescind"
        )
    return int(layout)


def _explain(error: Exception, path: Path) -> Error:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return Corrupt(f"{path} is damaged ({error}); restore it from a backup")
    return Unavailable(f"{path} cannot be used now ({error}); retry with the same key")


# A connection must not cross a fork: the child would believe that it held the parent's locks.
_databases: "weakref.WeakSet[Database]" = weakref.WeakSet()
_registry_lock = threading.Lock()
_creation_lock = threading.Lock()
_paused: list[Database] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    _paused.extend(_databases)
    for database in _paused:
        database.lock.acquire()
        database.disconnect()


def _after_fork() -> None:
    while _paused:
        _paused.pop().lock.release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
