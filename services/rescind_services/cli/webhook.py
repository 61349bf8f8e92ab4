"""`rescind webhook`."""

import re
from typing import Any

import click

from rescind_schema.api.requests import build
from rescind_schema.api.webhooks import AddedWebhook, AddWebhook, Webhook
from rescind_schema.errors import Invalid
from rescind_schema.values import check_space
from rescind_services.cli import output
from rescind_services.cli.invocation import Invocation, subcommand
from rescind_services.cli.sites import open_remote


@click.group("webhook")
def webhook() -> None:
    """Have a gateway post a space's changes to an address."""


@subcommand("add")
@click.argument("url")
@click.option("--type", "types", multiple=True, help="Send only this type. Repeat for more.")
@click.option("--after", type=int, help="Begin after this entry. By default, send what is new.")
def add(invocation: Invocation, url: str, types: tuple[str, ...], after: int | None) -> None:
    """Add a webhook, and print the secret that its messages are signed with."""
    wanted = build(AddWebhook, {"url": url, "types": types or None, "after": after})
    added = _exchange(invocation, "POST", "", wanted, AddedWebhook)

    def for_people() -> None:
        click.echo(added.secret)
        click.echo(f"Added {added.webhook.id}. Its secret is not shown again.", err=True)

    invocation.report(added, for_people)


@subcommand("list")
def list_webhooks(invocation: Invocation) -> None:
    """List the space's webhooks."""
    _report(invocation, _exchange(invocation, "GET", "", None, list[Webhook]))


@subcommand("remove")
@click.argument("webhook_id", metavar="ID")
def remove(invocation: Invocation, webhook_id: str) -> None:
    """Remove a webhook, and list those that are left."""
    if not re.fullmatch("[0-9a-f]+", webhook_id):
        raise Invalid("that is not a webhook's id; `rescind webhook list` shows them")
    _report(invocation, _exchange(invocation, "DELETE", f"/{webhook_id}", None, list[Webhook]))


for _command in (add, list_webhooks, remove):
    webhook.add_command(_command)


def _exchange(invocation: Invocation, method: str, rest: str, body: Any, reply: Any) -> Any:
    if (remote := open_remote(invocation, cluster=False)) is None:
        raise Invalid("gateways send webhooks; name one with --ledger")
    path = f"/spaces/{check_space(invocation.space_name)}/webhooks{rest}"
    return remote.exchange(method, path, body, reply)


def _report(invocation: Invocation, webhooks: list[Webhook]) -> None:
    rows = ((each.id, each.url, ",".join(each.types or ["(default)"])) for each in webhooks)
    invocation.report(webhooks, lambda: output.print_table(None, ("id", "url", "types"), rows))
