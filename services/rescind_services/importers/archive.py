"""Archives made by `rescind export`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from rescind_schema.errors import Invalid
from rescind_services.importers import Options, Target
from rescind_services.importers.jsonfiles import starts_with
from rescind_streams.transfer import archive

KEY_VARIABLE = "RESCIND_ARCHIVE_KEY"
#: A key file holds 64 digits and a line end.
_KEY_FILE_BYTES = 256


def recognises(path: Path) -> bool:
    return starts_with(path, archive.SIGNATURE)


def load(paths: Sequence[Path], options: Options, target: Target) -> dict[str, int]:
    if len(paths) > 1:
        raise Invalid("each archive is a whole space; import one at a time")
    if options != Options():
        raise Invalid("an archive is imported as it is, so it takes none of these options")
    path = paths[0]
    try:
        with path.open("rb") as file:
            added = target.adopt(file, _key_of(path))
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror or error}") from None
    return {"space": int(added.entries > 0), "key": added.keys}


def key_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.key")


def _key_of(path: Path) -> bytes:
    if given := os.environ.get(KEY_VARIABLE):
        return archive.parse_key(given)
    try:
        with key_file(path).open("rb") as file:
            data = file.read(_KEY_FILE_BYTES)
        # A key that was kept elsewhere may come back through an editor or a Windows shell.
        return archive.parse_key(data.decode(json.detect_encoding(data), "replace"))
    except OSError as error:
        raise Invalid(
            f"the archive is encrypted, and its key is neither in {KEY_VARIABLE} "
            f"nor in {key_file(path)} ({error.strerror})"
        ) from None
