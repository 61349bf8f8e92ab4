"""Moving a space through the gateway. The caller brings the archive's key, and it is not kept."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, Generator
from contextlib import ExitStack
from functools import partial
from typing import IO

import anyio
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rescind_schema import limits
from rescind_schema.api import wire
from rescind_schema.errors import Invalid, Unavailable
from rescind_services.gateway import problems, rights
from rescind_services.gateway.bodies import check_length, check_media_type, in_time
from rescind_services.gateway.gateway import Gateway
from rescind_services.gateway.problems import Stream
from rescind_streams.transfer import archive, exporting, importing

#: Entries are often small, and each trip to a thread has a cost.
_CHUNK_BYTES = limits.MIB


def routes(gateway: Gateway) -> list[Route]:
    return [
        Route(
            f"{wire.PREFIX}/spaces/{{space}}/archive",
            partial(_transfer, gateway),
            methods=["GET", "PUT"],
            name="archive",
        )
    ]


async def _transfer(gateway: Gateway, request: Request) -> Response:
    bearer = await gateway.bearer(request)
    space = rights.need_space(bearer, request.path_params["space"])
    rights.need_operator(bearer, "export or import a space")
    key = archive.parse_key(request.headers.get(wire.ARCHIVE_KEY_HEADER, ""))
    with ExitStack() as held:
        held.enter_context(gateway.transfers.taken())
        if request.method == "PUT":
            return problems.reply(await _import(gateway, request, space, key, bearer))
        frames = exporting.export_space(gateway.site, space, key)
        held.callback(frames.close)
        first = await gateway.run(partial(_gather, frames))
        return Stream(_chunks(first, frames), wire.ARCHIVE, held.pop_all())


async def _chunks(chunk: bytes, rest: Generator[bytes, None, None]) -> AsyncGenerator[bytes, None]:
    """An error from here on cuts the connection, and an archive without its end is refused."""
    while chunk:
        yield chunk
        # This outlasts a cancellation, so the generator is never closed while it runs.
        chunk = await anyio.to_thread.run_sync(_gather, rest)


def _gather(frames: Generator[bytes, None, None]) -> bytes:
    chunk = bytearray()
    while len(chunk) < _CHUNK_BYTES and (frame := next(frames, None)):
        chunk += frame
    return bytes(chunk)


async def _import(
    gateway: Gateway, request: Request, space: str, key: bytes, bearer: rights.Bearer
) -> wire.Moved:
    def take_in(file: IO[bytes]) -> wire.Moved:
        checked = importing.check(file, key)
        if checked.moved.space != space:
            raise Invalid(f"this archive holds '{checked.moved.space}', and a space keeps its name")
        return importing.import_space(gateway.site, checked, rights=rights.of(bearer))

    check_media_type(request, wire.ARCHIVE)
    most = gateway.capacity.archive_bytes
    check_length(int(request.headers.get("content-length", 0)), most)
    try:
        with tempfile.TemporaryFile() as file:
            chunks = request.stream()
            while True:
                with in_time():
                    chunk = await asyncio.wait_for(
                        anext(chunks, b""), gateway.capacity.body_seconds
                    )
                if not chunk:
                    return await gateway.run(partial(take_in, file))
                check_length(file.tell() + len(chunk), most)
                await asyncio.to_thread(file.write, chunk)
    except OSError as error:
        raise Unavailable(f"the gateway has no room for the archive ({error.strerror})") from error
