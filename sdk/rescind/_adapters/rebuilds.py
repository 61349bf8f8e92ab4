"""Rebuilding a session with a framework's model."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence

from rescind._adapters import speakers
from rescind._adapters.offload import Offload
from rescind._client.channel import Channel
from rescind._handles.acting import Tool
from rescind._handles.agent import Session
from rescind._handles.rebuilding import NOT_RUN
from rescind._handles.rebuilds import Cast
from rescind._handles.rebuilds import Speaker as Speaker
from rescind_schema import messages
from rescind_schema.api.records import Rebuilt
from rescind_schema.messages import Message
from rescind_schema.messages.redactions import Copy


async def rebuild(
    chat: Session,
    generate: Callable[[list[Message]], Awaitable[list[Message]]],
    tools: Mapping[str, Tool],
    offload: Offload = asyncio.to_thread,
    agents: Callable[[str], Speaker | None] = lambda name: None,
    helpers: Callable[[Channel], Speaker | None] = lambda session: None,
    summarise: Callable[[list[Message]], Awaitable[list[Message]]] | None = None,
    history: Sequence[Message] = (),
) -> Rebuilt | None:
    """As `chat.rebuild`, with models that are awaited. One that gives no message is skipped.

    `agents` gives another agent's model and tools, for its turns in this session and for those of
    its sessions whose words this one waits for. `helpers` gives them for one such session.
    `summarise` is `generate` with no tools or output type on offer, for writing a summary anew.
    `history` is the one that the application has, from before the rebuild.
    """

    def helper(session: Channel) -> Speaker | None:
        return helpers(session) or speakers.stand_in(session, offload)

    cast = Cast(chat._overseer, Speaker(generate, tools), agents, helpers=helper)
    cast.copy = Copy(message for message in history if messages.text(message) != NOT_RUN)
    steps = iter(cast)
    while rebuilding := await offload(lambda: next(steps, None)):
        write = cast.speaker(cast.session, rebuilding.agent).generate
        if summarise and rebuilding.agent is None and cast.session == chat.id:
            write = summarise
        await offload(rebuilding.feed, await write(rebuilding.prompt or []))
    return cast.rebuilt.get(chat.id)
