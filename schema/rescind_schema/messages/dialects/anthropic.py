"""Anthropic's messages, whose content is a list of typed blocks."""

from collections.abc import Sequence
from typing import Any

from rescind_schema.messages.dialects.chat import Chat
from rescind_schema.messages.dialects.dialect import (
    Call,
    Message,
    Part,
    Result,
    as_id,
    new_call,
    objects,
    tag,
)


class Anthropic(Chat):
    """Calls are blocks of an assistant's message, and results are blocks of the user's next."""

    name = "anthropic"
    opens_with_user = True
    result_blocks = ("text", "image", "document")

    def recognises(self, message: Message) -> bool:
        return "stop_reason" in message or any(
            tag(block).endswith(("tool_use", "tool_result", "thinking")) or "source" in block
            for block in objects(message.get("content"))
        )

    def accepts(self, message: Message) -> bool:
        return self.recognises(message) or message.keys() == {"role", "content"}

    def as_call(self, item: Part) -> Call | None:
        return self._call(item) if tag(item) == "tool_use" else None

    def calls(self, message: Message) -> list[Call | None]:
        return [self._call(block) for block in _blocks(message, "tool_use")]

    def results(self, message: Message) -> list[Result]:
        return [_result(block) for block in _blocks(message, "tool_result")]

    def hosted(self, message: Message) -> list[tuple[Call, Result | None]]:
        results = {r.id: r for r in map(_result, _blocks(message, "mcp_tool_result"))}
        calls = map(self._call, _blocks(message, "mcp_tool_use"))
        return [(call, results.get(call.id)) for call in calls if call]

    def say(self, role: str, text: str, calls: Sequence[Call] = ()) -> list[Message]:
        if not calls:
            return super().say(role, text)
        words = [{"type": "text", "text": text}] if text else []
        uses = [
            {"type": "tool_use", "id": c.id, "name": c.tool, "input": c.arguments} for c in calls
        ]
        return [{"role": role, "content": [*words, *uses]}]

    def asking(self, item: Part) -> Message:
        return {"role": "assistant", "content": [item]}

    def answer(self, call: Call, content: Any, error: bool) -> Message:
        block = {"type": "tool_result", "tool_use_id": call.id, "content": content}
        return {"role": "user", "content": [block | {"is_error": True} if error else block]}

    def split(self, message: Message) -> list[Message]:
        if not (results := _blocks(message, "tool_result")):
            return [message]
        rest = [block for block in objects(message["content"]) if tag(block) != "tool_result"]
        contents = [*([block] for block in results), rest]
        return [message | {"content": blocks} for blocks in contents if blocks]

    def join(self, answers: list[Message]) -> list[Message]:
        return [answers[0] | {"content": [block for each in answers for block in each["content"]]}]

    def sendable(self, message: Message) -> Message:
        if "stop_reason" not in message:
            return message
        return {"role": message.get("role"), "content": message.get("content")}

    def _call(self, block: Part) -> Call | None:
        return new_call(block.get("id"), block.get("name"), block.get("input"), self.name)


def _blocks(message: Message, kind: str) -> list[Part]:
    return [block for block in objects(message.get("content")) if tag(block) == kind]


def _result(block: Part) -> Result:
    failed = block.get("is_error") is True
    return Result(as_id(block.get("tool_use_id")), block.get("content"), failed)
