"""Lists of messages in any dialect, as applications and frameworks save them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from rescind_schema import messages
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_schema.messages.dialects.dialect import objects
from rescind_services.importers.chats import Conversation, File, Turn, time_of, unread
from rescind_services.importers.jsonfiles import Value

#: The fields under which a conversation may have its messages.
_LISTS = ("messages", "history", "chat_history", "contents")
#: Those under which it may have its system prompt, as Anthropic's and Gemini's requests do.
_PROMPTS = (
    "system",
    "system_instruction",
    "systemInstruction",
    "system_prompt",
    "systemPrompt",
    "instructions",
)
#: Those under which a file may have its conversations. Letta's are agents.
_WRAPPERS = ("conversations", "agents")
_TIMES = ("timestamp", "created_at")


def recognises(file: File) -> bool:
    """This reader is tried last, so that its errors explain a file that nothing can read."""
    return True


def read(files: Sequence[File], left_out: Counter[str]) -> Iterator[Conversation]:
    """A conversation without an `id` is named after its file and its position there."""
    for file in files:
        if _is_message(file.values[0].data):
            turns = _turns(file.values, left_out)
            yield Conversation(file.values[0].place, file.path.stem, turns)
            continue
        found = [each for value in file.values for each in _unwrap(value, left_out)]
        if not found:
            raise Invalid(f"{file.path}: it holds no conversation")
        for position, value in enumerate(found, 1):
            yield _conversation(value, file.name(position, len(found)), left_out)


def _unwrap(value: Value, left_out: Counter[str]) -> Iterator[Value]:
    data = value.data
    if isinstance(data, dict) and not _list_in(data) and (wrapper := _first(data, _WRAPPERS)):
        left_out.update(value.beside(wrapper))
        data = data[wrapper]
    if isinstance(data, list) and not (data and _is_message(data[0])):
        for position, item in enumerate(data, 1):
            yield Value(f"{value.place}, conversation {position}", item)
    else:
        yield Value(value.place, data)


def _conversation(value: Value, default_name: str, left_out: Counter[str]) -> Conversation:
    place, data = value
    data = {"messages": data} if isinstance(data, list) else data
    if not isinstance(data, dict) or not (field := _list_in(data)):
        unread.refuse_if_named(data, place)
        raise Invalid(
            f"{place}: expected a conversation: an object with a list of 'messages', "
            "or a list of messages that each have a 'role'"
        )
    name = data.get("id")
    if name is not None and (name == "" or type(name) not in (str, int)):
        raise Invalid(f"{place}: a conversation's 'id' must be some text or a whole number")
    values = [Value(f"{place}, message {n}", said) for n, said in enumerate(data[field], 1)]
    prompt = next((each for each in _PROMPTS if data.get(each)), "")
    left_out.update(value.beside(field, prompt, "id"))
    # A replay needs the system prompt among the messages.
    if system := prompt and data[prompt]:
        said = system if isinstance(system, dict) and "parts" in system else {"content": system}
        values.insert(0, Value(place, said | {"role": "system"}))
    turns = _turns(values, left_out)
    return Conversation(place, default_name if name is None else str(name), turns)


def _list_in(data: dict[str, Any]) -> str | None:
    return next((field for field in _LISTS if isinstance(data.get(field), list)), None)


def _first(data: dict[str, Any], fields: tuple[str, ...]) -> str | None:
    return next((field for field in fields if field in data), None)


def _is_message(data: Any) -> bool:
    if not isinstance(data, dict) or "messages" in data or "history" in data:
        return False
    return "role" in data or "type" in data or "parts" in data


def _turns(values: list[Value], left_out: Counter[str]) -> list[Turn]:
    turns = []
    for place, message in values:
        unread.check(message, place)
        turns += [Turn(place, each, _time(each, left_out)) for each in _apart(message)]
    return turns


def _apart(message: Message) -> list[Message]:
    """Some frameworks bundle what has to be revoked, or paired with its call, separately."""
    if message.get("role") == "tool" and (bundled := objects(message.get("tool_responses"))):
        return bundled  # AutoGen
    return messages.split(message) if messages.dialect_of([message]) == "pydantic-ai" else [message]


def _time(message: Message, left_out: Counter[str]) -> datetime | None:
    """No format fixes how these fields are spelt, so one that cannot be read is no error."""
    holders = [*objects(message.get("parts"))[:1], message]
    given = next((each[field] for each in holders for field in _TIMES if each.get(field)), None)
    try:
        return time_of(given, "")
    except Invalid:
        left_out["times that are neither ISO 8601 nor seconds since 1970"] += 1
        return None
