"""Reading chat messages, in OpenAI's chat and Responses formats and in Anthropic's.

A message is stored as given. These functions only look inside it, and pass over what they do
not know.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from rescind_schema.errors import Invalid
from rescind_schema.values import check_json
from rescind_schema.words import Voice

Message = dict[str, Any]


class Call(NamedTuple):
    id: str
    tool: str
    #: A dict, or the model's own text when that was not a JSON object.
    arguments: Any
    #: "chat", "function" (OpenAI's older form), "responses" or "anthropic".
    dialect: str


class Result(NamedTuple):
    id: str
    content: Any
    error: bool


def as_dict(message: Any) -> Message:
    """Take the objects of OpenAI's and Anthropic's clients as well as dicts."""
    if hasattr(message, "model_dump"):
        return cast(Message, message.model_dump(mode="json", exclude_unset=True))
    if not isinstance(message, Mapping):
        raise Invalid(f"a message or a tool call is a dict, not a {type(message).__name__}")
    return dict(message)


def check(message: object) -> None:
    if not isinstance(message, dict):
        raise Invalid(f"a message must be an object, not {type(message).__name__}")
    if not isinstance(message.get("role") or message.get("type"), str):
        raise Invalid("a message needs a 'role' (or, for a Responses item, a 'type')")
    check_json(message, "the message")


def voice(message: Message) -> Voice:
    role = message.get("role")
    if role in ("tool", "function") or results(message):
        return Voice.RESULT
    if role in ("user", "system", "developer"):
        return Voice.INPUT
    # What is not known to come from outside is taken for the model's, and so gets exposures.
    return Voice.MODEL


def is_instruction(message: Message) -> bool:
    return message.get("role") in ("system", "developer")


def is_reply(message: Message) -> bool:
    """Whether the model hands the word back with this message."""
    return message.get("role") == "assistant" and not calls(message)


def as_call(item: Any) -> Call | None:
    """One tool call, in any of the formats."""
    if not isinstance(item, dict):
        return None
    if isinstance(function := item.get("function"), dict):
        return _call(item.get("id"), function.get("name"), function.get("arguments"), "chat")
    if isinstance(custom := item.get("custom"), dict):
        return _call(item.get("id"), custom.get("name"), custom.get("input"), "chat")
    if item.get("type") == "function_call":
        return _call(item.get("call_id"), item.get("name"), item.get("arguments"), "responses")
    if item.get("type") == "tool_use":
        return _call(item.get("id"), item.get("name"), item.get("input"), "anthropic")
    return None


def calls(message: Message) -> list[Call]:
    items = [message, *_objects(message.get("tool_calls")), *_objects(message.get("content"))]
    found = [as_call(item) for item in items]
    if isinstance(old := message.get("function_call"), dict):
        found.append(_call(old.get("name"), old.get("name"), old.get("arguments"), "function"))
    return [call for call in found if call]


def results(message: Message) -> list[Result]:
    if message.get("role") == "tool":
        return [Result(_id(message.get("tool_call_id")), message.get("content"), False)]
    if message.get("role") == "function":
        return [Result(_id(message.get("name")), message.get("content"), False)]
    if message.get("type") == "function_call_output":
        return [Result(_id(message.get("call_id")), message.get("output"), False)]
    return [
        Result(_id(block.get("tool_use_id")), block.get("content"), block.get("is_error") is True)
        for block in _objects(message.get("content"))
        if block.get("type") == "tool_result"
    ]


def asking(call: Call, item: dict[str, Any]) -> Message:
    """The model's message that makes this one call."""
    if call.dialect == "responses":
        return item
    if call.dialect == "anthropic":
        return {"role": "assistant", "content": [item]}
    return {"role": "assistant", "content": None, "tool_calls": [item]}


def answer(call: Call, content: Any, *, error: bool = False) -> Message:
    """The message that gives `content` back to the model, in the format of its call."""
    if call.dialect == "anthropic":
        block = {"type": "tool_result", "tool_use_id": call.id, "content": content}
        return {"role": "user", "content": [block | {"is_error": True} if error else block]}
    if call.dialect == "responses":
        return {"type": "function_call_output", "call_id": call.id, "output": content}
    if call.dialect == "function":
        return {"role": "function", "name": call.tool, "content": content}
    return {"role": "tool", "tool_call_id": call.id, "content": content}


def aside(message: Message) -> Message | None:
    """What a user said beside the tool results of an Anthropic message, as a message."""
    if message.get("role") != "user":
        return None
    rest = [b for b in _objects(message.get("content")) if b.get("type") != "tool_result"]
    return message | {"content": rest} if rest else None


def text(message: Message) -> str:
    """Everything in a message that a person would read or search for."""
    parts = [
        *_strings([message.get(field) for field in ("content", "output", "summary", "refusal")]),
        *(f"{call.tool}({plain(call.arguments)})" for call in calls(message)),
    ]
    return "\n".join(part for part in parts if part)


def content_text(content: Any) -> str:
    return "\n".join(_strings([content]))


def plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _strings(contents: Sequence[Any]) -> Iterator[str]:
    for content in contents:
        if isinstance(content, str):
            yield content
        elif isinstance(content, list):
            yield from _strings(content)
        elif isinstance(content, dict) and "type" in content:
            yield from _strings([content.get(key) for key in ("text", "thinking", "content")])
        elif content is not None:
            yield plain(content)


def _call(call_id: Any, tool: Any, arguments: Any, dialect: str) -> Call | None:
    if not isinstance(tool, str) or not tool:
        return None
    return Call(_id(call_id), tool, _arguments(arguments), dialect)


def _arguments(given: Any) -> Any:
    if given is None or given == "":
        return {}
    if not isinstance(given, str):
        return given
    try:
        parsed = json.loads(given)
        check_json(parsed, "arguments")
        plain(parsed).encode()
    except (ValueError, RecursionError):
        return given
    return parsed if isinstance(parsed, dict) else given


def _id(value: Any) -> str:
    return "" if value is None else str(value)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
