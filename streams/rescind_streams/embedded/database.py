"""One space's SQLite file: its connection and its transactions.

Before 3.51.3, SQLite can corrupt a file when one connection checkpoints while another's write
resets the WAL. So every write transaction, whose commit may checkpoint, and every other checkpoint
holds the lock file `NAME.rescind-lock`. That holds on any version, as processes may differ.

Ctrl-C can raise between any two calls. Whatever a transaction takes is therefore given back in one
`finally`, by calls that run no Python.
"""

import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain, product
from pathlib import Path
from typing import Any, TypeVar

from rescind_schema import limits
from rescind_schema.errors import Corrupt, Error, Invalid, Unavailable
from rescind_streams.embedded import layout
from rescind_streams.embedded.files import FileLock, sync_folder

T = TypeVar("T")

#: A statement of many rows takes a third less for each than `executemany` does.
_ROWS_A_STATEMENT = 25
#: `fullfsync` matters only on macOS, where a plain sync stops at the drive's cache.
_SETTINGS = ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON", "temp_store = MEMORY")
#: SQLite takes a file of 0 bytes, or of 1, for a new database.
_HEADER_BYTES = 100
#: A connection takes four descriptors, and all of them together a quarter of the process's.
_DESCRIPTORS_A_CONNECTION, _MOST_CONNECTIONS = 16, 256


class Database:
    """Connects on first use, and again after a rest. Reading a new space makes no file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = threading.RLock()
        self.last_used = 0.0
        self._connection: sqlite3.Connection | None = None
        self._writers: FileLock | None = None
        self._stand_in = self._closed = False
        with _registry_lock:
            _databases.add(weakref.ref(self, _databases.discard))

    @property
    def sql(self) -> sqlite3.Connection:
        assert self._connection is not None, "used outside a transaction"
        return self._connection

    @property
    def connected(self) -> bool:
        return self._connection is not None

    def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Within a transaction or outside one."""
        with self.lock:
            try:
                return work(self._connect(create=False))
            except (sqlite3.DatabaseError, OSError) as error:
                raise _explain(error, self.path) from error

    def select(self, query: str, *values: object) -> list[Any]:
        return self.read(lambda sql: sql.execute(query, values).fetchall())

    def write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """In a transaction of its own."""
        transaction = self.transaction(True, lambda: False, lambda: None)
        try:
            with transaction:
                return work(self.sql)
        except BaseException as error:
            # If Ctrl-C came while entering or leaving the block, `with` did not end it.
            transaction.__exit__(type(error), error, error.__traceback__)
            raise

    @contextmanager
    def transaction(
        self, write: bool, begun: Callable[[], bool], undone: Callable[[], None]
    ) -> Iterator[None]:
        """`begun` runs first, and says whether even a reader has to write. `undone` runs when a
        write has been rolled back.
        """
        with self.lock:
            try:
                sql = self._connect(create=write)
                release = sql.rollback
                try:
                    if not write:
                        sql.execute("BEGIN")
                        write = begun()
                    if write:
                        sql.rollback()
                        writers = self._lock_file()
                        release = writers.release
                        writers.acquire()
                        sql.execute("BEGIN IMMEDIATE")
                        begun()
                    yield
                    sql.commit()
                finally:
                    try:
                        sql.rollback()
                    finally:
                        release()
            except BaseException as error:
                if write:
                    undone()
                if isinstance(error, sqlite3.DatabaseError | OSError):
                    raise _explain(error, self.path) from error
                raise

    def empty_wal(self) -> bool:
        """False if a reader kept it from being emptied."""
        checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)"
        busy, *_ = self.read(lambda sql: self._locked(lambda: sql.execute(checkpoint).fetchone()))
        return not busy

    def insert(self, statement: str, rows: Sequence[tuple[object, ...]], end: str = "") -> None:
        """Complete `statement`, such as "INSERT INTO keys", with any number of rows and `end`."""
        if len(rows) == 1:
            self.sql.execute(_with_values(statement, len(rows[0]), 1, end), rows[0])
            return
        whole = len(rows) - len(rows) % _ROWS_A_STATEMENT
        for start in range(0, whole, _ROWS_A_STATEMENT):
            values = list(chain.from_iterable(rows[start : start + _ROWS_A_STATEMENT]))
            self.sql.execute(_with_values(statement, len(rows[0]), _ROWS_A_STATEMENT, end), values)
        for row in rows[whole:]:
            self.sql.execute(_with_values(statement, len(row), 1, end), row)

    def disconnect(self) -> None:
        with self.lock:
            sql, writers = self._connection, self._writers
            self._connection = self._writers = None
            if sql is not None:
                sql.close()
            if writers is not None:
                writers.close()

    def rest(self) -> None:
        """Disconnect, unless it is in use."""
        try:
            idle = self.lock.acquire(blocking=False)
            if idle and self._connection and not self._connection.in_transaction:
                self.disconnect()
        finally:
            try:  # noqa: SIM105 - `suppress` runs Python
                self.lock.release()
            except RuntimeError:
                pass

    def close(self) -> None:
        self._closed = True
        self.disconnect()

    def __del__(self) -> None:
        self.disconnect()

    def _lock_file(self) -> FileLock:
        if self._writers is None:
            path = self.path.with_name(f"{self.path.name}-lock")
            self._writers = FileLock(path, limits.DEADLINE_SECONDS)
        return self._writers

    def _locked(self, work: Callable[[], T]) -> T:
        writers = self._lock_file()
        try:
            writers.acquire()
            return work()
        finally:
            writers.release()

    def _connect(self, *, create: bool) -> sqlite3.Connection:
        self.last_used = time.monotonic()
        if (sql := self._connection) is not None:
            outgrown = self._stand_in and not sql.in_transaction and (create or self.path.exists())
            if not outgrown:
                return sql
        if self._closed:
            raise Invalid("this ledger is closed; open it again")
        self.disconnect()
        _make_room()
        if create and not self.path.exists():
            self._locked(self._create)
        self._stand_in = not self.path.exists()
        if not self._stand_in and self.path.stat().st_size < _HEADER_BYTES:
            raise Corrupt(
                f"{self.path} is empty; restore it from a backup, or delete it to begin the space "
                "again with none of its records or keys"
            )
        sql = _open(":memory:" if self._stand_in else self.path)
        try:
            if self._stand_in:
                layout.bring_up_to_date(sql, self.path)
            elif not layout.is_current(sql, self.path):
                self._locked(lambda: _lay_out(sql, self.path))
        except BaseException:
            sql.close()
            raise
        self._connection = sql
        return sql

    def _create(self) -> None:
        """The file appears whole, so an empty one is always a damaged one."""
        if not self.path.exists():
            draft = self.path.with_name(f"{self.path.name}-new")
            # A WAL that outlived its file would be played into the new one.
            for file, suffix in product((draft, self.path), ("", "-journal", "-wal", "-shm")):
                Path(f"{file}{suffix}").unlink(missing_ok=True)
            draft.touch(mode=0o600)
            with closing(_open(draft)) as sql:
                _lay_out(sql, self.path)
            draft.replace(self.path)
            sync_folder(self.path.parent)


