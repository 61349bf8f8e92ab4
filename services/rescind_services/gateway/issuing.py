"""Tokens over HTTP. An operator's token issues lesser ones, and none wider than itself."""

from datetime import timedelta
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rescind_schema.api import wire
from rescind_schema.api.wire import Token
from rescind_schema.errors import Forbidden
from rescind_services.gateway import problems, rights
from rescind_services.gateway.bodies import decode
from rescind_services.gateway.gateway import Gateway
from rescind_services.gateway.tokens import no_such_token


def routes(gateway: Gateway) -> list[Route]:
    return [
        Route(
            f"{wire.PREFIX}/tokens",
            partial(_list_or_issue, gateway),
            methods=["GET", "POST"],
            name="tokens",
        ),
        Route(
            f"{wire.PREFIX}/tokens/{{token}}",
            partial(_withdraw, gateway),
            methods=["DELETE"],
            name="withdraw_token",
        ),
    ]


async def _operator(gateway: Gateway, request: Request) -> Token:
    bearer = await gateway.bearer(request)
    if bearer is None:
        raise Forbidden("the first token is issued where the ledger is, by `rescind token create`")
    rights.need_operator(bearer, "manage tokens")
    return bearer


async def _list_or_issue(gateway: Gateway, request: Request) -> Response:
    operator = await _operator(gateway, request)
    if request.method != "POST":
        tokens = await gateway.run(gateway.tokens.all)
        listed = [token for token in tokens if _within(token, operator)]
        return problems.reply(await gateway.run(partial(gateway.tokens.less_deleted, listed)))
    async with gateway.body(request) as body:
        wanted = await gateway.run(lambda: decode(body, wire.IssueToken))
    spaces = [rights.need_space(operator, space) for space in wanted.spaces]
    if enrol := rights.enrolment(wanted):
        for space in spaces:
            await gateway.run_in(space, partial(rights.execute, operator, enrol))
    issue = partial(
        gateway.tokens.issue,
        spaces=spaces,
        agent=wanted.agent,
        subscriber=wanted.subscriber,
        lifetime=timedelta(seconds=wanted.seconds),
        label=wanted.label,
        issuer=operator,
        rate=operator.rate,
        max_requests=operator.max_requests,
    )
    return problems.reply(await gateway.run(issue))


async def _withdraw(gateway: Gateway, request: Request) -> Response:
    operator = await _operator(gateway, request)

    def withdraw() -> Token:
        token = gateway.tokens.get(request.path_params["token"])
        if not _within(token, operator):
            raise no_such_token()
        return gateway.tokens.withdraw(token.id)

    return problems.reply(await gateway.run(withdraw))


def _within(token: Token, operator: Token) -> bool:
    if token.spaces is None:
        return operator.spaces is None
    return all(map(operator.covers, token.spaces))
