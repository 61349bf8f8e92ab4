"""`rescind export --owner`: the answer to a request for access."""

import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from rescind_schema.errors import Invalid
from rescind_services.cli import output
from rescind_services.cli.invocation import Invocation


def export_owner(invocation: Invocation, owner: str, file: Path) -> None:
    if os.path.lexists(file):
        raise Invalid(f"{file} exists; choose another name, or remove it")
    space = invocation.space()
    held = msgspec.structs.asdict(space.holdings(owner))
    del held["cursor"]
    about = {"owner": owner, "space": space.name, "exported_at": datetime.now(UTC)}
    try:
        _save(file, msgspec.json.format(msgspec.json.encode(about | held)) + b"\n")
    except OSError as error:
        raise Invalid(f"{file} cannot be written: {error.strerror}") from None
    counts = {name: len(found) for name, found in held.items()}
    listed = ", ".join(output.count(n, name.removesuffix("s")) for name, n in counts.items())
    summary = f"Wrote {listed} to {file}.\nIt is plain JSON, and no later erasure reaches it."
    invocation.report(counts | {"file": str(file)}, lambda: output.say(summary))


def _save(file: Path, content: bytes) -> None:
    """It appears whole or not at all, readable by its owner alone."""
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".", delete=False) as draft:
        try:
            draft.write(content)
            draft.close()
            os.replace(draft.name, file)
        finally:
            Path(draft.name).unlink(missing_ok=True)
