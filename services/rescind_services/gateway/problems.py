"""Replies as JSON or as streams, and errors as problem+json."""

from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing
from typing import Any

from msgspec import json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from rescind_schema.api import wire
from rescind_schema.api.wire import Problem, Refusal
from rescind_schema.errors import Error

#: Replies hold users' text, which no cache may keep past an erasure and no browser may render.
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
#: The key, in a request's ASGI scope, of the type of an error that nobody foresaw.
FAILURE = "rescind.failure"
_ADVICE = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Stream(StreamingResponse):
    """A response that lasts, and gives back what it holds however it ends."""

    def __init__(
        self, chunks: AsyncGenerator[bytes, None], media_type: str, held: ExitStack
    ) -> None:
        # The second header keeps nginx from holding events back.
        headers = HEADERS | {"X-Accel-Buffering": "no"}
        super().__init__(chunks, headers=headers, media_type=media_type)
        self._chunks, self._held = chunks, held

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._held:
            async with aclosing(self._chunks):
                await super().__call__(scope, receive, send)


def reply(value: Any) -> Response:
    return encoded(json.encode(value))


def encoded(body: bytes) -> Response:
    return Response(body, headers=HEADERS, media_type="application/json")


def problem_of(error: Exception) -> Problem:
    match error:
        case Refusal():
            return Problem.named(error.name, str(error))
        case Error():
            return Problem.of(error)
        case HTTPException(status_code=405):
            return Problem.named("method-not-allowed", "this path does not take that method")
        case HTTPException(status_code=404):
            return Problem.named("not-found", f"no such path; see {wire.PREFIX}/openapi.json")
        case HTTPException() | ClientDisconnect():
            return Problem.named("invalid", "the request is malformed or incomplete")
    return Problem.named("internal", "the gateway failed and the outcome is unknown; see its log")


async def _respond(request: Request, error: Exception) -> Response:
    problem = problem_of(error)
    if problem.name == "internal":
        request.scope[FAILURE] = type(error).__name__
    headers = HEADERS | _ADVICE.get(problem.status, {}) | (getattr(error, "headers", None) or {})
    return Response(json.encode(problem), problem.status, headers, wire.PROBLEM)


#: Starlette raises an `Exception` again after answering it, so the server logs its trace.
HANDLERS: dict[Any, Any] = dict.fromkeys(
    (Error, HTTPException, ClientDisconnect, Exception), _respond
)
