"""Deleting a space over HTTP, and listing those that were deleted."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rescind_schema.api import wire
from rescind_services.gateway import problems, rights
from rescind_services.gateway.gateway import Gateway
from rescind_streams import deletion


def routes(gateway: Gateway) -> list[Route]:
    return [
        Route(
            f"{wire.PREFIX}/spaces/{{space}}",
            partial(_delete, gateway),
            methods=["DELETE"],
            name="delete_space",
        ),
        Route(f"{wire.PREFIX}/deleted-spaces", partial(_list, gateway), name="list_deleted_spaces"),
    ]


async def _delete(gateway: Gateway, request: Request) -> Response:
    bearer = await gateway.bearer(request)
    space = rights.need_space(bearer, request.path_params["space"])
    rights.need_operator(bearer, "delete a space")

    def delete() -> Response:
        receipt = deletion.delete_space(gateway.site, space)
        gateway.spaces.discard(space)
        return problems.reply(receipt)

    answer = await gateway.run(delete)
    gateway.heads.moved(space)
    return answer


async def _list(gateway: Gateway, request: Request) -> Response:
    bearer = await gateway.bearer(request, subscribers=True)
    names = await gateway.run(partial(deletion.names, gateway.site.registry))
    return problems.reply([name for name in names if bearer is None or bearer.covers(name)])
