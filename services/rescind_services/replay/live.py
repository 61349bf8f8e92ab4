"""A worker's turns over HTTP, as OpenAI's chat completions, so that any client can ask for them."""

import hmac
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

import rescind
from rescind_schema import limits, messages
from rescind_services.replay.backend import Reply, SessionKey
from rescind_services.replay.worker import Worker

#: Far more than any model's context holds.
MAX_BODY_BYTES = limits.TRANSACTION_BYTES
_STATUS = {rescind.Invalid: 400, rescind.Forbidden: 403, rescind.NotFound: 404, rescind.Error: 503}


class _Metadata(msgspec.Struct):
    session: str
    space: str = "default"


class _Completion(msgspec.Struct):
    """Other fields are ignored: a live turn is made as its rebuild would be, by the set-up."""

    messages: list[dict[str, Any]]
    metadata: _Metadata
    stream: bool | None = None


@contextmanager
def serving(worker: Worker, token: str, listener: socket.socket) -> Iterator[None]:
    """Answer on a bound socket, in a thread, for as long as the block lasts."""
    config = uvicorn.Config(_application(worker, token), log_config=None, access_log=False)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="rescind-live")
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _application(worker: Worker, token: str) -> Starlette:
    async def complete(request: Request) -> JSONResponse:
        offered = request.headers.get("authorization", "").encode("latin-1")
        if not hmac.compare_digest(offered, f"Bearer {token}".encode()):
            return _error(401, "give the worker's token as the API key")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                return _error(413, f"a request may have {MAX_BODY_BYTES:,} bytes")
        try:
            reply = await run_in_threadpool(_answer, worker, bytes(body))
        except rescind.Error as error:
            status = next(code for kind, code in _STATUS.items() if isinstance(error, kind))
            return _error(status, str(error))
        return JSONResponse(_completion(worker.backend.name, reply))

    return Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])])


def _answer(worker: Worker, body: bytes) -> Reply:
    try:
        asked = msgspec.json.decode(body, type=_Completion)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise rescind.Invalid(
            f'{error}; send `messages`, and `metadata` as {{"space": ..., "session": ...}}'
        ) from None
    if asked.stream:
        raise rescind.Invalid("a worker returns whole turns; leave out `stream`")
    for message in asked.messages:
        messages.check(message)
    chat = worker.ledger.space(asked.metadata.space).session(asked.metadata.session)
    return worker.respond(SessionKey(asked.metadata.space, chat.id), asked.messages)


def _completion(model: str, reply: Reply) -> dict[str, Any]:
    ended = "tool_calls" if messages.calls(reply.message) else "stop"
    reason = "length" if reply.truncated else ended
    made = len(reply.tokens) or reply.computed + reply.reused - reply.prompt_tokens
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": reply.message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": reply.prompt_tokens,
            "completion_tokens": made,
            "total_tokens": reply.prompt_tokens + made,
            "prompt_tokens_details": {"cached_tokens": reply.reused},
        },
    }


def _error(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": {"message": message}}, status)
