"""Locking and syncing files, in the same way on every system."""

import os
import sqlite3
import sys
import threading
from pathlib import Path

_creating = threading.Lock()


class FileLock:
    """A lock between processes, and between the instances of one. It is SQLite's own lock on an
    empty file, which has a time limit, works without `fcntl`, and dies with its process.
    """

    def __init__(self, path: Path, seconds: float) -> None:
        # Closing any descriptor of a file drops the process's locks on it, so it is opened here
        # only to create it.
        with _creating:
            if not path.exists():
                path.touch(mode=0o600)
        self._sql = sqlite3.connect(path, seconds, isolation_level=None, check_same_thread=False)
        self._sql.execute("PRAGMA journal_mode = MEMORY")
        #: Harmless if it is not held. It runs no Python, so Ctrl-C cannot get in before it acts.
        self.release = self._sql.rollback

    def acquire(self) -> None:
        """Raises `sqlite3.OperationalError` when the time is up."""
        self._sql.execute("BEGIN IMMEDIATE")

    def close(self) -> None:
        self._sql.close()


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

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
