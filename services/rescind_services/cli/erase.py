"""`rescind erase`."""

import sys
from typing import Any

import click

import rescind
from rescind_schema.api.records import Receipt
from rescind_services import replay
from rescind_services.cli import options, output
from rescind_services.cli.heal import print_failures, with_turns
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand
from rescind_services.cli.replay import open_backend
from rescind_services.cli.reports import ROWS_SHOWN, print_reached, print_spared


@subcommand("erase")
@click.argument("records", nargs=-1, metavar="[ID]...")
@click.option("--owner", help="This owner's records, sessions and grants.")
@click.option("--subject", help="The records with this subject.")
@click.option("--containing", metavar="TEXT", help="Whatever holds this text, in any case.")
@click.option("--keep", multiple=True, metavar="ID", help="Spare its content. May be repeated.")
@click.option(
    "--heal",
    type=click.Choice([*options.LEVELS, "off"]),
    help="The test that spares what only saw these; off spares nothing. By default, the policy's.",
)
@click.option("--in-doubt", metavar="RECEIPT", help="Destroy what that erasure left in doubt.")
@click.option("--dry-run", is_flag=True, help="Show what would go, and change nothing.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.option(
    "--rebuild", is_flag=True, help="First have a model rebuild the sessions, so that less is lost."
)
@options.model
@options.endpoint
def erase(
    invocation: Invocation,
    dry_run: bool,
    yes: bool,
    rebuild: bool,
    model: str | None,
    endpoint: str | None,
    **what: Any,
) -> int:
    """Destroy records and what used them. This cannot be undone.

    It erases each ID, and whatever matches all of --owner, --subject and --containing.
    """
    if (model or endpoint) and not rebuild:
        raise rescind.Invalid("--model and --endpoint need --rebuild")
    space = invocation.space()
    if dry_run or rebuild or not yes:
        plan = space.erase(**what, dry_run=True)
        if dry_run:
            invocation.report(plan, lambda: _print_plan(space, plan))
            return 0
        if not yes and (plan.erased or plan.also_erased) and not _agreed(invocation, space, plan):
            click.echo("Nothing was erased.", err=True)
            return FOUND_SOMETHING
        if rebuild and not _rebuild(invocation, space, plan, what["heal"], model, endpoint):
            return FOUND_SOMETHING
    receipt = space.erase(**what)
    invocation.report(receipt, lambda: _print_receipt(receipt))
    return 0


def _agreed(invocation: Invocation, space: rescind.Space, plan: Receipt) -> bool:
    if invocation.json or not _is_interactive():
        raise rescind.Invalid(
            f"this would erase {output.count(len(plan.erased), 'record')} for good, and there is "
            "nobody to ask; see them with --dry-run, and pass --yes to go on"
        )
    _print_plan(space, plan)
    return click.confirm("Erase these for good?")


def _is_interactive() -> bool:
    return sys.stdin.isatty()


def _rebuild(
    invocation: Invocation,
    space: rescind.Space,
    plan: Receipt,
    heal: str | None,
    model: str | None,
    endpoint: str | None,
) -> bool:
    """Erasing first would destroy the tool results and memories that a rebuild can reuse."""
    reached = {each: space.get(each) for each in (*plan.erased, *plan.kept)}
    # A turn that is named is dropped, while one that only descends from it is made anew.
    sources = {each: (*record.parents, *record.exposures) for each, record in reached.items()}
    roots = [each for each, above in sources.items() if reached.keys().isdisjoint(above)]
    sessions = with_turns(space, plan.repair.sessions)
    wanted = sessions.union(plan.repair.quarantined).difference(plan.also_erased)
    if not wanted:
        return True
    # Before anything changes, so that a model which cannot be loaded leaves all as it was.
    backend = open_backend(model or replay.DEFAULT_MODEL, endpoint)
    with replay.Worker(invocation.ledger(), backend) as worker:
        repair = space.revoke(roots, restore=False)
        if heal and heal != "off" and not repair.healing:
            space.heal(repair, clear=heal)
        outcomes = worker.repair(space, only=wanted)
    if failures := print_failures(outcomes):
        click.echo(
            "The records are revoked, but not erased. Try again, or leave out --rebuild.", err=True
        )
    return not failures


def _print_plan(space: rescind.Space, plan: Receipt) -> None:
    print_reached(space, "Would be erased", plan.erased)
    print_reached(space, "Would be withheld, in doubt", plan.in_doubt)
    _print_receipt(plan)


def _print_receipt(receipt: Receipt) -> None:
    if not (receipt.erased or receipt.also_erased or receipt.kept):
        output.say("Nothing to erase: nothing matches, or it was erased before.")
        return
    went = output.count(len(receipt.erased), "record")
    if receipt.also_erased:
        went += f", and {len(receipt.also_erased):,} sessions, grants or notes"
    output.say(f"{'Would erase' if receipt.dry_run else 'Erased'} {went}.", "bold")
    repair = receipt.repair
    lists = {
        "Receipt": [repair.id] if repair.id else [],
        "Kept": receipt.kept,
        "In doubt, withheld and not destroyed": receipt.in_doubt,
        "Tainted sessions": repair.sessions,
        "Compensation owed (the arguments are erased too)": repair.compensations,
        "Irreversible, already in the outside world": repair.irreversible,
    }
    for heading, names in lists.items():
        if names:
            more = f" and {len(names) - ROWS_SHOWN:,} more" if names[ROWS_SHOWN:] else ""
            output.say(output.printable(f"{heading}: {', '.join(names[:ROWS_SHOWN])}{more}"))
    print_spared(repair)
    if receipt.in_doubt:
        name = repair.id or "RECEIPT"
        output.say(
            f"`rescind release {name}` keeps what is in doubt, and "
            f"`rescind erase --in-doubt {name}` destroys it."
        )
    for remark in receipt.remains:
        output.say(remark, "dim")
