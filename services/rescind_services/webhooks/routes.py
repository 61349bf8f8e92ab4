"""Adding, listing and removing a space's webhooks."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rescind_schema.api import wire
from rescind_schema.api.webhooks import AddWebhook
from rescind_services.gateway import problems, rights
from rescind_services.gateway.bodies import decode
from rescind_services.gateway.gateway import Gateway, last_entry

_PATH = f"{wire.PREFIX}/spaces/{{space}}/webhooks"


def routes(gateway: Gateway) -> list[Route]:
    return [
        Route(_PATH, partial(_list_or_add, gateway), methods=["GET", "POST"], name="webhooks"),
        Route(
            f"{_PATH}/{{webhook}}",
            partial(_remove, gateway),
            methods=["DELETE"],
            name="remove_webhook",
        ),
    ]


async def _space(gateway: Gateway, request: Request) -> str:
    bearer = await gateway.bearer(request)
    space = rights.need_space(bearer, request.path_params["space"])
    rights.need_operator(bearer, "manage webhooks")
    return space


async def _list_or_add(gateway: Gateway, request: Request) -> Response:
    space = await _space(gateway, request)
    if request.method != "POST":
        return problems.reply(await gateway.run(partial(gateway.webhooks.of, space)))
    async with gateway.body(request) as body:
        wanted = await gateway.run(lambda: decode(body, AddWebhook))
    gateway.destinations.check(wanted.url)
    end = await gateway.run_in(space, last_entry)
    return problems.reply(await gateway.run(partial(gateway.webhooks.add, space, wanted, end)))


async def _remove(gateway: Gateway, request: Request) -> Response:
    space = await _space(gateway, request)
    await gateway.run(partial(gateway.webhooks.remove, space, request.path_params["webhook"]))
    return problems.reply(await gateway.run(partial(gateway.webhooks.of, space)))
