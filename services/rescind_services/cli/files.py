"""Writing a file that holds secrets: whole or not at all, and readable by its owner alone."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rescind_schema.errors import Invalid


def check_new(path: Path) -> None:
    if os.path.lexists(path):
        raise Invalid(f"{path} exists; choose another name, or remove it")


@contextmanager
def drafted(path: Path, content: Iterable[bytes]) -> Iterator[IO[bytes]]:
    """The content in a hidden file, which becomes `path` if the block ends without an error."""
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as draft:
            try:
                draft.writelines(content)
                draft.flush()
                os.fsync(draft.fileno())
                yield draft
                draft.close()
                os.replace(draft.name, path)
            finally:
                Path(draft.name).unlink(missing_ok=True)
    except OSError as error:
        raise Invalid(f"{path} cannot be written: {error.strerror}") from None


def write(path: Path, content: bytes) -> None:
    with drafted(path, [content]):
        pass
