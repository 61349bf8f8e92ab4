"""`rescind delete-space`."""

import click

from rescind_schema.api.changes import Deletion
from rescind_schema.values import check_space
from rescind_services.cli import output
from rescind_services.cli.invocation import Invocation, subcommand
from rescind_services.cli.sites import cluster_option, open_site
from rescind_streams import deletion


@subcommand("delete-space")
@click.argument("name")
@cluster_option
@click.option("--yes", is_flag=True, help="Do not ask first.")
def delete_space(invocation: Invocation, name: str, cluster: bool, yes: bool) -> None:
    """Destroy the space NAME and all that it holds. The name cannot be used again.

    If this is interrupted, run it again.
    """
    check_space(name)
    if not yes:
        click.confirm(f"Destroy the space '{name}' for good?", abort=True, err=True)
    if cluster:
        receipt = deletion.delete_space(open_site(invocation, cluster), name)
    else:
        receipt = invocation.ledger().delete_space(name)
    invocation.report(receipt, lambda: _print(receipt))


def _print(receipt: Deletion) -> None:
    output.say(f"Deleted '{receipt.space}'. What remains:")
    for remainder in receipt.remains:
        output.say(f"- {remainder}")
