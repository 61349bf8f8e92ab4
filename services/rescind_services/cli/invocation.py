"""What every subcommand shares: its options, its ledger, and how its errors end it."""

import functools
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

import rescind
from rescind_schema import errors
from rescind_schema.extras import MissingExtra
from rescind_services.cli.output import print_json, printable

FOUND_SOMETHING = 1
_EXIT_CODES: dict[type[errors.Error], int] = {
    errors.Invalid: 2,
    MissingExtra: 2,
    errors.NotFound: 3,
    errors.Unavailable: 5,
    errors.Corrupt: 6,
    errors.Error: 4,
}


@dataclass
class Invocation:
    where: str
    space_name: str
    json: bool
    token: str | None
    closing: ExitStack = field(default_factory=ExitStack)

    @property
    def names_gateway(self) -> bool:
        return "://" in self.where

    def folder(self, *, create: bool = False) -> Path:
        """Only a command that writes new things makes a ledger: a typo should not."""
        path = Path(self.where).expanduser()
        if not create and not path.exists():
            raise errors.NotFound(
                f"there is no ledger at {self.where}; name one with --ledger or RESCIND_LEDGER"
            )
        return path

    def ledger(self, *, create: bool = False) -> rescind.Ledger:
        if self.names_gateway:
            return self.closing.enter_context(rescind.open(self.where, token=self.token))
        self.folder(create=create)  # `open` would make one that is missing.
        embedder, reranker = os.environ.get("RESCIND_EMBEDDER"), os.environ.get("RESCIND_RERANKER")
        ledger = rescind.open(self.where, embedder=embedder or None, reranker=reranker or None)
        return self.closing.enter_context(ledger)

    def space(self, *, create: bool = False) -> rescind.Space:
        ledger = self.ledger(create=create)
        space = ledger.space(self.space_name)
        if not create and self.space_name not in (spaces := ledger.spaces()):
            raise errors.NotFound(
                f"the ledger has no space '{self.space_name}'; "
                f"choose one with --space (it has: {', '.join(spaces) or 'none'})"
            )
        return space

    def report(self, result: Any, for_people: Callable[[], object]) -> None:
        if self.json:
            print_json(result)
        else:
            for_people()


def subcommand(name: str) -> Callable[[Callable[..., int | None]], click.Command]:
    """Make a command of a function that takes an `Invocation` and may return an exit code."""

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @click.command(name)
        @click.option(
            "--ledger",
            envvar="RESCIND_LEDGER",
            default="memory",
            show_default=True,
            show_envvar=True,
            metavar="PATH_OR_URL",
            help="A ledger's folder, or a gateway (with a token in RESCIND_TOKEN).",
        )
        @click.option("--space", default="default", show_default=True, help="The space to use.")
        @click.option("--json", is_flag=True, help="Print JSON.")
        @functools.wraps(function)
        def run(ledger: str, space: str, json: bool, **options: Any) -> None:
            invocation = Invocation(ledger, space, json, os.environ.get("RESCIND_TOKEN"))
            try:
                with invocation.closing:
                    code = function(invocation, **options)
            except errors.Error as error:
                click.echo(f"rescind {name}: {printable(str(error))}", err=True)
                code = next(code for kind, code in _EXIT_CODES.items() if isinstance(error, kind))
            sys.exit(code or 0)

        return run

    return decorate


def from_the_environment(command: click.Command) -> click.Command:
    """For a command that works on a whole cluster, to which --ledger and --space mean nothing."""
    for option in command.params:
        if isinstance(option, click.Option) and option.name in ("ledger", "space"):
            option.hidden = True
    return command
