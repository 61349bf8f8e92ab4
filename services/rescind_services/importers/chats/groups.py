"""Group chats, in which peer agents speak in the role of a user, each under its own name."""

from collections.abc import Collection

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.messages.dialects.dialect import objects, tag
from rescind_services.importers.chats import Turn


def with_speakers(turns: list[Turn], people: Collection[str]) -> list[Turn]:
    """The turns with each name as their speaker, if they are a group chat.

    They are if the assistant's turns are named too, or if one of `people` speaks. A person's turn
    comes from outside, and so has no speaker. A result has that of the turn before it.
    """
    named = [(messages.role(turn.message), _name(turn.message)) for turn in turns]
    names = {name for role, name in named if name and role in ("user", "assistant")}
    assistant_named = any(name for role, name in named if role == "assistant")
    if len(names) < 2 or (not assistant_named and names.isdisjoint(people)):
        return turns
    spoken, speaker = [], None
    for turn, (role, name) in zip(turns, named, strict=True):
        if role != "tool":
            speaker = name if name and role != "system" and name not in people else None
        spoken.append(turn._replace(speaker=speaker))
    return spoken


def _name(message: Message) -> str:
    """LangChain has it one level down. A Responses item has its tool's name in that field."""
    own = "role" in message or "content" in message
    holders = objects([message if own else None, message.get("data"), message.get("kwargs")])
    return next((name for holder in holders if (name := tag(holder, "name"))), "")
