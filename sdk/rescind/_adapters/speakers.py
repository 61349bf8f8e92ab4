"""The models of helpers that have run in this process, for the rebuilds of their callers.

A caller knows a helper only as a tool, and must not run that again. So each adapter leaves its
model here when it runs inside a tool. A caller's rebuild that waits for the helper's answer then
has that model write it anew, from the session's recorded set-up as a worker would. Nothing of the
run's own context is kept. Without a model here, the caller is told that the answer was withdrawn.
"""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from rescind._adapters.offload import Offload, inline
from rescind._client import calls
from rescind._client.channel import Channel
from rescind._handles.agent import Session
from rescind._handles.rebuilds import Speaker
from rescind_schema import messages
from rescind_schema.api import queries
from rescind_schema.api.setups import Setup
from rescind_schema.errors import Forbidden, NotFound
from rescind_schema.messages import Message

Ask = Callable[[Setup, list[Message]], Awaitable[list[Message]]]
"""Asks a bare model for its next turn, with the instructions and tool schemas of a set-up."""

_REMEMBERED = 16_384
#: By the id of a helper's session. None if its set-up cannot stand in for it.
_models: OrderedDict[str, Ask | None] = OrderedDict()
_lock = threading.Lock()


def enlist(chat: Session, instructions: str, ask: Ask) -> None:
    """Say which model is being called for a session. It counts only inside another's tool."""
    if (call := calls.current()) is None or call.session == chat.id:
        return
    # Instructions that were made from the task would bring back what is taken out of the task.
    told = any(value in instructions for value in _values(call.action.arguments))
    with _lock:
        usable = _models.pop(chat.id, ask) and not told
        _models[chat.id] = ask if usable else None
        if len(_models) > _REMEMBERED:
            _models.popitem(last=False)


def stand_in(helper: Channel, offload: Offload) -> Speaker | None:
    """Who writes the turns of a helper's session again, if this process can. It blocks."""
    if (ask := _models.get(helper.session or "")) is None:
        return None
    with suppress(Forbidden, NotFound):  # An agent's token does not reach another's session.
        setups = helper.send(queries.ListSetups)
        if len({(each.model, str(each.tools)) for each in setups}) == 1 and not any(
            each.private for each in setups
        ):
            awaited = _on_a_loop(ask) if offload is inline else ask
            return Speaker(lambda prompt: awaited(setups[-1], prompt), {})
    return None


def _on_a_loop(ask: Ask) -> Ask:
    """For a blocking caller, whose coroutines may not pause."""

    async def asking(setup: Setup, prompt: list[Message]) -> list[Message]:
        async def turn() -> list[Message]:
            return await ask(setup, prompt)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, turn()).result()

    return asking


def _values(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _values(item)]
    return [] if value is None or value == "" else [messages.plain(value)]