def _open(where: Path | str) -> sqlite3.Connection:
    sql = sqlite3.connect(
        where, limits.DEADLINE_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        for setting in _SETTINGS:
            sql.execute(f"PRAGMA {setting}")
    except BaseException:
        sql.close()
        raise
    return sql


def _lay_out(sql: sqlite3.Connection, path: Path) -> None:
    with sql:
        sql.execute("BEGIN IMMEDIATE")
        layout.bring_up_to_date(sql, path)
    sql.execute("PRAGMA journal_mode = WAL")


@cache
def _with_values(statement: str, columns: int, rows: int, end: str) -> str:
    row = f"({', '.join('?' * columns)})"
    return f"{statement} VALUES {', '.join([row] * rows)} {end}"


def _explain(error: Exception, path: Path) -> Error:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT)
    # Our statements are fixed, so a plain error means that a table or a column is gone. For text
    # that is not UTF-8, Python's own error has neither a type nor a code that tells.
    if code in (*damage, sqlite3.SQLITE_ERROR) or "decode" in str(error):
        return Corrupt(f"{path} is damaged ({error}); restore it from a backup")
    return Unavailable(f"{path} cannot be used now ({error}); retry with the same key")


#: A plain set, since one can be copied without a lock, and a `WeakSet` cannot.
_databases: set[weakref.ref[Database]] = set()
_registry_lock = threading.RLock()
_paused: list[Database] = []


def _all_databases() -> list[Database]:
    return [database for each in _databases.copy() if (database := each())]


def _make_room() -> None:
    """Disconnect the files that were used longest ago."""
    most = _MOST_CONNECTIONS
    if sys.platform != "win32" and (descriptors := os.sysconf("SC_OPEN_MAX")) > 0:
        most = min(most, descriptors // _DESCRIPTORS_A_CONNECTION)
    connected = [database for database in _all_databases() if database.connected]
    connected.sort(key=lambda database: database.last_used, reverse=True)
    for database in connected[max(most - 1, 1) :]:
        database.rest()


def _before_fork() -> None:
    """A connection must not cross a fork: the child would believe that it held the locks."""
    _registry_lock.acquire()
    for database in _all_databases():
        database.lock.acquire()
        _paused.append(database)
        database.disconnect()


def _after_fork() -> None:
    while _paused:
        _paused.pop().lock.release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
