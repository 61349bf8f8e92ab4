"""`rescind import`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import cast

import click
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from rescind_schema.errors import Invalid
from rescind_services.cli import output
from rescind_services.cli.export import adopt
from rescind_services.cli.invocation import Invocation, subcommand
from rescind_services.cli.sites import cluster_option
from rescind_services.importers import Format, Options, Target

#: The modules of `rescind_services.importers` that read a format, in the order they are tried.
FORMATS = [
    "archive",
    "langgraph",
    "mem0",
    "transcripts",
]


def _patterns(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(pattern.strip() for listed in given for pattern in listed.split(","))


@subcommand("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--format", "format_name", type=click.Choice(FORMATS), help="By default, detected.")
@click.option("--agent", default="assistant", show_default=True, help="The writer of the records.")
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
) -> None:
    """Import files, all or none. Importing them again adds nothing."""
    names = {format_name} if format_name else {_detect(path) for path in files}
    if len(names) > 1:
        raise Invalid(f"these files mix formats ({', '.join(sorted(names))}); import each alone")
    if cluster and names != {"archive"}:
        raise Invalid("--cluster is for archives; import these through a gateway's URL")
    options = Options(agent, owner, read_tools, reversible_tools, failed_prefix or None)
    with _progress() as progress:
        target = Target(
            cache(lambda: invocation.space(create=True)),
            progress,
            partial(adopt, invocation, cluster, progress),
            _warn,
        )
        added = _format(names.pop()).load(files, options, target)
    counts = ", ".join(output.count(number, noun) for noun, number in added.items())
    summary = f"Added {counts}." if any(added.values()) else "Nothing new: all was there already."
    invocation.report({f"{noun}s": n for noun, n in added.items()}, lambda: output.say(summary))


def _warn(sentence: str) -> None:
    click.echo(sentence, err=True)


def _format(name: str) -> Format:
    return cast(Format, import_module(f"rescind_services.importers.{name}"))


def _detect(path: Path) -> str:
    if not path.exists() or path.is_dir():
        raise Invalid(f"{path}: {'this is a folder' if path.is_dir() else 'no such file'}")
    return next(name for name in FORMATS if _format(name).recognises(path))


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal, and in a log a line for each tenth."""
    console = output.console(stderr=True)
    if not console.is_terminal:

        def line(stage: str, done: int, total: int) -> None:
            if done * 10 // max(total, 1) > (done - 1) * 10 // max(total, 1):
                click.echo(f"{stage} {done:,}/{total:,}", err=True)

        yield line
        return
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True) as bars:
        task: TaskID = bars.add_task("Reading", total=None)
        yield lambda stage, done, total: bars.update(
            task, description=stage, completed=done, total=total
        )
