"""`rescind sync`."""

import json
import os
from functools import partial
from pathlib import Path

import click

from rescind import Document, Synced
from rescind_schema.api.commands import DOCUMENT_BYTES
from rescind_schema.errors import Invalid
from rescind_services.cli import options, output
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand
from rescind_services.cli.progress import shown
from rescind_streams.documents.cutting import FORMATS
from rescind_streams.rules.reads.documents import spelling

#: Names that one line of the report shows.
_NAMED = 10


@subcommand("sync")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--source", help="The name that `trust` rates. By default, the folder's.")
@click.option(
    "--reader", "readers", multiple=True, metavar="NAME", help="Only these agents or roles."
)
@click.option("--force", is_flag=True, help="Go ahead even if that removes most of the source.")
@options.dry_run
def sync(
    invocation: Invocation,
    folder: Path,
    source: str | None,
    readers: tuple[str, ...],
    force: bool,
    dry_run: bool,
) -> int:
    """Store a folder's text, Markdown and HTML files as passages, and keep them up to date.

    Documents that the folder no longer has are removed. A file that cannot be read is named, and
    its passages stay; the exit code is then 1. Hidden files and folders are left out.
    """
    source = source or spelling(Path(os.path.abspath(folder)).name)
    texts, unreadable = _read(folder)
    space = invocation.space(create=True)
    folders = tuple(name for name in unreadable if name.endswith("/"))
    held = (each.name for each in space.documents(source)) if folders else ()
    keep = [*unreadable, *(name for name in held if name.startswith(folders))]
    with shown() as progress:
        synced = space.sync(
            source,
            {name: Document(text=text, readers=readers) for name, text in texts.items()},
            keep=keep,
            force=force,
            dry_run=dry_run,
            progress=partial(progress, f"Syncing '{output.printable(source)}'"),
        )
    synced.unreadable.update(unreadable)
    invocation.report(synced, lambda: _print(synced, len(texts)))
    return FOUND_SOMETHING if synced.unreadable else 0


def _read(folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """By name, each file's text; and why each other file or folder could not be read."""
    texts: dict[str, str] = {}
    unreadable: dict[str, str] = {}

    def name_of(path: str | Path) -> str:
        name = Path(path).relative_to(folder).as_posix()
        return spelling(os.fsencode(name).decode(errors="backslashreplace"))

    def note(error: OSError) -> None:
        if Path(error.filename) == folder:
            raise Invalid(f"{folder} cannot be read ({error.strerror})")
        unreadable[f"{name_of(error.filename)}/"] = f"it cannot be read ({error.strerror})"

    for parent, folders, files in os.walk(folder, onerror=note):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
            if path.suffix.lower() not in FORMATS:
                continue
            if (name := name_of(path)) in texts:
                del texts[name]
                unreadable[name] = "two files have this name, with its accents written in two ways"
                continue
            try:
                texts[name] = _text(path)
            except OSError as error:
                unreadable[name] = f"it cannot be read ({error.strerror})"
            except Invalid as error:
                unreadable[name] = str(error)
    return texts, unreadable


def _text(path: Path) -> str:
    if (size := path.stat().st_size) > DOCUMENT_BYTES:
        raise Invalid(f"a document may have {DOCUMENT_BYTES:,} bytes, and this has {size:,}")
    if not path.is_file():
        raise Invalid("it is not a regular file")
    data = path.read_bytes()
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        kind = encoding.removesuffix("-sig").upper()
        raise Invalid(f"line {line} is not {kind} text; save the file as UTF-8") from None


def _print(synced: Synced, files: int) -> None:
    changes = {"Added": synced.added, "Changed": synced.changed, "Removed": synced.removed}
    for heading, names in changes.items():
        if names:
            output.say(f"{heading} {output.count(len(names), 'document')}: {_some(names)}")
    if synced.replaced:
        output.say(f"Out of date: {output.count(len(synced.replaced), 'passage')}.")
    if not any(changes.values()):
        output.say(f"Nothing has changed in {output.count(files, 'file')}.")
    if synced.withheld:
        output.say(f"Text that was taken back is still in: {_some(synced.withheld)}", "yellow")
    for name, why in synced.unreadable.items():
        output.say(f"Left as it was: {output.printable(name)}: {why}", "yellow")
    if synced.dry_run:
        output.say("This was a dry run, and nothing was changed.")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(map(output.printable, names[:_NAMED])) + more
