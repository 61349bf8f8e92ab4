"""`rescind revoke`, `correct`, `pending`, `confirm` and `settle`."""

from typing import Any

import click
import msgspec

import rescind
from rescind_schema.records import Pending
from rescind_services.cli import options, output
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand
from rescind_services.cli.reports import print_repair
from rescind_services.cli.show import print_grounds

_SELECTING = ("records", "source", "tool", "agent", "session", "since", "until")


@subcommand("revoke")
@click.argument("records", nargs=-1, metavar="[ID]...")
@click.option("--source", help="The records from this source.")
@click.option("--tool", help="The results of this tool.")
@click.option("--agent", help="What this agent wrote.")
@click.option("--session", help="What was written in this session.")
@click.option("--since", type=options.instant, metavar="TIME", help="From then on.")
@click.option("--until", type=options.instant, metavar="TIME", help="Before then.")
@options.note
@options.by
@options.dry_run
@click.option("--restore/--no-restore", default=True, help="Bring back the values it displaced.")
def revoke(invocation: Invocation, **what: Any) -> None:
    """Take records back, and withhold all that came from them.

    It takes each ID, and whatever matches all of the filters. A TIME has its zone, as in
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


@subcommand("pending")
@click.option("--check", is_flag=True, help="Exit with 1 if anything is pending.")
def pending(invocation: Invocation, check: bool) -> int:
    """List what waits for an operator."""
    space = invocation.space()
    waiting = space.pending()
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
        "In quarantine: heal, confirm, revoke, or write anew": waiting.quarantined,
        "In doubt: find out, then settle": waiting.in_doubt,
        "Compensation owed: reverse it, then settle as compensated": waiting.compensations,
        "Irreversible: deal with it, then confirm": waiting.irreversible,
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
        output.print_table("Tainted: replay", ("session", "agent", "last failure"), sessions)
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
def settle(invocation: Invocation, action: str, outcome: str) -> None:
    """Say what became of an action."""
    settled = invocation.space().settle(action, outcome)
    invocation.report(settled, lambda: output.print_records("Settled", [settled]))
