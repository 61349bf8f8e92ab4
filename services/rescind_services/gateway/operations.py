"""One route for each request of the schema, and the list of spaces."""

from functools import cache, partial
from typing import Any

from msgspec import json, structs
from starlette.requests import Request as Http
from starlette.responses import Response
from starlette.routing import Route

from rescind_schema import limits
from rescind_schema.api import commands, queries, wire
from rescind_schema.api.requests import Command, Request, concrete, name_of
from rescind_schema.errors import Invalid
from rescind_services.gateway import problems, rights
from rescind_services.gateway.bodies import decode
from rescind_services.gateway.gateway import Gateway
from rescind_streams.dispatch.table import HANDLERS
from rescind_streams.engine.fence import whole_spaces
from rescind_streams.engine.metering import METER, TURN_SECONDS
from rescind_streams.queries import following
from rescind_streams.rules.handler import Way
from rescind_streams.service import Service


def requests() -> dict[str, type[Request[Any]]]:
    """Commands first, then queries."""
    found = [
        request
        for package in (commands, queries)
        for request in concrete(Request)
        if request.__module__.startswith(package.__name__)
    ]
    return {name_of(request): request for request in found}


def routes(gateway: Gateway) -> list[Route]:
    return [
        Route(f"{wire.PREFIX}/spaces", partial(_list_spaces, gateway), name="list_spaces"),
        *(
            Route(
                f"{wire.PREFIX}/spaces/{{space}}/{name}",
                partial(_operate, gateway, request),
                methods=["POST"],
                name=name,
            )
            for name, request in requests().items()
        ),
    ]


async def visible_spaces(gateway: Gateway, bearer: rights.Bearer) -> list[str]:
    names = await gateway.run(partial(whole_spaces, gateway.site))
    return [name for name in names if bearer is None or bearer.covers(name)]


async def _list_spaces(gateway: Gateway, http: Http) -> Response:
    return problems.reply(
        await visible_spaces(gateway, await gateway.bearer(http, subscribers=True))
    )


async def _operate(gateway: Gateway, shape: type[Request[Any]], http: Http) -> Response:
    bearer = await gateway.bearer(http, subscribers=issubclass(shape, following.REQUESTS))
    space = rights.need_space(bearer, http.path_params["space"])
    rights.need_caller(bearer, shape)
    key = http.headers.get("idempotency-key")
    async with gateway.body(http) as body:

        @cache
        def decoded() -> Request[Any]:
            request = _with_key(decode(body, shape), key)
            body.clear()
            return request

        def work(service: Service) -> bytes:
            request = decoded()
            if isinstance(request, Command) and not getattr(request, "dry_run", False):
                # Its reply may be built after its write, when it is too late to stop it.
                METER.set(None)
                TURN_SECONDS.set(None)
            return json.encode(rights.execute(bearer, request, service))

        may_be_long = HANDLERS[shape].way is Way.READ or "dry_run" in shape.__struct_fields__
        answer = await (gateway.read_in if may_be_long else gateway.run_in)(space, work)
    if issubclass(shape, Command):
        gateway.heads.moved(space)
    return problems.encoded(answer)


def _with_key(request: Request[Any], key: str | None) -> Request[Any]:
    if key is None or not isinstance(request, Command):
        return request
    if not (0 < len(key) <= limits.LABEL_CHARS and key.isascii()):
        raise Invalid(f"an Idempotency-Key is 1 to {limits.LABEL_CHARS} ASCII characters")
    if request.key not in (None, key):
        raise Invalid("the Idempotency-Key header and the body's key differ; give one")
    return structs.replace(request, key=key)
