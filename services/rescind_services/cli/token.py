"""`rescind token`."""

import re
from datetime import UTC, datetime, timedelta
from typing import cast

import click
from click.core import ParameterSource

from rescind_schema.api import wire
from rescind_schema.api.requests import build
from rescind_schema.api.wire import Issued, IssueToken, Token
from rescind_schema.errors import Invalid
from rescind_schema.stored.vocabulary import Risk
from rescind_schema.values import check_space
from rescind_services.cli import output
from rescind_services.cli.invocation import Invocation, subcommand
from rescind_services.cli.serve import rate_type
from rescind_services.cli.sites import cluster_option, open_remote, open_site
from rescind_services.gateway import rights
from rescind_services.gateway.tokens import Tokens
from rescind_streams.engine.fence import open_space
from rescind_streams.service import Service

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@click.group("token")
def token() -> None:
    """Issue, list and withdraw the tokens that gateways accept."""


@subcommand("create")
@cluster_option
@click.option("--operator", is_flag=True, help="A token that may do anything in its spaces.")
@click.option("--agent", help="A token that speaks as this agent alone.")
@click.option("--subscriber", is_flag=True, help="A token that may only follow the topics.")
@click.option(
    "--all-spaces", is_flag=True, help="Every space, present and future. Not for an agent's token."
)
@click.option("--role", "roles", multiple=True, help="A role of the agent. Repeat for more.")
@click.option(
    "--source",
    "sources",
    multiple=True,
    help="A trusted source that the agent may name. Repeat for more.",
)
@click.option(
    "--risk",
    type=click.Choice([risk.value for risk in Risk]),
    help="The agent's risk, which limits what it reads.",
)
@click.option("--expires", default="30d", show_default=True, help="Such as 90s, 15m, 12h or 7d.")
@click.option("--label", help="A note for `rescind token list`. It is stored in the clear.")
@click.option("--rate", type=rate_type, help="Its requests per second, at each gateway.")
@click.option(
    "--max-requests", type=click.IntRange(min=1), help="Its requests in progress, at each gateway."
)
def create(
    invocation: Invocation,
    cluster: bool,
    operator: bool,
    agent: str | None,
    subscriber: bool,
    all_spaces: bool,
    roles: tuple[str, ...],
    sources: tuple[str, ...],
    risk: str | None,
    expires: str,
    label: str | None,
    rate: float | None,
    max_requests: int | None,
) -> None:
    """Print a new token. --space takes several names, with commas between them.

    Rights that are given are stored in each space, and hold for all of that agent's tokens.
    """
    if operator + subscriber + (agent is not None) != 1:
        raise Invalid("say whose token this is: --operator, --subscriber, or --agent NAME")
    if agent is None and (roles or sources or risk):
        raise Invalid("--role, --source and --risk are for an agent's token")
    named = click.get_current_context().get_parameter_source("space") is ParameterSource.COMMANDLINE
    if all_spaces and (named or agent is not None):
        raise Invalid("--all-spaces is not for an agent's token, and takes the place of --space")
    spaces = [check_space(name.strip()) for name in invocation.space_name.split(",")]
    lifetime = _lifetime(expires)
    wanted = None
    if not (operator or all_spaces):
        held = {"roles": roles or None, "sources": sources or None, "risk": risk}
        terms = {"spaces": spaces, "seconds": lifetime.total_seconds(), "label": label}
        wanted = build(IssueToken, {"agent": agent, "subscriber": subscriber, **held, **terms})
    if remote := open_remote(invocation, cluster):
        if wanted is None or rate or max_requests:
            raise Invalid(
                "an operator's token, or one with --all-spaces or limits, is issued on the "
                "ledger's folder, or with --cluster"
            )
        issued = cast(Issued, remote.exchange("POST", "/tokens", wanted, Issued))
    else:
        site = open_site(invocation, cluster, create=True)
        if wanted and (enrol := rights.enrolment(wanted)):
            for space in spaces:
                with open_space(site, space) as engine:
                    Service(engine).execute(enrol)
        issued = Tokens(site.registry).issue(
            spaces=None if all_spaces else spaces,
            agent=agent,
            subscriber=subscriber,
            lifetime=lifetime,
            label=label,
            rate=rate,
            max_requests=max_requests,
        )
    invocation.report(issued, lambda: _print_issued(issued))


@subcommand("list")
@cluster_option
def list_tokens(invocation: Invocation, cluster: bool) -> None:
    """List the tokens, including those that have ended. Their secrets are not kept."""
    if remote := open_remote(invocation, cluster):
        tokens = cast(list[Token], remote.exchange("GET", "/tokens", None, list[Token]))
    else:
        kept = Tokens(open_site(invocation, cluster).registry)
        tokens = kept.less_deleted(kept.all())
    invocation.report(tokens, lambda: _print_tokens(None, tokens))


@subcommand("withdraw")
@click.argument("token_id", metavar="ID")
@cluster_option
def withdraw(invocation: Invocation, token_id: str, cluster: bool) -> None:
    """End a token, and those that it issued, on every gateway. ID may be the token itself."""
    if not (named := re.fullmatch(r"(?:rsc_)?([0-9a-f]{16})(?:_\w+)?", token_id.strip())):
        raise Invalid("that is neither a token nor its id; `rescind token list` shows the ids")
    if remote := open_remote(invocation, cluster):
        ended = cast(Token, remote.exchange("DELETE", f"/tokens/{named[1]}", None, Token))
    else:
        ended = Tokens(open_site(invocation, cluster).registry).withdraw(named[1])
    invocation.report(ended, lambda: _print_tokens("Withdrawn", [ended]))


for _command in (create, list_tokens, withdraw):
    token.add_command(_command)


def _lifetime(text: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,9})([smhd])", text)
    seconds = int(match[1]) * _UNITS[match[2]] if match else 0
    if not 0 < seconds <= wire.TOKEN_SECONDS:
        raise Invalid("--expires is a time such as 90s, 15m, 12h or 7d, of ten years at most")
    return timedelta(seconds=seconds)


def _print_issued(issued: Issued) -> None:
    """The token alone goes to standard output, so that a shell can capture it."""
    click.echo(issued.secret)
    until = f"{issued.token.expires:%Y-%m-%d %H:%M} UTC"
    click.echo(f"Token {issued.token.id} lasts until {until}. It is not shown again.", err=True)


def _print_tokens(title: str | None, tokens: list[Token]) -> None:
    def state(token: Token) -> str:
        if token.withdrawn:
            return "withdrawn"
        return "expired" if token.expires <= datetime.now(UTC) else "valid"

    rows = (
        (
            t.id,
            f"agent {t.agent}" if t.agent else "subscriber" if t.subscriber else "operator",
            "(all)" if t.spaces is None else ",".join(t.spaces),
            f"{t.expires:%Y-%m-%d %H:%M}",
            state(t),
            t.label,
        )
        for t in tokens
    )
    output.print_table(title, ("id", "for", "spaces", "expires (UTC)", "state", "label"), rows)
