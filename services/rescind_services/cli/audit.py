"""`rescind audit`."""

import click

from rescind_schema.api.findings import Audit
from rescind_schema.errors import Invalid
from rescind_services.cli import output, progress
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand
from rescind_services.cli.scope import audit_scope

_MEANINGS = {
    "chain": "no entry was edited, dropped or moved",
    "state": "the tables equal the fold of the log",
    "authority": "authority never grows",
    "scope": "readers, owner and scope never widen",
    "deletion": "deletion propagates",
    "provenance": "provenance is kept",
    "effects": "every outside effect can be traced",
    "healing": "all that was given back passed its test, and all that passed was given back",
    "gate": "no irreversible action had an unsound basis",
}


@subcommand("audit")
@click.option("--head", metavar="SEQ:SHA256", help="From an earlier audit. The log must extend it.")
@click.option("--scope", is_flag=True, help="Instead, report where preferences and grants apply.")
def audit(invocation: Invocation, head: str | None, scope: bool) -> int:
    """Check the log, the tables and the guarantees. Exits with 1 on a violation."""
    if scope:
        if head:
            raise Invalid("--scope does not check the log, so it takes no --head; run each alone")
        return audit_scope(invocation)
    with progress.shown(in_logs=False) as show:
        report = invocation.space().audit(
            head=head, progress=lambda done: show("Auditing", round(100 * done), 100)
        )
    invocation.report(report, lambda: _print_audit(report))
    return 0 if report.ok else FOUND_SOMETHING


def _print_audit(report: Audit) -> None:
    counts = (
        (c.name, f"{c.met:,}", f"{c.violated:,}", f"{c.undecided:,}", _MEANINGS.get(c.name))
        for c in report.checks
    )
    output.print_table(None, ("check", "met", "violated", "undecided", "meaning"), counts)
    if any(check.undecided for check in report.checks):
        output.say("An undecided case could be judged only from content that is erased.", "dim")
    for warning in report.warnings:
        output.say(f"warning: entry {warning.seq}, {warning.check}: {warning.message}", "yellow")
    output.say()
    if report.ok:
        output.say(f"No violation in {output.count(report.events, 'event')}.", "green")
        output.say(f"Head: {report.head}")
        output.say("Keep the head outside the ledger, and give it to the next audit.", "dim")
        return
    rows = ((f"{found.seq}", found.check, found.message) for found in report.violations)
    output.print_table(None, ("entry", "check", "violation"), rows)
    violated = sum(check.violated for check in report.checks)
    output.say(f"\nThe audit failed, with {output.count(violated, 'violation')}.", "red")
