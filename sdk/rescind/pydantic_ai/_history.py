"""Keeping a run's messages and its session's turns in step.

Each message that is recorded is marked with the session's version. A history that the application
kept therefore tells where it was left off, and whether the session has been rebuilt since.
"""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse

from rescind._adapters.runners import digest
from rescind._handles.agent import Session
from rescind_schema import limits, messages
from rescind_schema.messages import Message
from rescind_schema.stored.vocabulary import Effect, Voice

_MARK = "rescind"
#: Instructions may quote a memory, to which a user's turn has no edge. The metadata has the mark.
_LEFT_OUT = ("instructions", "metadata")


def mark(message: ModelMessage, version: str) -> None:
    """Say which version of the session a message belongs to."""
    message.metadata = {**(message.metadata or {}), _MARK: version}


def left_off(history: Sequence[ModelMessage]) -> tuple[str | None, Sequence[ModelMessage]]:
    """The version that a history belongs to, if any, and the messages that are not recorded."""
    for place in reversed(range(len(history))):
        if isinstance(history[place], ModelResponse):
            # `run_stream` hands out a copy of its last response, so the request counts too.
            for message in reversed(history[max(place - 1, 0) : place + 1]):
                if version := (message.metadata or {}).get(_MARK):
                    return str(version), history[place + 1 :]
    return None, history


def as_turns(history: Sequence[ModelMessage]) -> list[Message]:
    """Messages with each result and system prompt apart, so that each can be revoked alone."""
    dumped = [messages.as_dict(message) for message in history]
    bare = [{k: v for k, v in each.items() if k not in _LEFT_OUT} for each in dumped]
    return [piece for each in bare if each["parts"] for piece in messages.split(each)]


def as_messages(turns: Sequence[Message]) -> list[ModelMessage]:
    """Turns as Pydantic AI's messages."""
    return ModelMessagesTypeAdapter.validate_python(turns)


def record(
    chat: Session, turns: Sequence[Message], effects: Mapping[str, Effect], *, mid_run: bool
) -> None:
    """Add turns, less the results that were recorded when their tools ran.

    A prompt that arises within a run, such as a request to try again, comes from the step before.
    """
    if not turns:
        return
    latest = chat.turns(min(2 * len(turns) + 1, limits.PAGE_ITEMS))
    step = list(takewhile(lambda turn: not _is_models(turn.message), reversed(latest)))
    answered = {result.id for turn in step for result in messages.results(turn.message or {})}
    cited = latest[-len(step) - 1 :] if mid_run else []
    for turn in turns:
        if _is_models(turn):
            answered.clear()
        if messages.voice(turn) is Voice.INPUT:
            chat.add(turn, parents=cited, key=_key(chat, turn))
        elif not any(result.id in answered for result in messages.results(turn)):
            chat.add_many([turn], effects=effects)


def record_inputs(chat: Session, turns: Sequence[Message]) -> None:
    """Add only what the user said, since the rest may hold what was taken back."""
    for turn in turns:
        if messages.role(turn) == "user":
            chat.add(turn, key=_key(chat, turn))


def _is_models(message: Message | None) -> bool:
    return messages.voice(message or {}) is Voice.MODEL


def _key(chat: Session, turn: Message) -> str:
    """A request may be offered again, and must be added once."""
    return f"pydantic-ai/{chat.id}/{digest(turn)}"
