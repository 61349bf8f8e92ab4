"""`rescind export`."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click
import msgspec
from msgspec import structs

from rescind._client import archives
from rescind_schema.errors import Invalid
from rescind_schema.limits import MIB
from rescind_schema.values import check_space
from rescind_services.cli import files, output, progress
from rescind_services.cli.invocation import Invocation, subcommand
from rescind_services.cli.sites import cluster_option, open_remote, open_site
from rescind_services.importers.archive import KEY_VARIABLE, key_file
from rescind_streams.transfer import archive, exporting


@subcommand("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--owner", help="Only what is held on this owner, as plain JSON.")
@cluster_option
def export(invocation: Invocation, file: Path, owner: str | None, cluster: bool) -> None:
    """Write a whole space, with its ids and history, to an encrypted archive.

    The key is RESCIND_ARCHIVE_KEY if that is set. Otherwise a new one is written to FILE.key.
    """
    if owner is not None:
        if cluster:
            raise Invalid("--owner goes through a gateway; give its URL as --ledger")
        _export_owner(invocation, owner, file)
        return
    space = check_space(invocation.space_name)
    given = os.environ.get(KEY_VARIABLE)
    key = archive.parse_key(given or archive.new_key())
    kept_in = None if given else key_file(file)
    for path in filter(None, (file, kept_in)):
        files.check_new(path)
    with progress.shown(in_logs=False) as report:
        if remote := open_remote(invocation, cluster):
            chunks = _counted(archives.download(remote, space, key), report)
        else:
            shown = partial(report, f"Exporting '{space}'")
            chunks = exporting.export_space(open_site(invocation, cluster), space, key, shown)
        with files.drafted(file, chunks) as written:
            # Neither file appears unless the archive can be read back.
            moved = archive.summary(written, key)
            if kept_in:
                files.write(kept_in, f"{key.hex()}\n".encode())
    summary = (
        f"Exported '{space}' to {file}, up to entry {moved.entries:,}.\n"
        f"Its key is in {kept_in or KEY_VARIABLE}. Keep the two apart: a later erasure does not "
        "reach this copy, and destroying the key destroys it."
    )
    where = {"file": str(file), "key_file": kept_in and str(kept_in)}
    invocation.report(structs.asdict(moved) | where, lambda: output.say(summary))


def _counted(chunks: Iterator[bytes], report: progress.Report) -> Iterator[bytes]:
    """A gateway does not say how long an archive will be."""
    size = 0
    for chunk in chunks:
        size += len(chunk)
        report(f"Received {size // MIB:,} MiB", 0, 0)
        yield chunk


def _export_owner(invocation: Invocation, owner: str, file: Path) -> None:
    """The answer to a request for access."""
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
