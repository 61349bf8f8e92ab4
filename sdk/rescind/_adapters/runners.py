"""What the adapters for agent frameworks share: asking the gate, and driving a rebuild.

Their logic is written once, as coroutines that make each blocking call through an `Offload`. On an
event loop that is `asyncio.to_thread`. A framework's blocking entry point passes `inline` instead,
with which a coroutine never pauses, and runs it with `finish`.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, ParamSpec, Protocol, TypeVar, cast
from uuid import UUID

from rescind._handles.acting import Attempt, Tool
from rescind._handles.agent import Agent, Session
from rescind._handles.space import Space
from rescind_schema import messages
from rescind_schema.api.records import Rebuilt, Record, SessionInfo
from rescind_schema.errors import Blocked, InDoubt, Invalid, SessionTainted
from rescind_schema.messages import Message
from rescind_schema.stored.vocabulary import Outcome
from rescind_schema.values import canonical

P = ParamSpec("P")
T = TypeVar("T")

#: How often a rebuild or a model call starts again because the session changed under it.
ATTEMPTS = 5
IN_DOUBT = "It is not known whether this took effect. Do not try again; an operator will check."
OUTDATED = "Not run: the conversation that led to this call has been taken back."
_DECODING = ("temperature", "top_p", "max_tokens", "seed", "reasoning_effort")


class Offload(Protocol):
    """Makes a blocking call for a coroutine."""

    def __call__(
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[T]: ...


async def inline(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function in this thread."""
    return function(*args, **kwargs)


def awaitable(function: Callable[P, T]) -> Callable[P, Awaitable[T]]:
    """A framework's blocking function in the shape of its twin that is awaited."""
    return lambda *args, **kwargs: inline(function, *args, **kwargs)


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that never pauses. It needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as ended:
        return cast(T, ended.value)
    raise AssertionError("a blocking call paused")


def on_this_loop(tool: Callable[..., Coroutine[Any, Any, Any]]) -> Tool:
    """A coroutine function as a tool that an offloaded rebuild can call."""
    loop = asyncio.get_running_loop()
    return lambda **arguments: asyncio.run_coroutine_threadsafe(tool(**arguments), loop).result()


def agent_in(space: Space, name: str) -> Agent:
    """The handle that an adapter works through."""
    if not isinstance(space, Space):
        kind = type(space)
        given = f"rescind.aio.{kind.__name__}" if ".aio." in kind.__module__ else kind.__name__
        raise Invalid(
            f'give a space, such as rescind.open("./memory").space("support"), not a {given}; '
            "the same one serves an agent that is awaited"
        )
    return space.agent(name)


def owner_name(owner: Any) -> str | None:
    """An application's id for a person, which is often a number or a UUID, as an owner."""
    return str(owner) if type(owner) in (int, UUID) else cast(str | None, owner)


class Refusal(Exception):
    """A call is not to be run. The text is what the model is told.

    Attributes:
        request: The id of the approval that the call waits for, if it does.
    """

    def __init__(self, told: str, request: str | None = None) -> None:
        super().__init__(told)
        self.request = request


def admit(ask: Callable[[], Attempt]) -> Attempt:
    """Ask the gate, and turn each way in which it can say no into a `Refusal`."""
    try:
        return ask()
    except Blocked as blocked:
        waiting = blocked.reason == "needs_approval"
        raise Refusal(f"Not run: {blocked}", blocked.request if waiting else None) from blocked
    except Invalid as invalid:
        raise Refusal(f"Not run: {invalid}") from invalid
    except InDoubt as doubt:
        raise Refusal(IN_DOUBT) from doubt


def admit_call(chat: Session, made_in: str | None, call: Mapping[str, Any]) -> Attempt:
    """The same for a call that is one of the session's turns, given the version that made it."""
    # A rebuilt session no longer has the call, and would take it for a new and clean one.
    if not is_current(chat.info(), made_in):
        raise Refusal(OUTDATED)
    return admit(lambda: chat.attempt(call))


def answer(
    chat: Session, attempt: Attempt, message: Any, outcome: Outcome = Outcome.DONE
) -> Record:
    """Settle a model's call, and add the framework's own message as the turn that answers it."""
    # Settled within the session, the action would count as read by the tools that run beside it.
    chat.agent.settle(attempt.action, outcome)
    turn = messages.as_dict(message)
    (result,) = messages.results(turn)
    try:
        return chat.add_many([turn], gated={result.id: attempt.action})[0]
    except Invalid:
        if outcome is not Outcome.DONE:
            raise
        # The tool has run, so a message that is past a limit is cut and the run goes on.
        return attempt.returned(messages.content_text(result.content))


def is_current(info: SessionInfo, held: str | None) -> bool:
    """Whether the messages of that version of a session may still be used."""
    return not info.tainted and version(info) == held


def version(info: SessionInfo) -> str:
    """Differs after each rebuild, and for another session of the same name."""
    return info.rebuilt.id if info.rebuilt else info.id


def digest(value: Any) -> str:
    """A short name for a JSON value."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def decoding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a model's settings that go in a session's set-up. The rest may hold a key."""
    return {name: settings[name] for name in _DECODING if settings.get(name) is not None}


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
