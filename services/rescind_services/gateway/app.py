"""The gateway as an ASGI application."""

from starlette.applications import Starlette
from starlette.routing import BaseRoute

from rescind_services.console import routes as console
from rescind_services.gateway import archives, feeds, health, issuing, openapi, operations, problems
from rescind_services.gateway.gateway import Gateway


def create_app(gateway: Gateway) -> Starlette:
    routes: list[BaseRoute] = [
        *operations.routes(gateway),
        *feeds.routes(gateway),
        *issuing.routes(gateway),
        *archives.routes(gateway),
        *openapi.routes(),
        *health.routes(gateway),
        *console.routes(gateway),
    ]
    app = Starlette(routes=routes, exception_handlers=problems.HANDLERS, lifespan=gateway.lifespan)
    app.router.redirect_slashes = False
    return app
