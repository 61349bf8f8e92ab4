"""A folder's registry: one small file a value, replaced whole."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from rescind_schema import limits
from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.values import is_space
from rescind_streams.embedded.files import FileLock, sync, sync_folder


class FileRegistry:
    def __init__(self, path: Path) -> None:
        self._path = path

    def get(self, shelf: str, name: str) -> bytes | None:
        with self._explained():
            try:
                return self._file(shelf, name).read_bytes()
            except FileNotFoundError:
                return None

    def put(self, shelf: str, name: str, value: bytes) -> None:
        file = self._file(shelf, name)
        with self._explained():
            self._path.mkdir(mode=0o700, exist_ok=True)
            file.parent.mkdir(mode=0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".", delete=False) as draft:
                draft.write(value)
                draft.flush()
                sync(draft.fileno())
            os.replace(draft.name, file)
            for folder in (file.parent, self._path, self._path.parent):
                sync_folder(folder)  # Or a power cut could undo the withdrawal of a token.

    def swap(self, shelf: str, name: str, before: bytes | None, value: bytes) -> bool:
        with self._explained():
            self._path.mkdir(mode=0o700, exist_ok=True)
            with closing(FileLock(self._path / ".lock", limits.DEADLINE_SECONDS)) as lock:
                lock.acquire()
                if unchanged := self.get(shelf, name) == before:
                    self.put(shelf, name, value)
                return unchanged

    def delete(self, shelf: str, name: str) -> None:
        with self._explained():
            self._file(shelf, name).unlink(missing_ok=True)

    def names(self, shelf: str) -> list[str]:
        with self._explained():
            try:
                return sorted(filter(is_space, os.listdir(self._path / shelf)))
            except FileNotFoundError:
                return []

    def _file(self, shelf: str, name: str) -> Path:
        if not (is_space(shelf) and is_space(name)):
            raise Invalid(f"{shelf!r} and {name!r} cannot name a value of the registry")
        return self._path / shelf / name

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise Unavailable(f"{self._path} cannot be used now ({error})") from error


class FileSecrets:
    """Like a folder's keys, they are guarded only by the permissions of their files."""

    def __init__(self, registry: FileRegistry) -> None:
        self.get = partial(registry.get, "secrets")
        self.put = partial(registry.put, "secrets")
        self.delete = partial(registry.delete, "secrets")
