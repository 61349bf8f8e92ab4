"""On whose word the code that is running now works: a running tool's, or a received stamp's.

Both are held in one context variable. Every request takes its links from there, so an agent that is
started inside another's tool is linked to it with no code of its own.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rescind._client import threads
from rescind_schema.api import commands, queries
from rescind_schema.api.records import Page, Record
from rescind_schema.api.requests import Linked, Request
from rescind_schema.errors import Invalid


@dataclass(slots=True, weakref_slot=True, eq=False)
class Call:
    """A session's tool call, from when its tool starts."""

    session: str
    action: Record
    #: The id that the model gave it, if a model asked for it.
    call_id: str | None
    stamp: str
    ended: bool = False
    #: The stamps that its tool has received.
    heard: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Rehearsal:
    """A `read` tool that a rebuild runs."""

    #: It tried to set an agent to work, so what it returned is no answer.
    stopped: bool = False
    #: The ids of the records that it was handed, from which its result descends.
    read: list[str] = field(default_factory=list)


class _Around(NamedTuple):
    call: Call | None = None
    stamp: str | None = None
    rehearsal: Rehearsal | None = None


_NOT_REHEARSED = (commands.AddTurns, commands.Revise, commands.Act, commands.OpenState)
_NOTHING = _Around()
_UNLINKED = nullcontext[dict[str, Any]]({})
_around = ContextVar("rescind_around", default=_NOTHING)
#: By action: the calls with something `heard`. A result is recorded after its tool's block ends.
_unreported: dict[str, Call] = {}


def received(stamp: str) -> AbstractContextManager[None]:
    """A block in which what would be a user's turn is a message from another agent.

    The message descends from all that its sender had been given, and is no ground. If the block is
    entered inside a running tool, the tool's result descends from the stamp too.

    Args:
        stamp: What the sender's `chat.stamp()` gave. If it is not one of this space's, the first
            write raises `Invalid`.
    """
    if not isinstance(stamp, str) or not stamp:
        raise Invalid(f"give the string that chat.stamp() returned, not {stamp!r}")
    around = _around.get()
    if call := current():
        call.heard.append(stamp)
        _unreported[call.action.id] = call
    return _within(_Around(call, stamp, around.rehearsal))


def current() -> Call | None:
    """The innermost tool that is running."""
    call = _around.get().call
    return None if call is None or call.ended else call


def is_told() -> bool:
    """Whether the code that is running is inside `received`."""
    return _around.get().stamp is not None


@contextmanager
def running(call: Call) -> Iterator[None]:
    call.ended = False
    try:
        with _within(_Around(call)):
            yield
    finally:
        call.ended = True


def outside() -> AbstractContextManager[None]:
    """A block in which nothing is linked, for bookkeeping and for background work."""
    return _within(_NOTHING)


@contextmanager
def rehearsing() -> Iterator[Rehearsal]:
    """A block in which no session may take a turn or act, since a rebuild does nothing anew."""
    rehearsal = Rehearsal()
    with _within(_Around(rehearsal=rehearsal)):
        yield rehearsal


def note_read(request: type[Request[Any]], reply: Any) -> None:
    """A rehearsal has no action by which the ledger could track its reads, so it lists them."""
    if (rehearsal := _around.get().rehearsal) and issubclass(request, queries.Read):
        found = reply.items if isinstance(reply, Page) else reply
        records = found if isinstance(found, list) else [found]
        rehearsal.read += (record.id for record in records if isinstance(record, Record))


def stop_if_rehearsing() -> None:
    """Call it before an agent is set to work."""
    if rehearsal := _around.get().rehearsal:
        rehearsal.stopped = True
        raise Invalid("a rebuild runs no agent and no action")


def links(
    request: type[Request[Any]], fields: dict[str, Any]
) -> AbstractContextManager[dict[str, Any]]:
    """The fields that tie a request to what is around it. Send it inside the block."""
    return _UNLINKED if _around.get() is _NOTHING and not _unreported else _links(request, fields)


@contextmanager
def _links(request: type[Request[Any]], fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
    call, stamp, rehearsal = _around.get()
    if rehearsal and request in _NOT_REHEARSED:
        stop_if_rehearsing()
    if issubclass(request, queries.Read | queries.ListTurns) and call and not call.ended:
        yield {} if fields["session"] == call.session else {"during": call.stamp}
    elif issubclass(request, Linked):
        # Work that a tool has left running in the background is still done on its word.
        named = [call.action.id] if call else []
        told = {each: len(each.heard) for each in _with_news([*named, *_actions_in(fields)])}
        heard = {each.stamp: each.heard[:count] for each, count in told.items()}
        yield {"stamp": stamp, "during": call and call.stamp, "heard": heard or None}
        for each, count in told.items():
            if len(each.heard) == count:
                _unreported.pop(each.action.id, None)
    else:
        yield {}


def _actions_in(fields: dict[str, Any]) -> Iterator[str | None]:
    if _unreported:
        yield fields.get("action")
        yield from (turn.get("action") for turn in fields.get("turns", ()))


def _with_news(actions: Iterable[str | None]) -> Iterator[Call]:
    return filter(None, (_unreported.get(action) for action in actions if action))


@contextmanager
def _within(around: _Around) -> Iterator[None]:
    threads.carry(_around)
    token = _around.set(around)
    try:
        yield
    finally:
        _around.reset(token)
