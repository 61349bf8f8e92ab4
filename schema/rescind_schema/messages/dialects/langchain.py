"""LangChain's messages, in each of the three forms in which it writes them as JSON."""

from collections.abc import Sequence
from typing import Any

from rescind_schema.messages.dialects.chat import ROLES, Chat, Functions
from rescind_schema.messages.dialects.dialect import (
    BLOCKS,
    Call,
    Dialect,
    Message,
    Part,
    Result,
    as_id,
    new_call,
    objects,
    spoken,
    tag,
    unspoken,
    without_thinking,
)

#: Each type of message, and its class.
_CLASSES = {
    "system": "SystemMessage",
    "human": "HumanMessage",
    "ai": "AIMessage",
    "tool": "ToolMessage",
    "chat": "ChatMessage",
}
_TYPES = {name: kind for kind, cls in _CLASSES.items() for name in (kind, cls, f"{cls}Chunk")}
_ROLES = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}
_TYPE_OF_ROLE = {role: kind for kind, role in _ROLES.items()}


class LangChain(Dialect):
    """The form of `message_to_dict`, which `messages_from_dict` reads: a `type` and its `data`."""

    name = "langchain"
    result_blocks = BLOCKS

    def recognises(self, message: Message) -> bool:
        return tag(message) in _TYPES and isinstance(message.get("data"), dict)

    def dump(self, given: Any) -> Message | None:
        if not any(c.__module__ == "langchain_core.messages.base" for c in type(given).__mro__):
            return None
        return {"type": given.type, "data": given.model_dump(mode="json", fallback=repr)}

    def role(self, message: Message) -> str | None:
        kind, fields = self._open(message)
        return ROLES.get(tag(fields, "role")) if kind == "chat" else _ROLES[kind]

    def said(self, message: Message) -> list[str]:
        kind, fields = self._open(message)
        return [] if kind == "tool" else spoken(fields.get("content"))

    def id_of(self, message: Message) -> str:
        return tag(self._open(message)[1], "id")

    def unsaid(self, message: Message) -> list[str]:
        kind, fields = self._open(message)
        return [] if kind == "tool" else unspoken(fields.get("content"))

    def as_call(self, item: Part) -> Call | None:
        return self._call(item) if "args" in item and "name" in item else None

    def calls(self, message: Message) -> list[Call | None]:
        _, fields = self._open(message)
        # A call whose arguments did not parse is sent to the model again, and needs an answer too.
        listed = objects(fields.get("tool_calls")) + objects(fields.get("invalid_tool_calls"))
        if listed or not isinstance(older := fields.get("additional_kwargs"), dict):
            return [self._call(item) for item in listed]
        # Older versions kept only the provider's own form of the calls.
        calls = Chat().calls(older) + Functions().calls(older)
        return [call and call._replace(dialect=self.name) for call in calls]

    def results(self, message: Message) -> list[Result]:
        kind, fields = self._open(message)
        if kind != "tool":
            return []
        failed = fields.get("status") == "error"
        return [Result(as_id(fields.get("tool_call_id")), fields.get("content"), failed)]

    def unnamed(self, message: Message) -> Message:
        lost = dict.fromkeys(("id", "response_metadata", "usage_metadata"))
        kind, fields = self._open(message)
        return self._close(kind, fields | lost)

    def say(self, role: str, text: str, calls: Sequence[Call] = ()) -> list[Message]:
        fields: Part = {"content": text}
        for call in calls:
            kind = "tool_call" if isinstance(call.arguments, dict) else "invalid_tool_call"
            item = {"name": call.tool, "args": call.arguments, "id": call.id, "type": kind}
            fields.setdefault(f"{kind}s", []).append(item)
        return [self._close(_TYPE_OF_ROLE[role], fields)]

    def asking(self, item: Part) -> Message:
        return self._close("ai", {"content": "", "tool_calls": [item]})

    def answer(self, call: Call, content: Any, error: bool) -> Message:
        fields = {"content": content, "tool_call_id": call.id, "name": call.tool}
        return self._close("tool", fields | {"status": "error" if error else "success"})

    def unbound(self, message: Message) -> Message | None:
        kind, fields = self._open(message)
        if (rest := without_thinking(fields)) is fields:
            return message
        return rest and self._close(kind, rest)

    def _call(self, item: Part) -> Call | None:
        return new_call(item.get("id"), item.get("name"), item.get("args"), self.name)

    def _open(self, message: Message) -> tuple[str, Part]:
        return _TYPES[message["type"]], message["data"]

    def _close(self, kind: str, fields: Part) -> Message:
        return {"type": kind, "data": fields}


class Flat(LangChain):
    """The form of `model_dump` and of LangGraph's server, which `convert_to_messages` reads."""

    name = "langchain-flat"

    def recognises(self, message: Message) -> bool:
        kind = tag(message)
        return kind in _TYPES and "content" in message and ("role" not in message or kind == "chat")

    def _open(self, message: Message) -> tuple[str, Part]:
        return _TYPES[message["type"]], message

    def _close(self, kind: str, fields: Part) -> Message:
        return {"type": kind, **fields}


class Serialised(LangChain):
    """The form of `dumpd`, which `load` reads: a class's path and its arguments."""

    name = "langchain-serialised"

    def recognises(self, message: Message) -> bool:
        path = message.get("id")
        named = isinstance(path, list) and bool(path) and str(path[-1]) in _TYPES
        return named and tag(message) == "constructor" and isinstance(message.get("kwargs"), dict)

    def _open(self, message: Message) -> tuple[str, Part]:
        return _TYPES[message["id"][-1]], message["kwargs"]

    def _close(self, kind: str, fields: Part) -> Message:
        path = ["langchain", "schema", "messages", _CLASSES[kind]]
        return {"lc": 1, "type": "constructor", "id": path, "kwargs": fields | {"type": kind}}
