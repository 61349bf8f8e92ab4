"""`rescind revoke` and `correct`."""

from typing import Any

import click
import msgspec

import rescind
from rescind_services.cli import options
from rescind_services.cli.invocation import Invocation, subcommand
from rescind_services.cli.reports import print_repair

_SELECTING = ("records", "source", "document", "tool", "agent", "session", "since", "until")


@subcommand("revoke")
@click.argument("records", nargs=-1, metavar="[ID]...")
@click.option("--source", help="The records from this source.")
@click.option("--document", help="The passages of this document, in all of its versions.")
@click.option("--tool", help="The results of this tool.")
@click.option("--agent", help="What this agent wrote.")
@click.option("--session", help="What was written in this session.")
@click.option(
    "--since", type=options.instant, metavar="TIME", help="What was written at this time or later."
)
@click.option(
    "--until", type=options.instant, metavar="TIME", help="What was written before this time."
)
@options.note
@options.by
@options.dry_run
@click.option(
    "--restore/--no-restore", default=True, help="Bring back the values that they had replaced."
)
def revoke(invocation: Invocation, **what: Any) -> None:
    """Take records back, and withhold what used them or may have.

    It revokes each ID, and whatever matches all of the filters. A TIME has its zone, as in
    2026-03-01T14:00Z.
    """
    if not any(what[name] for name in _SELECTING):
        raise rescind.Invalid("say what to revoke: an ID, or a filter such as --source")
    space = invocation.space()
    repair = space.revoke(**what)
    invocation.report(repair, lambda: print_repair(space, repair))


def _json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        raise click.BadParameter("""give it as JSON, such as 65 or '"Oslo"'""") from None


@subcommand("correct")
@click.argument("record", metavar="ID")
@click.argument("text")
@click.option(
    "--value", type=_json, metavar="JSON", help="The right value. The old one is dropped."
)
@options.note
@options.by
@options.dry_run
def correct(invocation: Invocation, **what: Any) -> None:
    """Revoke a wrong memory, observation or tool's result, and put TEXT in its place."""
    space = invocation.space()
    repair = space.correct(**what)
    invocation.report(repair, lambda: print_repair(space, repair))
