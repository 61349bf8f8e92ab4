"""A folder's registry: one small file a value, replaced whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.values import is_space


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
                os.fsync(draft.fileno())
            os.replace(draft.name, file)
            for folder in (file.parent, self._path, self._path.parent):
                _sync(folder)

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
        except OSError as error:
            raise Unavailable(f"{self._path} cannot be used now ({error})") from error


def _sync(folder: Path) -> None:
    """Without this, a power cut could undo the withdrawal of a token."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
