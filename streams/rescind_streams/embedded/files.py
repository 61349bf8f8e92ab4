"""Locking and syncing files, in the same way on every system."""

import os
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from rescind_schema.backoff import pauses

try:
    import fcntl
except ImportError:
    HAS_FLOCK = False
else:
    HAS_FLOCK = True

#: The first and the longest pause of a waiting writer. There is no queue, so a longer one would
#: let busy writers starve the one that has waited most.
_PAUSE_SECONDS = 0.0005, 0.004


class FileLock:
    """A lock between processes, and between the instances of one. It dies with its process.

    Without `flock` it is SQLite's own lock on an empty file, which costs a tenth of a write.

    Attributes:
        release: Harmless if it is not held. It runs no Python, so Ctrl-C cannot get in first.
    """

    def __init__(self, path: Path, seconds: float) -> None:
        self._seconds = seconds
        self.release: Callable[[], None]
        self._take: Callable[[], object]
        if HAS_FLOCK:
            file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "rb", buffering=0)
            self._take = partial(fcntl.flock, file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.release, self._close = partial(fcntl.flock, file, fcntl.LOCK_UN), file.close
        else:
            sql = sqlite3.connect(path, seconds, isolation_level=None, check_same_thread=False)
            sql.execute("PRAGMA journal_mode = MEMORY")
            self._take = partial(sql.execute, "BEGIN IMMEDIATE")
            self.release, self._close = sql.rollback, sql.close

    def acquire(self) -> None:
        """Raises `OSError` or `sqlite3.OperationalError` when the time is up."""
        waited = 0.0
        for pause in pauses(*_PAUSE_SECONDS):
            try:
                self._take()
                return
            except BlockingIOError:
                if waited >= self._seconds:
                    raise TimeoutError("another writer holds its lock") from None
            time.sleep(pause)
            waited += pause

    def close(self) -> None:
        with suppress(ValueError):  # At exit, the collector may have closed the file first.
            self.release()  # Or a child that was forked meanwhile would keep it held.
        self._close()


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        # There, `fsync` stops at the drive's cache.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)
