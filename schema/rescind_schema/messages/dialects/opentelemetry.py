"""The messages of OpenTelemetry's conventions for generative AI: a role, and typed parts."""

from collections.abc import Sequence
from typing import Any

from rescind_schema.messages.dialects.chat import ROLES
from rescind_schema.messages.dialects.dialect import (
    Call,
    Dialect,
    Message,
    Part,
    Result,
    as_id,
    new_call,
    objects,
    strings,
    tag,
)

_THOUGHTS = ("reasoning", "thinking")


class OpenTelemetry(Dialect):
    """What traces hold in `gen_ai.input.messages` and `gen_ai.output.messages`."""

    name = "opentelemetry"

    def recognises(self, message: Message) -> bool:
        return not message.get("content") and any(map(tag, objects(message.get("parts"))))

    def role(self, message: Message) -> str | None:
        # Other formats have typed parts too, and keep their text and calls in other fields.
        foreign = any("text" in p or tag(p).startswith("tool-") for p in objects(message["parts"]))
        return None if foreign else ROLES.get(tag(message, "role"))

    def said(self, message: Message) -> list[str]:
        parts = objects(message["parts"])
        return list(strings(*(part.get("content") for part in parts if tag(part) == "text")))

    def unsaid(self, message: Message) -> list[str]:
        parts = objects(message["parts"])
        thoughts = (part.get("content") for part in parts if tag(part) in _THOUGHTS)
        return list(strings(*thoughts, *(_content(part) for part in parts if part.get("builtin"))))

    def as_call(self, item: Part) -> Call | None:
        if tag(item) != "tool_call":
            return None
        return new_call(item.get("id"), item.get("name"), item.get("arguments"), self.name)

    def calls(self, message: Message) -> list[Call | None]:
        return [self.as_call(part) for part in _parts(message, "tool_call")]

    def results(self, message: Message) -> list[Result]:
        parts = _parts(message, "tool_call_response")
        return [Result(as_id(p.get("id")), _content(p), p.get("is_error") is True) for p in parts]

    def say(self, role: str, text: str, calls: Sequence[Call] = ()) -> list[Message]:
        parts: list[Part] = [{"type": "text", "content": text}] if text or not calls else []
        parts += [
            {"type": "tool_call", "id": call.id, "name": call.tool, "arguments": call.arguments}
            for call in calls
        ]
        return [{"role": role, "parts": parts}]

    def asking(self, item: Part) -> Message:
        return {"role": "assistant", "parts": [item]}

    def answer(self, call: Call, content: Any, error: bool) -> Message:
        part = {"type": "tool_call_response", "id": call.id, "response": content}
        return {"role": "tool", "parts": [part | {"is_error": True} if error else part]}

    def split(self, message: Message) -> list[Message]:
        if not (results := _parts(message, "tool_call_response")):
            return [message]
        rest = [part for part in message["parts"] if part not in results]
        return [message | {"parts": parts} for parts in (*([r] for r in results), rest) if parts]


def _parts(message: Message, kind: str) -> list[Part]:
    """A part that is `builtin` was run by the provider, within the model's turn."""
    return [p for p in objects(message["parts"]) if tag(p) == kind and not p.get("builtin")]


def _content(part: Part) -> Any:
    """The convention says `response`, and Pydantic AI writes `result`."""
    return part.get("response", part.get("result"))
