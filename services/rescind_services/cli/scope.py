"""Where a memory applies: changing that, and auditing it."""

import click

from rescind_schema.api.records import Reach
from rescind_schema.stored.scope import Scope
from rescind_schema.stored.vocabulary import Risk
from rescind_services.cli import options, output
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand
from rescind_services.cli.options import as_choices


@subcommand("scope")
@click.argument("record")
@click.option(
    "--only",
    multiple=True,
    metavar="KEY=VALUE",
    help="Apply only where the context has this. May be repeated.",
)
@click.option(
    "--except",
    "but",
    multiple=True,
    metavar="KEY=VALUE",
    help="Do not apply where the context has this.",
)
@click.option(
    "--max-risk", type=click.Choice([r.value for r in Risk]), help="Apply only up to this risk."
)
@click.option("--suspend/--resume", default=None, help="Withhold it for now, or serve it again.")
@options.note
@options.by
def scope(
    invocation: Invocation,
    record: str,
    only: tuple[str, ...],
    but: tuple[str, ...],
    max_risk: str | None,
    suspend: bool | None,
    note: str | None,
    by: str | None,
) -> None:
    """Show or narrow where a record applies, and list the actions that it influenced."""
    space = invocation.space()
    narrower = {"allow": as_choices(only), "exclude": as_choices(but), "max_risk": max_risk}
    if suspend:
        space.suspend(record, note=note, by=by)
    if any(narrower.values()):
        space.narrow(record, narrower, note=note, by=by)
    if suspend is False:
        space.resume(record, note=note, by=by)
    found, actions = space.get(record), space.influenced(record)

    def for_people() -> None:
        output.print_records(None, [found])
        output.say(f"Applies: {_in_words(found.scope)}{' (suspended)' if found.suspended else ''}")
        if actions:
            output.print_records(f"Influenced {output.count(len(actions), 'action')}", actions)
        else:
            output.say("It has influenced no action.")

    invocation.report({"record": found, "influenced": actions}, for_people)


def audit_scope(invocation: Invocation) -> int:
    """The work of `rescind audit --scope`. It finds something if anything is unbounded."""
    found = invocation.space().audit_scope()
    unbounded = sum(reach.unbounded for reach in found)

    def for_people() -> None:
        if not found:
            output.say("No preference or grant is in force.")
            return
        columns = ("id", "kind", "what", "confined to", "still applies", "")
        output.print_table(None, columns, map(_row, found))
        output.say(f"{unbounded:,} of {len(found):,} are unbounded.")
        if unbounded:
            output.say("Confine a preference with `rescind scope ID --only`; revoke a grant.")

    invocation.report(found, for_people)
    return FOUND_SOMETHING if unbounded else 0


def _row(reach: Reach) -> tuple[str, ...]:
    highest = reach.risks[-1]
    beyond = [f"up to {highest} risk"]
    if reach.kind == "preference" and highest.above(Risk.MEDIUM):
        beyond[0] += " (from high, as evidence only)"
    beyond += [f"to any {key}" for key in reach.any_value_of]
    if reach.any_owner:
        beyond.append("to any owner")
    confined = _in_words(reach.scope) if reach.scope else ""
    flag = "unbounded" if reach.unbounded else ""
    return reach.id, reach.kind, reach.text, confined, ", ".join(beyond), flag


def _in_words(scope: Scope | None) -> str:
    if scope is None:
        return "everywhere"
    terms = [f"{key} is {_either(values)}" for key, values in scope.allow.items()]
    terms += [f"{key} is not {_either(values)}" for key, values in scope.exclude.items()]
    if scope.max_risk:
        terms.append(f"risk is {scope.max_risk} at most")
    return "; ".join(terms)


def _either(values: tuple[object, ...]) -> str:
    return " or ".join(map(repr, values)) or "nothing"
