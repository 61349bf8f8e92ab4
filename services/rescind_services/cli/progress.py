"""Showing how far a long command has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from rescind_services.cli import output

#: Takes what is being done, how much of it is done, and how much there is.
Report = Callable[[str, int, int], None]


@contextmanager
def shown(*, in_logs: bool = True) -> Iterator[Report]:
    """A bar on a terminal, and in a log a line for each tenth."""
    console = output.console(stderr=True)
    if not console.is_terminal:
        tenths: dict[str, int] = {}

        def line(stage: str, done: int, total: int) -> None:
            if in_logs and (tenth := done * 10 // max(total, 1)) > tenths.get(stage, 0):
                tenths[stage] = tenth
                click.echo(f"{stage} {done:,}/{total:,}", err=True)

        yield line
        return
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=console, transient=True) as bars:
        task = bars.add_task("Reading", total=None)
        yield lambda stage, done, total: bars.update(
            task, description=stage, completed=done, total=total or None
        )
