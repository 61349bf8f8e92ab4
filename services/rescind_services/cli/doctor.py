"""`rescind doctor`."""

import os
from collections.abc import Iterator

import click
from rich.text import Text

from rescind_schema.errors import Error
from rescind_services.cli import output
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand
from rescind_services.cli.sites import cluster_option, open_remote, open_site
from rescind_services.doctor import environment, ledger
from rescind_services.doctor.findings import Finding

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@subcommand("doctor")
@cluster_option
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
def doctor(invocation: Invocation, cluster: bool, strict: bool) -> int:
    """Check a deployment and say what to fix. Exits with 1 if a check fails."""
    findings = [*environment.examine(os.environ), *_examine(invocation, cluster)]
    rows = ((Text(f.level, _COLOURS[f.level]), f.subject, f.message) for f in findings)
    invocation.report(findings, lambda: output.print_table(None, ("", "check", "finding"), rows))
    grave = ("warn", "fail") if strict else ("fail",)
    return FOUND_SOMETHING if any(finding.level in grave for finding in findings) else 0


def _examine(invocation: Invocation, cluster: bool) -> Iterator[Finding]:
    try:
        if cluster:
            from rescind_services.doctor.cluster import examine
            from rescind_streams.cluster import Settings

            yield from examine(Settings.from_environment())
        elif remote := open_remote(invocation, cluster):
            yield from ledger.of_gateway(remote)
        else:
            yield from ledger.of_site(open_site(invocation, cluster), needs_tokens=False)
            yield from ledger.of_folder(invocation.folder())
    except Error as error:
        yield Finding("fail", "ledger", str(error))
