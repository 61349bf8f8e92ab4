"""Pydantic AI's requests and responses, as its `ModelMessagesTypeAdapter` writes them."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from rescind_schema.messages.dialects.dialect import (
    Call,
    Dialect,
    Message,
    Part,
    Result,
    as_id,
    new_call,
    objects,
    plain,
    tag,
)

_SPOKEN = ("system-prompt", "user-prompt", "text", "speech", "retry-prompt", "retry-feedback")
#: The fields that say what a part says, as opposed to when and in which run.
SAYING = ("part_kind", "content", "transcript", "tool_name", "tool_call_id", "args", "record_id")
#: The providers whose thinking may be Claude's.
_CLAUDE = ("anthropic", "bedrock")


class PydanticAI(Dialect):
    """A request holds prompts and results, and a response holds text and calls."""

    name = "pydantic-ai"

    def recognises(self, message: Message) -> bool:
        parts = message.get("parts")
        return tag(message, "kind") in ("request", "response") and isinstance(parts, list)

    def dump(self, given: Any) -> Message | None:
        if not type(given).__module__.startswith("pydantic_ai."):
            return None
        if getattr(given, "part_kind", None) == "tool-call":
            return _call_part(given.tool_call_id, given.tool_name, given.args)
        if not hasattr(given, "parts"):
            return None
        adapter = import_module("pydantic_ai.messages").ModelMessagesTypeAdapter
        return dict(adapter.dump_python([given], mode="json")[0])

    def role(self, message: Message) -> str | None:
        if message["kind"] == "response":
            return "assistant"
        kinds = set(map(_kind, objects(message["parts"])))
        return "system" if kinds == {"system-prompt"} else "user"

    def said(self, message: Message) -> list[str]:
        parts = [part for part in objects(message["parts"]) if not _is_result(part)]
        return [text for part in parts if _kind(part) in _SPOKEN for text in _texts(part)]

    def unsaid(self, message: Message) -> list[str]:
        parts = [part for part in objects(message["parts"]) if not _is_result(part)]
        others = [part for part in parts if _kind(part) not in _SPOKEN and not _is_mcp(part)]
        return [text for part in others for text in _texts(part)]

    def as_call(self, item: Part) -> Call | None:
        return self._call(item) if _kind(item) == "tool-call" else None

    def calls(self, message: Message) -> list[Call | None]:
        return [self._call(p) for p in objects(message["parts"]) if _kind(p) == "tool-call"]

    def results(self, message: Message) -> list[Result]:
        return [_result(part) for part in objects(message["parts"]) if _is_result(part)]

    def hosted(self, message: Message) -> list[tuple[Call, Result | None]]:
        parts = list(filter(_is_mcp, objects(message["parts"])))
        results = [_result(part) for part in parts if _kind(part) == "builtin-tool-return"]
        calls = [self._call(part) for part in parts if _kind(part) == "builtin-tool-call"]
        by_id = {result.id: result for result in results}
        return [(call, by_id.get(call.id)) for call in calls if call]

    def say(self, role: str, text: str, calls: Sequence[Call] = ()) -> list[Message]:
        if role != "assistant":
            return [
                {"kind": "request", "parts": [{"part_kind": f"{role}-prompt", "content": text}]}
            ]
        parts: list[Part] = [{"part_kind": "text", "content": text}] if text or not calls else []
        parts += [_call_part(call.id, call.tool, call.arguments) for call in calls]
        return [{"kind": "response", "parts": parts}]

    def asking(self, item: Part) -> Message:
        return {"kind": "response", "parts": [item]}

    def answer(self, call: Call, content: Any, error: bool) -> Message:
        part = {"part_kind": "tool-return", "tool_name": call.tool, "tool_call_id": call.id}
        outcome = {"outcome": "failed"} if error else {}
        return {"kind": "request", "parts": [part | {"content": content} | outcome]}

    def split(self, message: Message) -> list[Message]:
        parts = objects(message["parts"])
        alone = [part for part in parts if _is_result(part) or _kind(part) == "system-prompt"]
        if not alone:
            return [message]
        rest = [part for part in parts if part not in alone]
        return [message | {"parts": each} for each in (*([p] for p in alone), rest) if each]

    def essence(self, message: Message) -> Any:
        # A change of tools or settings is noted in a request after that has been recorded.
        parts = (part for part in objects(message["parts"]) if not _kind(part).endswith("-delta"))
        return [message["kind"], *([part.get(field) for field in SAYING] for part in parts)]

    def unbound(self, message: Message) -> Message | None:
        parts = objects(message["parts"])
        bound = [p for p in parts if _kind(p) == "thinking" and p.get("provider_name") in _CLAUDE]
        if not bound:
            return message
        rest = [part for part in parts if part not in bound]
        return message | {"parts": rest} if rest else None

    def _call(self, part: Part) -> Call | None:
        return new_call(
            part.get("tool_call_id"), part.get("tool_name"), part.get("args"), self.name
        )


def _kind(part: Part) -> str:
    return tag(part, "part_kind")


def _is_result(part: Part) -> bool:
    """A prompt to try again answers a call if it names a tool, and otherwise the model's text."""
    retry = _kind(part) == "retry-prompt" and bool(part.get("tool_name"))
    return retry or _kind(part) == "tool-return"


def _is_mcp(part: Part) -> bool:
    return _kind(part).startswith("builtin-") and tag(part, "tool_name").startswith("mcp_server")


def _result(part: Part) -> Result:
    # An interrupted tool may have had its effect, so it must not count as one that had none.
    failed = _kind(part) == "retry-prompt" or part.get("outcome") not in (
        None,
        "success",
        "interrupted",
    )
    return Result(as_id(part.get("tool_call_id")), part.get("content"), failed)


def _call_part(call_id: str, tool: str, arguments: Any) -> Part:
    return {"part_kind": "tool-call", "tool_name": tool, "args": arguments, "tool_call_id": call_id}


def _texts(part: Part) -> list[str]:
    """In a list of content, an object with a `kind` is a medium unless it has content itself."""
    content = part.get("content", part.get("transcript"))
    items = content if isinstance(content, list) else [content]
    items = [i.get("content") if isinstance(i, dict) and "kind" in i else i for i in items]
    return [plain(item) for item in items if item]
