"""A response that lasts, and gives back what it holds however it ends."""

from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from rescind_services.gateway import problems


class Stream(StreamingResponse):
    def __init__(
        self, chunks: AsyncGenerator[bytes, None], media_type: str, held: ExitStack
    ) -> None:
        # The second header keeps nginx from holding events back.
        headers = problems.HEADERS | {"X-Accel-Buffering": "no"}
        super().__init__(chunks, headers=headers, media_type=media_type)
        self._chunks, self._held = chunks, held

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._held:
            async with aclosing(self._chunks):
                await super().__call__(scope, receive, send)
