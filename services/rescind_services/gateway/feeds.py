"""Following a space: server-sent events, and the long poll that the SDK uses."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from msgspec import json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rescind_schema.api import queries, wire
from rescind_schema.api.records import Page
from rescind_schema.errors import Error, Invalid
from rescind_services.gateway import problems, rights
from rescind_services.gateway.bodies import decode
from rescind_services.gateway.gateway import Gateway
from rescind_services.gateway.heads import LOOK_SECONDS
from rescind_services.gateway.operations import visible_spaces
from rescind_services.gateway.problems import Stream
from rescind_streams.deletion import Deleted

#: `SEQ.INDEX` names a message, and `SEQ` alone a whole entry.
POSITION = re.compile(r"([0-9]{1,18})(?:\.([0-9]{1,9}))?")

#: Proxies hang up on a connection that is silent for long.
_HEARTBEAT_SECONDS = 15.0
#: How late a wait notices a space that did not exist when it began.
_RELIST_SECONDS = 0.5
#: However many spaces a client waits on, it spends most of its time asleep.
_REST_FOR_WORK = 4


def routes(gateway: Gateway) -> list[Route]:
    return [
        Route(f"{wire.PREFIX}/wait", partial(_wait, gateway), methods=["POST"], name="wait"),
        *(
            Route(
                f"{wire.PREFIX}/spaces/{{space}}/stream/{topic}",
                partial(_stream, gateway, topic),
                name=f"stream_{topic}",
            )
            for topic in queries.TOPICS
        ),
    ]


async def _wait(gateway: Gateway, request: Request) -> Response:
    bearer = await gateway.bearer(request, subscribers=True, stream=True)
    rights.need_operator(bearer, "follow a space")
    async with gateway.body(request) as body:
        wait = await gateway.run(lambda: decode(body, wire.Wait))
    for space in wait.after:
        rights.need_space(bearer, space)
    deadline = time.monotonic() + wait.seconds
    with gateway.streams.taken():
        while True:
            now = time.monotonic()
            others = await visible_spaces(gateway, bearer) if wait.others else []
            after = dict.fromkeys(others, 0) | wait.after
            moved, deleted = await _until_moved(
                gateway, after, min(deadline, now + _RELIST_SECONDS)
            )
            if moved or gateway.draining or now >= deadline:
                return problems.reply(moved + deleted)


async def _until_moved(
    gateway: Gateway, after: dict[str, int], deadline: float
) -> tuple[list[str], list[str]]:
    """The spaces that have moved, and those whose deletion is news.

    A deletion does not end the wait, or a client that ignores it would ask again at once, for ever.
    """
    with gateway.heads.watching(after) as woken:
        while True:
            woken.clear()
            started = time.monotonic()
            moved, deleted = [], []
            for space, seq in after.items():
                try:
                    if await gateway.heads.of(space) > seq:
                        moved.append(space)
                except Deleted as error:
                    if error.deletion.entries > seq:
                        deleted.append(space)
            now = time.monotonic()
            if moved or gateway.draining or now >= deadline:
                return moved, deleted
            pause = max(LOOK_SECONDS, (now - started) * _REST_FOR_WORK)
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), min(pause, deadline - now))


async def _stream(gateway: Gateway, topic: str, request: Request) -> Response:
    bearer = await gateway.bearer(request, subscribers=True, stream=True)
    space = rights.need_space(bearer, request.path_params["space"])
    rights.need_operator(bearer, "follow a space")
    given = request.headers.get("last-event-id") or request.query_params.get("after", "0")
    if not (position := POSITION.fullmatch(given)):
        raise Invalid("resume after an event's id, such as 17.2, or an entry's number, such as 17")
    seq, index = int(position[1]), position[2]
    last = (seq + 1, -1) if index is None else (seq, int(index))
    if request.method == "HEAD":
        return Response(headers=problems.HEADERS, media_type="text/event-stream")
    held = ExitStack()
    held.enter_context(gateway.streams.taken())
    return Stream(_messages(gateway, request, space, topic, last), "text/event-stream", held)


async def _messages(
    gateway: Gateway, request: Request, space: str, topic: str, last: tuple[int, int]
) -> AsyncGenerator[bytes, None]:
    """Each page is sent before the next is read, so a slow reader costs one page."""
    after = max(last[0] - 1, 0)
    yield b"retry: 1000\n\n"
    spoke = time.monotonic()
    try:
        while not gateway.draining:
            moved = await _until_moved(gateway, {space: after}, time.monotonic() + 1)
            page: Page[Any] = Page([])
            if any(moved):
                query = queries.TOPICS[topic](after=after)
                page = await gateway.run_in(space, partial(rights.execute, None, query))
                after = page.cursor or after
            # The stream does not outlive its token, nor carry what was written after that ended.
            await gateway.authenticate(request)
            if fresh := [m for m in page.items if (m.seq, m.index) > last]:
                yield b"".join(
                    b"id: %d.%d\ndata: %b\n\n" % (m.seq, m.index, json.encode(m)) for m in fresh
                )
                spoke = time.monotonic()
            elif time.monotonic() - spoke >= _HEARTBEAT_SECONDS:
                yield b": still here\n\n"
                spoke = time.monotonic()
    except Error as error:
        yield b"event: problem\ndata: %b\n\n" % json.encode(problems.problem_of(error))
