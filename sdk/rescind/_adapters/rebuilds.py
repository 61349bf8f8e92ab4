"""Rebuilding a session with a framework's model."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from rescind._adapters.offload import Offload
from rescind._adapters.runners import ATTEMPTS
from rescind._handles.acting import Tool
from rescind._handles.agent import Session
from rescind_schema import messages
from rescind_schema.api.records import Rebuilt
from rescind_schema.errors import SessionTainted
from rescind_schema.messages import Message


async def rebuild(
    chat: Session,
    generate: Callable[[list[Message]], Awaitable[list[Message]]],
    tools: Mapping[str, Tool],
    offload: Offload = asyncio.to_thread,
) -> Rebuilt | None:
    """As `chat.rebuild`, with a model that is awaited and may answer in several messages."""
    for _ in range(ATTEMPTS):
        if (rebuilding := await offload(chat.rebuilding, tools=tools)) is None:
            return None
        while (prompt := rebuilding.prompt) is not None:
            # A runner never asks a model that has just replied, and some APIs refuse to be asked.
            answered = bool(prompt) and messages.is_reply(prompt[-1])
            turn = [] if answered else await generate(prompt)
            await (offload(rebuilding.feed, turn) if turn else offload(rebuilding.skip))
        if rebuilt := await offload(rebuilding.commit):
            return rebuilt
    raise SessionTainted(f"session {chat.id} kept changing while it was rebuilt; try again")
