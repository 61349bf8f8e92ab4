"""The gateway as an ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from rescind._client import tracing
from rescind_schema.values import is_space
from rescind_services.console import routes as console
from rescind_services.gateway import (
    archives,
    deleting,
    feeds,
    health,
    issuing,
    openapi,
    operations,
    problems,
)
from rescind_services.gateway.gateway import HELD, Gateway
from rescind_services.webhooks import delivery
from rescind_services.webhooks import routes as webhooks


def create_app(gateway: Gateway) -> Starlette:
    routes = [
        *operations.routes(gateway),
        *feeds.routes(gateway),
        *issuing.routes(gateway),
        *archives.routes(gateway),
        *deleting.routes(gateway),
        *webhooks.routes(gateway),
    ]
    untraced = [*openapi.routes(), *health.routes(gateway), *console.routes(gateway)]
    app = Starlette(
        routes=[*map(_traced, routes), *untraced],
        middleware=[Middleware(_holding)],
        exception_handlers=problems.HANDLERS,
        lifespan=partial(_lifespan, gateway),
    )
    app.router.redirect_slashes = False
    return app


@asynccontextmanager
async def _lifespan(gateway: Gateway, app: Starlette) -> AsyncIterator[None]:
    async with gateway.lifespan(app), asyncio.TaskGroup() as tasks:
        sending = tasks.create_task(delivery.deliver(gateway)) if gateway.destinations else None
        yield
        if sending:
            sending.cancel()


def _holding(app: ASGIApp) -> ASGIApp:
    """A request keeps its place within its token's limits until its last byte is sent."""

    async def hold(scope: Scope, receive: Receive, send: Send) -> None:
        with ExitStack() as scope[HELD]:
            await app(scope, receive, send)

    return hold


def _traced(route: Route) -> Route:
    async def endpoint(request: Request) -> Any:
        with tracing.span(route.name, space_of(request.scope), received=request.headers):
            return await route.endpoint(request)

    return Route(route.path, endpoint, methods=list(route.methods or ()), name=route.name)


def space_of(scope: Scope) -> str | None:
    """The space that a request names. Any other text in its place is not repeated."""
    space = scope.get("path_params", {}).get("space")
    return space if space and is_space(space) else None
