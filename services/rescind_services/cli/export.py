"""`rescind export`, and the other end of it for `rescind import`."""

import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO

import click
from msgspec import structs

from rescind import remote_archives
from rescind_schema.errors import Invalid
from rescind_schema.values import check_space
from rescind_schema.wire import Moved
from rescind_services.cli import output
from rescind_services.cli.access import export_owner
from rescind_services.cli.invocation import Invocation, subcommand
from rescind_services.cli.sites import cluster_option, open_remote, open_site
from rescind_services.importers.archive import KEY_VARIABLE, key_file
from rescind_streams.transfer import archive, exporting, importing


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
        export_owner(invocation, owner, file)
        return
    space = check_space(invocation.space_name)
    given = os.environ.get(KEY_VARIABLE)
    key = archive.parse_key(given or archive.new_key())
    kept_in = None if given else key_file(file)
    for path in filter(None, (file, kept_in)):
        if os.path.lexists(path):
            raise Invalid(f"{path} exists; choose another name, or remove it")
    if remote := open_remote(invocation, cluster):
        chunks = remote_archives.download(remote, space, key)
    else:
        chunks = exporting.export_space(open_site(invocation, cluster), space, key)
    try:
        moved = _save(chunks, key, file, kept_in)
    except OSError as error:
        raise Invalid(f"{file} cannot be written: {error.strerror}") from None
    summary = (
        f"Exported '{space}' to {file}, up to entry {moved.entries:,}.\n"
        f"Its key is in {kept_in or KEY_VARIABLE}. Keep the two apart: a later erasure does not "
        "reach this copy, and destroying the key destroys it."
    )
    where = {"file": str(file), "key_file": kept_in and str(kept_in)}
    invocation.report(structs.asdict(moved) | where, lambda: output.say(summary))


def _save(chunks: Iterable[bytes], key: bytes, file: Path, kept_in: Path | None) -> Moved:
    """The files appear, readable by their owner alone, once the archive has been read back."""
    with ExitStack() as drafts:

        def draft(content: Iterable[bytes]) -> IO[bytes]:
            made = tempfile.NamedTemporaryFile(dir=file.parent, prefix=".", delete=False)  # noqa: SIM115
            drafts.callback(Path(made.name).unlink, missing_ok=True)
            drafts.enter_context(made).writelines(content)
            made.flush()
            os.fsync(made.fileno())
            return made

        written = draft(chunks)
        moved = archive.summary(written, key)
        if kept_in:
            os.replace(draft([f"{key.hex()}\n".encode()]).name, kept_in)
        os.replace(written.name, file)
    return moved


def adopt(
    invocation: Invocation,
    cluster: bool,
    progress: Callable[[str, int, int], None],
    file: IO[bytes],
    key: bytes,
) -> Moved:
    space = check_space(archive.summary(file, key).space)
    if invocation.space_name not in ("default", space):
        raise Invalid(
            f"this archive holds '{space}', and a space keeps its name, which is in every entry "
            "of its hash chain; leave out --space"
        )
    if remote := open_remote(invocation, cluster):
        return remote_archives.upload(remote, space, key, file)
    checked = importing.check(file, key)
    site = open_site(invocation, cluster, create=True)
    return importing.import_space(site, checked, partial(progress, f"Importing '{space}'"))
