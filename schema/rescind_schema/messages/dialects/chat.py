"""OpenAI's chat completions, and the plain role and content that most other APIs take too."""

from collections.abc import Collection, Sequence
from typing import Any

from rescind_schema.messages.dialects.dialect import (
    Call,
    Dialect,
    Message,
    Part,
    Result,
    as_id,
    new_call,
    plain,
    spoken,
    tag,
    unspoken,
    without_thinking,
)

#: Each role of a message, and what it counts as.
ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}


class Chat(Dialect):
    """Calls are in an assistant's `tool_calls`, and each result is a message of role "tool"."""

    name = "chat"
    result_blocks: Collection[str] = ("text",)

    def recognises(self, message: Message) -> bool:
        return bool(message.get("tool_calls")) or _answers(message, "tool")

    def accepts(self, message: Message) -> bool:
        return self.role(message) is not None

    def role(self, message: Message) -> str | None:
        return ROLES.get(tag(message, "role"))

    def said(self, message: Message) -> list[str]:
        if self.role(message) == "tool":
            return []
        return spoken(message.get("content")) + spoken(message.get("refusal"))

    def unsaid(self, message: Message) -> list[str]:
        return [] if self.role(message) == "tool" else unspoken(message.get("content"))

    def as_call(self, item: Part) -> Call | None:
        if isinstance(function := item.get("function"), dict):
            return new_call(item.get("id"), function.get("name"), function.get("arguments"), "chat")
        if isinstance(custom := item.get("custom"), dict):
            return new_call(item.get("id"), custom.get("name"), custom.get("input"), "chat")
        return None

    def calls(self, message: Message) -> list[Call | None]:
        listed = message.get("tool_calls") or []
        items = listed if isinstance(listed, list) else [None]
        return [self.as_call(item) if isinstance(item, dict) else None for item in items]

    def results(self, message: Message) -> list[Result]:
        if tag(message, "role") != "tool":
            return []
        ids = message.get("tool_call_ids")  # SWE-agent's spelling.
        if "tool_call_id" in message or not (ids and isinstance(ids, list)):
            ids = [message.get("tool_call_id")]
        return [Result(as_id(each), message.get("content"), False) for each in ids]

    def say(self, role: str, text: str, calls: Sequence[Call] = ()) -> list[Message]:
        if not calls:
            return [{"role": role, "content": text}]
        listed = [{"id": c.id, "type": "function", "function": _function(c)} for c in calls]
        return [{"role": role, "content": text or None, "tool_calls": listed}]

    def asking(self, item: Part) -> Message:
        return {"role": "assistant", "content": None, "tool_calls": [item]}

    def answer(self, call: Call, content: Any, error: bool) -> Message:
        return {"role": "tool", "tool_call_id": call.id, "content": content}

    def unbound(self, message: Message) -> Message | None:
        return without_thinking(message)


class Functions(Chat):
    """The older form: one `function_call` a message, answered by the function's name."""

    name = "function"
    result_blocks = ()

    def recognises(self, message: Message) -> bool:
        return isinstance(message.get("function_call"), dict) or _answers(message, "function")

    def as_call(self, item: Part) -> Call | None:
        return None

    def calls(self, message: Message) -> list[Call | None]:
        if not isinstance(call := message.get("function_call"), dict):
            return []
        return [new_call(call.get("name"), call.get("name"), call.get("arguments"), self.name)]

    def results(self, message: Message) -> list[Result]:
        if tag(message, "role") != "function":
            return []
        return [Result(as_id(message.get("name")), message.get("content"), False)]

    def say(self, role: str, text: str, calls: Sequence[Call] = ()) -> list[Message]:
        if len(calls) != 1:
            return super().say(role, text, calls)
        return [{"role": role, "content": text or None, "function_call": _function(calls[0])}]

    def answer(self, call: Call, content: Any, error: bool) -> Message:
        return {"role": "function", "name": call.tool, "content": content}


def _answers(message: Message, role: str) -> bool:
    """Dialects with `parts` use the same roles."""
    return tag(message, "role") == role and ("content" in message or "parts" not in message)


def is_plain(message: Message) -> bool:
    """Whether the message is a role and a text, and nothing else."""
    return message.keys() == {"role", "content"} and isinstance(message["content"], str)


def _function(call: Call) -> Part:
    return {"name": call.tool, "arguments": plain(call.arguments)}
