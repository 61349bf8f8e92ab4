"""`rescind pending`, `confirm` and `settle`: what waits for an operator, and dealing with it."""

from typing import get_args

import click

import rescind
from rescind_schema.api.records import Heading, Pending
from rescind_services.cli import options, output
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand
from rescind_services.cli.show import print_grounds


@subcommand("pending")
@click.option("--check", is_flag=True, help="Exit with 1 if anything is pending.")
@click.option("--only", type=click.Choice(get_args(Heading)), help="Show only this list.")
def pending(invocation: Invocation, check: bool, only: Heading | None = None) -> int:
    """List what waits for an operator."""
    space = invocation.space()
    waiting = space.pending(only=only)
    invocation.report(waiting, lambda: _print_pending(space, waiting))
    return FOUND_SOMETHING if check and waiting else 0


def _print_pending(space: rescind.Space, waiting: Pending) -> None:
    for request in waiting.approvals:
        output.say(f"Request {request.id}: approve or deny", "bold")
        where = f" in session {request.session}" if request.session else ""
        output.say(f"{output.printable(request.agent + where)} asks for {output.call(request)}")
        print_grounds(space, request)
        output.say()
    headings = {
        "Disputes: confirm one side, or revoke the other": waiting.disputes,
        "In quarantine: heal, confirm, revoke, or write again": waiting.quarantined,
        "In doubt: find out, then settle": waiting.in_doubt,
        "Compensation owed: reverse it, then settle as compensated": waiting.compensations,
        "Irreversible: deal with it, then confirm": waiting.irreversible,
        "Suspended: resume with `rescind scope ID --resume`": waiting.suspended,
    }
    for heading, records in headings.items():
        if records:
            rows = (
                (r.id, r.kind, r.outcome or r.reason, r.cause, r.session, output.excerpt(r))
                for r in records
            )
            output.print_table(
                heading, ("id", "kind", "why", "because of", "session", "text"), rows
            )
            output.say()
    if waiting.sessions:
        sessions = ((info.name, info.agent, info.failure) for info in waiting.sessions)
        output.print_table(
            "Tainted sessions: heal or replay", ("session", "agent", "last failure"), sessions
        )
    if not waiting:
        output.say("Nothing is pending.")


@subcommand("confirm")
@click.argument("record", metavar="ID")
@options.note
@options.by
@click.option(
    "--expect",
    type=click.Choice([state.value for state in rescind.State]),
    metavar="STATE",
    help="Refuse unless it is still in this state, such as quarantined.",
)
def confirm(invocation: Invocation, record: str, **details: str | None) -> None:
    """Vouch for a memory, or acknowledge an action that a repair listed."""
    confirmed = invocation.space().confirm(record, **details)
    title = "Acknowledged" if confirmed.kind == "action" else "Confirmed"
    if confirmed.id != record:
        title = f"Confirmed as a new record, free of what {record} came from"
    invocation.report(confirmed, lambda: output.print_records(title, [confirmed]))


@subcommand("settle")
@click.argument("action", metavar="ID")
@click.argument("outcome", type=click.Choice(["done", "failed", "compensated"]))
@click.option("--note", help="How you know.")
@options.by
def settle(invocation: Invocation, action: str, outcome: str, **details: str | None) -> None:
    """Record what became of an action."""
    settled = invocation.space().settle(action, outcome, **details)
    invocation.report(settled, lambda: output.print_records("Settled", [settled]))
