"""Chat transcripts in OpenAI's and Anthropic's formats."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import rescind
from rescind_schema import codec, commands, limits, messages
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_schema.words import Effect
from rescind_services.importers import Options, Target
from rescind_services.importers.jsonfiles import Value, read_values

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


class Conversation(NamedTuple):
    place: str
    name: str
    messages: list[Message]


def recognises(path: Path) -> bool:
    """This format is tried last, so that its errors explain a file that nothing can read."""
    return True


def load(paths: Sequence[Path], options: Options, target: Target) -> dict[str, int]:
    conversations = _distinct([each for path in paths for each in _read(path)])
    space = target.open()
    added = Counter(session=0, turn=0, action=0)
    # Each conversation is one write. All are rehearsed first, so that a refusal stores nothing.
    for stage, dry_run in (("Checking", True), ("Importing", False)):
        for done, conversation in enumerate(conversations, 1):
            imported = _send(space, conversation, options, dry_run=dry_run)
            if not dry_run:
                added.update(
                    session=imported.sessions, turn=imported.turns, action=imported.actions
                )
            target.progress(stage, done, len(conversations))
    return dict(added)


def _read(path: Path) -> list[Conversation]:
    """A conversation without an `id` is named after its file and its position there."""
    values = read_values(path)
    if _is_message(values[0].data):
        listed = [_checked(value.data, value.place) for value in values]
        return [Conversation(values[0].place, path.stem, listed)]
    found = [each for value in values for each in _unwrap(value)]
    if not found:
        raise Invalid(f"{path}: it holds no conversation")
    return [
        _conversation(value, path.stem if len(found) == 1 else f"{path.stem}-{position}")
        for position, value in enumerate(found, 1)
    ]


def _unwrap(value: Value) -> Iterator[Value]:
    data = value.data
    if isinstance(data, dict) and "messages" not in data and "conversations" in data:
        data = data["conversations"]
    if isinstance(data, list) and not (data and _is_message(data[0])):
        for position, item in enumerate(data, 1):
            yield Value(f"{value.place}, conversation {position}", item)
    else:
        yield Value(value.place, data)


def _conversation(value: Value, default_name: str) -> Conversation:
    place, data = value
    data = {"messages": data} if isinstance(data, list) else data
    if not isinstance(data, dict) or not isinstance(data.get("messages"), list):
        raise Invalid(
            f"{place}: expected a conversation: an object with a list of 'messages', "
            "or a list of messages that each have a 'role'"
        )
    name = data.get("id")
    if name is not None and (name == "" or type(name) not in (str, int)):
        raise Invalid(f"{place}: a conversation's 'id' must be some text or a whole number")
    listed = [_checked(m, f"{place}, message {n}") for n, m in enumerate(data["messages"], 1)]
    # Anthropic's format keeps the system prompt beside the messages. A replay needs it among them.
    if data.get("system"):
        listed.insert(0, _checked({"role": "system", "content": data["system"]}, place))
    return Conversation(place, default_name if name is None else str(name), listed)


def _is_message(data: Any) -> bool:
    return isinstance(data, dict) and "messages" not in data and ("role" in data or "type" in data)


def _checked(message: Any, place: str) -> Message:
    try:
        messages.check(message)
        size = len(codec.encode(message))
    except Invalid as error:
        raise Invalid(f"{place}: {error}") from None
    except UnicodeError:
        raise Invalid(f"{place}: it holds a lone surrogate, which is not Unicode") from None
    if size > limits.RECORD_BYTES:
        raise Invalid(
            f"{place}: it has {size:,} bytes, and a turn may have {limits.RECORD_BYTES:,}"
        )
    _check_understood(message, place)
    return dict(message)


def _check_understood(message: Message, place: str) -> None:
    """A misread role gives a turn the wrong edges, and a misread call hides an action."""
    if message.get("role") not in (None, *_ROLES):
        raise Invalid(f"{place}: the role {message['role']!r} is none of {', '.join(_ROLES)}")
    listed, blocks = message.get("tool_calls") or [], message.get("content")
    parts = [message, *(blocks if isinstance(blocks, list) else ())]
    calls = [
        p for p in parts if isinstance(p, dict) and p.get("type") in ("tool_use", "function_call")
    ]
    if not isinstance(listed, list) or not all(map(messages.as_call, [*listed, *calls])):
        raise Invalid(f"{place}: a tool call has no name, or is in a format that is not known")


def _distinct(conversations: list[Conversation]) -> list[Conversation]:
    """Of two with one name, the longer stands for both if it begins as the shorter does."""
    by_name: dict[str, Conversation] = {}
    for new in conversations:
        old = by_name.setdefault(new.name, new)
        shorter, longer = sorted((old, new), key=lambda each: len(each.messages))
        if longer.messages[: len(shorter.messages)] != shorter.messages:
            raise Invalid(
                f"{new.place}: another conversation, at {old.place}, is also named {new.name!r}; "
                "give each its own 'id'"
            )
        by_name[new.name] = longer
    return list(by_name.values())


def _send(
    space: rescind.Space, conversation: Conversation, options: Options, *, dry_run: bool
) -> commands.Imported:
    tools = {call.tool for message in conversation.messages for call in messages.calls(message)}
    patterns = {Effect.REVERSIBLE: options.reversible_tools, Effect.READ: options.read_tools}
    effects = {
        tool: effect
        for effect, listed in patterns.items()
        for tool in tools
        if any(fnmatchcase(tool, pattern) for pattern in listed)
    }
    try:
        return space.import_transcript(
            conversation.name,
            conversation.messages,
            agent=options.agent,
            owner=options.owner,
            effects=effects,
            failed_prefix=options.failed_prefix,
            dry_run=dry_run,
        )
    except Invalid as error:
        raise Invalid(f"{conversation.place}: {conversation.name!r}: {error}") from None
