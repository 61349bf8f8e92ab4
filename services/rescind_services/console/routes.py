"""Serving the console. Its files hold no data, so they need no token."""

from functools import partial
from importlib.resources import files
from pathlib import PurePath

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from rescind_services.console import rebuilds
from rescind_services.gateway import problems, rights
from rescind_services.gateway.gateway import Gateway
from rescind_services.gateway.operations import visible_spaces

_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
#: The page shows text that an attacker may have written, beside an operator's token. With no
#: trusted types, the browser refuses to parse any string as markup, even if our own code asks.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = problems.HEADERS | {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
}


def routes(gateway: Gateway) -> list[Route]:
    folder = files(__package__) / "static"
    assets = {
        file.name: file.read_bytes()
        for file in folder.iterdir()
        if PurePath(file.name).suffix in _MEDIA_TYPES
    }
    return [
        Route("/", _redirect, name="console"),
        Route("/console", _redirect, name="console"),
        Route("/console/", partial(_asset, assets), name="console"),
        Route("/console/access", partial(_access, gateway), name="console_access"),
        Route("/console/{name}", partial(_asset, assets), name="console"),
        Route("/console/heads/{space}", partial(_head, gateway), name="console_head"),
        Route(
            "/console/rebuilds/{space}",
            partial(rebuilds.without_a_model, gateway),
            methods=["POST"],
            name="console_rebuild",
        ),
    ]


async def _redirect(request: Request) -> Response:
    # Relative, so that it holds behind a proxy that serves the gateway under a path.
    return RedirectResponse("console/")


async def _asset(assets: dict[str, bytes], request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    if name not in assets:
        raise HTTPException(404)
    return Response(assets[name], headers=_HEADERS, media_type=_MEDIA_TYPES[PurePath(name).suffix])


async def _access(gateway: Gateway, request: Request) -> Response:
    """The spaces that an operator can open, and those that the token names."""
    bearer = await gateway.bearer(request)
    rights.need_operator(bearer, "use the console")
    named = bearer.spaces if bearer else None
    return problems.reply({"spaces": await visible_spaces(gateway, bearer), "named": named})


async def _head(gateway: Gateway, request: Request) -> Response:
    """The number of a space's last entry, by which the page knows when to load again."""
    bearer = await gateway.bearer(request)
    space = rights.need_space(bearer, request.path_params["space"])
    rights.need_operator(bearer, "use the console")
    with gateway.heads.watching([space]):
        return problems.reply(await gateway.heads.of(space))
