"""`rescind include`, `exclude` and `reached`."""

import click

from rescind_services.cli import output
from rescind_services.cli.invocation import Invocation, subcommand
from rescind_services.cli.reports import print_repair


@subcommand("include")
@click.argument("source")
def include(invocation: Invocation, source: str) -> None:
    """Let the space's agents also recall from the space SOURCE."""
    space = invocation.ledger().space(invocation.space_name)
    space.include(source)
    invocation.report(space.includes(), lambda: output.say(f"'{space.name}' includes '{source}'."))


@subcommand("exclude")
@click.argument("source")
def exclude(invocation: Invocation, source: str) -> None:
    """End the space's include of SOURCE."""
    space = invocation.space()
    space.exclude(source)
    ended = f"'{space.name}' no longer includes '{source}'."
    invocation.report(space.includes(), lambda: output.say(ended))


@subcommand("reached")
@click.argument("repair")
def reached(invocation: Invocation, repair: str) -> None:
    """Show what a repair reached in each space that includes this one."""
    found = invocation.space().reached(repair)

    def for_people() -> None:
        ledger = invocation.ledger()
        for name, there in found.items():
            output.say(f"In '{name}':", "bold")
            print_repair(ledger.space(name), there)
        if not found:
            output.say("No including space had read any of it.")

    invocation.report(found, for_people)
