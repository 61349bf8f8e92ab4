"""`rescind approve`, `deny` and `objections`."""

from datetime import datetime

import click

from rescind_services.cli import options, output
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand

_by = click.option("--by", required=True, help="Who decided.")


@subcommand("approve")
@click.argument("request", metavar="ID")
@_by
@options.note
def approve(invocation: Invocation, request: str, by: str, note: str | None) -> None:
    """Allow one run of a call that waits in `rescind pending`."""
    approved = invocation.space().approve(request, by=by, note=note)
    invocation.report(
        approved, lambda: output.say(f"Approved for one run: {output.call(approved)}")
    )


@subcommand("deny")
@click.argument("request", metavar="ID")
@_by
@click.option("--note", help="Why. The model is told this.")
def deny(invocation: Invocation, request: str, by: str, note: str | None) -> None:
    """Refuse a call that waits in `rescind pending`."""
    denied = invocation.space().deny(request, by=by, note=note)
    invocation.report(denied, lambda: output.say(f"Denied: {output.call(denied)}"))


@subcommand("objections")
@click.option("--since", type=options.instant, metavar="TIME", help="Only calls from then on.")
@click.option("--check", is_flag=True, help="Exit with 1 if there are any.")
def objections(invocation: Invocation, since: datetime | None, check: bool) -> int:
    """Count the calls that the gate would have refused in shadow mode."""
    found = invocation.space().objections(since=since)

    def print_found() -> None:
        if found:
            rows = ((o.tool, o.reason, f"{o.count:,}", " ".join(o.examples)) for o in found)
            output.print_table(None, ("tool", "reason", "calls", "latest, for `show`"), rows)
        else:
            output.say("No call in shadow mode would have been refused.")

    invocation.report(found, print_found)
    return FOUND_SOMETHING if check and found else 0
