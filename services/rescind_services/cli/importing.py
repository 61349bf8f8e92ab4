"""`rescind import`."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import IO

import click

from rescind._client import archives
from rescind_schema.api.wire import Moved
from rescind_schema.errors import Invalid
from rescind_schema.values import check_space
from rescind_services.cli import output
from rescind_services.cli.invocation import Invocation, subcommand
from rescind_services.cli.progress import shown
from rescind_services.cli.sites import cluster_option, open_remote, open_site
from rescind_services.importers import (
    Format,
    Options,
    Target,
    archive,
    knowledge_graph,
    langgraph,
    mem0,
    notes,
    transcripts,
)
from rescind_streams.transfer import importing
from rescind_streams.transfer.archive import summary as summary_of

#: In the order in which they are tried.
FORMATS: dict[str, Format] = {
    "archive": archive,
    "markdown": notes,
    "mcp-memory": knowledge_graph,
    "langgraph": langgraph,
    "mem0": mem0,
    "transcripts": transcripts,
}


def _patterns(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(pattern.strip() for listed in given for pattern in listed.split(","))


@subcommand("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--format", "format_name", type=click.Choice([*FORMATS]), help="By default, detected."
)
@click.option(
    "--agent", default=Options.agent, show_default=True, help="The writer of the records."
)
@click.option("--owner", help="Whom the records are about.")
@click.option(
    "--read-tools",
    multiple=True,
    callback=_patterns,
    metavar="PATTERNS",
    help="Tools that only read, such as 'get_*,think'. The rest count as irreversible.",
)
@click.option(
    "--reversible-tools",
    multiple=True,
    callback=_patterns,
    metavar="PATTERNS",
    help="Tools that can be undone.",
)
@click.option("--failed-prefix", metavar="TEXT", help="A result that starts so is a failure.")
@click.option(
    "--people",
    multiple=True,
    callback=_patterns,
    metavar="NAMES",
    help="The names in a group chat that are people. Every other name is an agent.",
)
@cluster_option
def import_files(
    invocation: Invocation,
    files: tuple[Path, ...],
    format_name: str | None,
    agent: str,
    owner: str | None,
    read_tools: tuple[str, ...],
    reversible_tools: tuple[str, ...],
    failed_prefix: str | None,
    cluster: bool,
    people: tuple[str, ...] = (),
) -> None:
    """Check all the files, then import them. Running it again adds only what is missing."""
    names = {format_name} if format_name else {_detect(path) for path in files}
    if len(names) > 1:
        raise Invalid(f"these files mix formats ({', '.join(sorted(names))}); import each alone")
    if cluster and names != {"archive"}:
        raise Invalid("--cluster is for archives; import these through a gateway's URL")
    options = Options(agent, owner, read_tools, reversible_tools, failed_prefix or None, people)
    with shown() as progress:
        target = Target(
            cache(lambda: invocation.space(create=True)),
            progress,
            partial(_adopt, invocation, cluster, progress),
            _warn,
        )
        added = FORMATS[names.pop()].load(files, options, target)
    counts = ", ".join(output.count(number, noun) for noun, number in added.items())
    summary = f"Added {counts}." if any(added.values()) else "Nothing new: all was there already."
    invocation.report({f"{noun}s": n for noun, n in added.items()}, lambda: output.say(summary))


def _warn(sentence: str) -> None:
    click.echo(sentence, err=True)


def _adopt(
    invocation: Invocation,
    cluster: bool,
    progress: Callable[[str, int, int], None],
    file: IO[bytes],
    key: bytes,
) -> Moved:
    space = check_space(summary_of(file, key).space)
    if invocation.space_name not in ("default", space):
        raise Invalid(
            f"this archive holds '{space}', and a space keeps its name, which is in every entry "
            "of its hash chain; leave out --space"
        )
    if remote := open_remote(invocation, cluster):
        return archives.upload(remote, space, key, file)
    checked = importing.check(file, key)
    site = open_site(invocation, cluster, create=True)
    return importing.import_space(site, checked, partial(progress, f"Importing '{space}'"))


def _detect(path: Path) -> str:
    if not path.exists() or path.is_dir():
        raise Invalid(f"{path}: {'this is a folder' if path.is_dir() else 'no such file'}")
    if not path.is_file():
        raise Invalid(f"{path}: a pipe can be read only once, so name its --format")
    return next(name for name, reader in FORMATS.items() if reader.recognises(path))
