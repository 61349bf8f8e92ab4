"""`rescind heal`, `undo` and `release`."""

from collections.abc import Iterable

import click
from msgspec.structs import replace

import rescind
from rescind_services import replay
from rescind_services.cli import options, output
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand
from rescind_services.cli.replay import open_backend
from rescind_services.cli.reports import print_healing
from rescind_services.replay.worker import Outcome


@subcommand("heal")
@click.argument("repair", required=False)
@click.option(
    "--clear",
    type=click.Choice(options.LEVELS),
    default="supported",
    show_default=True,
    help="The test that a memory must pass if it only saw the revoked record.",
)
@options.dry_run
@click.option("--rebuild", is_flag=True, help="Have a model rebuild what cannot be cleared.")
@options.model
@options.endpoint
def heal(
    invocation: Invocation,
    repair: str | None,
    clear: str,
    dry_run: bool,
    rebuild: bool,
    model: str | None,
    endpoint: str | None,
) -> int:
    """Look again at what a repair holds, and give back what is clean.

    Without REPAIR, it heals all but the erasures. A dry run rebuilds nothing. Exits with 1 if
    a rebuild fails.
    """
    if (model or endpoint) and not rebuild:
        raise rescind.Invalid("--model and --endpoint need --rebuild")
    space = invocation.space()
    healing, outcomes = space.heal(repair, clear=clear, dry_run=dry_run), []
    sessions = with_turns(space, healing.tainted_sessions) if rebuild and not dry_run else set()
    if sessions or (healing.held and rebuild and not dry_run):
        # A worker, since it uses the prompt, tools and model that each session recorded.
        backend = open_backend(model or replay.DEFAULT_MODEL, endpoint)
        with replay.Worker(invocation.ledger(), backend) as worker:
            outcomes = worker.repair(space, only=sessions) if sessions else []
            # A memory that repeated a reply is cleared if the new reply is the same.
            again = space.heal(repair, clear=clear)
            outcomes += worker.repair(space, only=again.held) if again.held else []
        healing = _in_all(healing, again, outcomes)
    invocation.report(healing, lambda: print_healing(space, healing))
    return FOUND_SOMETHING if print_failures(outcomes) else 0


def _in_all(
    first: rescind.Healing, last: rescind.Healing, outcomes: list[Outcome]
) -> rescind.Healing:
    replaced = {outcome.id: outcome.replacement for outcome in outcomes if outcome.replacement}
    rebuilt = [outcome.session or outcome.id for outcome in outcomes if outcome.certificate]
    reasons = {held: why for held, why in last.reasons.items() if held not in replaced}
    return replace(
        last,
        cleared=first.cleared + last.cleared,
        rebuilt=[*first.rebuilt, *last.rebuilt, *replaced.values()],
        held=list(reasons),
        reasons=reasons,
        sessions=first.sessions + rebuilt + last.sessions,
    )


def with_turns(space: rescind.Space, names: Iterable[str]) -> set[str]:
    """The ids of those sessions that a model can rebuild.

    One without turns keeps its context elsewhere, and naming it to a worker would lift its taint.
    """
    return {chat.id for chat in map(space.session, names) if chat.turns(1)}


def print_failures(outcomes: list[Outcome]) -> bool:
    """True if there were any."""
    failures = [outcome for outcome in outcomes if outcome.failure]
    for outcome in failures:
        click.echo(output.printable(f"{outcome.id} was not rebuilt: {outcome.failure}"), err=True)
    return bool(failures)


@subcommand("undo")
@click.argument("repair")
@options.note
@options.by
@options.dry_run
def undo(
    invocation: Invocation, repair: str, note: str | None, by: str | None, dry_run: bool
) -> None:
    """Take back a mistaken revocation or correction. Other repairs stay in force."""
    space = invocation.space()
    healing = space.undo(repair, note=note, by=by, dry_run=dry_run)
    invocation.report(healing, lambda: print_healing(space, healing))


@subcommand("release")
@click.argument("repair")
@options.note
@options.by
@options.dry_run
def release(
    invocation: Invocation, repair: str, note: str | None, by: str | None, dry_run: bool
) -> None:
    """Give back all that a revocation or an erasure holds in doubt."""
    space = invocation.space()
    healing = space.release(repair, note=note, by=by, dry_run=dry_run)
    invocation.report(healing, lambda: print_healing(space, healing))
