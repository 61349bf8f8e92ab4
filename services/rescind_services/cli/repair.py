"""`rescind revoke`, `pending`, `confirm` and `settle`."""

from collections.abc import Container, Sequence

import click

import rescind
from rescind_schema.records import Pending
from rescind_services.cli import output
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand

#: A repair can reach a million records. `--json` has them all.
ROWS_SHOWN = 20

_note = click.option("--note", help="Why. It is sealed with the rest.")
_by = click.option("--by", help="Who decided.")


@subcommand("revoke")
@click.argument("records", nargs=-1, required=True, metavar="ID...")
@_note
@_by
@click.option("--dry-run", is_flag=True, help="Show what it would reach, and change nothing.")
@click.option("--restore/--no-restore", default=True, help="Bring back the values it displaced.")
def revoke(
    invocation: Invocation,
    records: tuple[str, ...],
    note: str | None,
    by: str | None,
    dry_run: bool,
    restore: bool,
) -> None:
    """Take records back, and repair all that came from them."""
    space = invocation.space()
    repair = space.revoke(records, note=note, by=by, dry_run=dry_run, restore=restore)
    invocation.report(repair, lambda: print_repair(space, repair))


def print_repair(space: rescind.Space, repair: rescind.Repair) -> None:
    if repair.dry_run:
        output.say("Dry run: nothing was changed. This is what would happen.\n", "bold")
    headings = {
        "Revoked": repair.revoked,
        "Quarantined": repair.quarantined,
        "Restored": repair.restored,
        "Compensation owed": repair.compensations,
        "Irreversible, already in the outside world": repair.irreversible,
    }
    grants = {grant.id: grant for grant in space.grants()}
    for heading, ids in headings.items():
        print_reached(space, heading, ids, grants)
    for grant in filter(None, map(grants.get, repair.revoked)):
        output.say(f"Grant {grant.id} for {grant.tool} is revoked.")
    if repair.sessions:
        output.say(f"Tainted sessions ({len(repair.sessions):,})", "bold")
        output.say(output.printable(", ".join(repair.sessions)) + "\n")
    if not repair.sessions and not any(headings.values()):
        output.say("Nothing to repair: this was taken back before.")


def print_reached(
    space: rescind.Space, heading: str, ids: Sequence[str], grants: Container[str] = ()
) -> None:
    """The first of these records. Grants are counted, but have no row."""
    if shown := [space.get(each) for each in ids[:ROWS_SHOWN] if each not in grants]:
        output.print_records(f"{heading} ({len(ids):,})", shown)
        if len(ids) > ROWS_SHOWN:
            output.say(f"... and {len(ids) - ROWS_SHOWN:,} more")
        output.say()


@subcommand("pending")
@click.option("--check", is_flag=True, help="Exit with 1 if anything is pending.")
def pending(invocation: Invocation, check: bool) -> int:
    """List what waits for an operator."""
    waiting = invocation.space().pending()
    invocation.report(waiting, lambda: _print_pending(waiting))
    return FOUND_SOMETHING if check and waiting else 0


def _print_pending(waiting: Pending) -> None:
    headings = {
        "Disputes: confirm one side, or revoke the other": waiting.disputes,
        "In quarantine: confirm, revoke, or write anew": waiting.quarantined,
        "In doubt: find out, then settle": waiting.in_doubt,
        "Compensation owed: undo, then settle as compensated": waiting.compensations,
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
@_note
@_by
def confirm(invocation: Invocation, record: str, note: str | None, by: str | None) -> None:
    """Vouch for a memory, or acknowledge an action that a repair listed."""
    confirmed = invocation.space().confirm(record, note=note, by=by)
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
