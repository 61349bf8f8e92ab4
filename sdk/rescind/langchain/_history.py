"""Keeping a thread's messages and its session's turns in step.

The session holds all that was ever said, and the thread's state may hold less, as after trimming.
So messages go from the state to the session, and come back only after a rebuild.

A `Cursor` in the state says which messages are recorded. An application that keeps the history
itself sends no cursor, and perhaps no ids. Its messages are then known by what they say.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NotRequired, TypedDict, cast

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    ToolMessage,
    convert_to_messages,
    messages_from_dict,
)

from rescind._adapters.runners import digest
from rescind._handles.agent import Session
from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.stored.vocabulary import Voice

#: Starts the id of a message that came from the ledger, and so is not to be added to it.
RECORDED = "rescind-"


class Cursor(TypedDict):
    """How far a thread's state is recorded. It is kept in that state.

    Attributes:
        version: The version of the session that the messages belong to.
        seen: The ids of the messages that were there after the last model call.
        setup: A digest of how the model was called then.
    """

    version: str
    seen: list[str]
    setup: NotRequired[str]


def record(chat: Session, state: Sequence[BaseMessage], seen: Collection[str] | None) -> None:
    """Add to a session that is not tainted whatever the state holds and it lacks."""
    if seen is None:
        seen = _recorded([turn.message or {} for turn in chat.turns()], state)
    for message, derived in _unseen(state, set(seen)):
        if derived:
            # As a user's turn it would outlive what it came from. This has every exposure.
            chat.observe(str(message.text), key=_key(chat, message))
        else:
            chat.add(messages.as_dict(message), key=_key(chat, message))


def record_inputs(
    chat: Session, state: Sequence[BaseMessage], seen: Collection[str] | None
) -> None:
    """Add only what came from outside, since the rest may hold what was taken back."""
    if seen is None:
        # Under a new id, a message that was taken back would be recorded as a clean one.
        state, seen = state[len(_answered(state)) :], ()
    for message, derived in _unseen(state, set(seen)):
        if not derived and messages.voice(turn := messages.as_dict(message)) is Voice.INPUT:
            chat.add(turn, key=_key(chat, message))


def as_messages(turns: Sequence[Message]) -> list[AnyMessage]:
    """Turns as LangChain's messages, each with an id that is the same every time."""
    made = [
        messages_from_dict([turn])[0] if "data" in turn else convert_to_messages([turn])[0]
        for turn in turns
    ]
    for place, message in enumerate(made):
        message.id = message.id or f"{RECORDED}{place}-{digest(turns[place])}"
    return cast(list[AnyMessage], made)


def _recorded(turns: Sequence[Message], state: Sequence[BaseMessage]) -> set[str]:
    """The ids of these turns, and of the state's earlier messages that say the same as one."""
    ids, present = set(map(_id, turns)), {message.id for message in state}
    unmatched = Counter(_gist(turn) for turn in turns if _id(turn) not in present)
    for message in _answered(state):
        if message.id not in ids and unmatched[gist := _gist(messages.as_dict(message))] > 0:
            unmatched[gist] -= 1
            ids.add(message.id or "")
    return ids


def _answered(state: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """The messages up to the model's last."""
    ends = (place + 1 for place, message in enumerate(state) if isinstance(message, AIMessage))
    return state[: max(ends, default=0)]


def _gist(turn: Message) -> tuple[str | None, str]:
    return messages.role(turn), messages.text(turn)


def _unseen(state: Sequence[BaseMessage], seen: set[str]) -> list[tuple[BaseMessage, bool]]:
    """Each new message, and whether it stands in for earlier ones, as a summary does."""
    known = [place for place, message in enumerate(state) if message.id in seen]
    replaced_all = bool(seen) and not known and len(state) > 1
    newest = known[-1] if known else int(replaced_all)

    def derived(place: int, message: BaseMessage) -> bool:
        summary = message.additional_kwargs.get("lc_source") == "summarization"
        return summary or (place < newest and not isinstance(message, ToolMessage))

    return [
        (message, derived(place, message))
        for place, message in enumerate(state)
        if message.id not in seen and not (message.id or "").startswith(RECORDED)
    ]


def _id(turn: Message) -> str:
    return str(turn.get("data", {}).get("id"))


def _key(chat: Session, message: BaseMessage) -> str:
    """A step that failed is run again from the same state, and must add nothing twice."""
    return f"langchain/{chat.id}/{digest(messages.as_dict(message))}"
