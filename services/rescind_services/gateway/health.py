"""Liveness and readiness. Neither needs a token, so neither says anything about the ledger."""

import asyncio
import logging

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rescind_schema.api.wire import Refusal
from rescind_schema.errors import Error
from rescind_services.gateway import problems
from rescind_services.gateway.gateway import Gateway

_log = logging.getLogger(__name__)


def routes(gateway: Gateway) -> list[Route]:
    checking: asyncio.Task[bool] | None = None

    def reachable() -> bool:
        try:
            gateway.site.check()
        except Error as error:
            _log.warning("not ready: %s", error)
            return False
        return True

    async def live(request: Request) -> Response:
        return problems.reply({"status": "live"})

    async def ready(request: Request) -> Response:
        nonlocal checking
        if gateway.draining:
            raise Refusal("unavailable", "the gateway is stopping")
        # Probes share one check, outside the quota: a full gateway is busy, not broken.
        if checking is None or checking.done():
            checking = asyncio.create_task(asyncio.to_thread(reachable))
        if not await asyncio.shield(checking):
            raise Refusal("unavailable", "the gateway cannot reach its storage; see its log")
        return problems.reply({"status": "ready"})

    return [Route("/healthz", live), Route("/readyz", ready)]
