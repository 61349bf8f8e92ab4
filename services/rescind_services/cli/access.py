"""`rescind export --owner`: the answer to a request for access."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec

from rescind_services.cli import files, output
from rescind_services.cli.invocation import Invocation


def export_owner(invocation: Invocation, owner: str, file: Path) -> None:
    files.check_new(file)
    space = invocation.space()
    held = msgspec.structs.asdict(space.holdings(owner))
    del held["cursor"]
    about = {"owner": owner, "space": space.name, "exported_at": datetime.now(UTC)}
    files.write(file, msgspec.json.format(msgspec.json.encode(about | held)) + b"\n")
    counts = {name: len(found) for name, found in held.items()}
    listed = ", ".join(output.count(n, name.removesuffix("s")) for name, n in counts.items())
    summary = f"Wrote {listed} to {file}.\nIt is plain JSON, and no later erasure reaches it."
    invocation.report(counts | {"file": str(file)}, lambda: output.say(summary))
