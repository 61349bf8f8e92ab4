"""Stored messages, in any of three dialects, as the chat messages that models take; and back.

The dialects are OpenAI's chat completions, OpenAI's response items and Anthropic's content blocks.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from rescind_schema.messages import Message, calls, plain, results

_TOOL_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
_UNSPOKEN_BLOCKS = {"thinking", "redacted_thinking", "reasoning", "tool_use", "tool_result"}


def as_chat(messages: Sequence[Message]) -> list[Message]:
    """The messages as OpenAI chat messages whose content is always a string."""
    return [converted for message in messages for converted in _convert(message)]


def with_calls_as_text(message: Message) -> Message:
    """A chat message with its tool calls written out, for a template that knows none."""
    lines = [message["content"]] if message["content"] else []
    for call in calls(message):
        written = plain({"name": call.tool, "arguments": call.arguments})
        lines.append(f"<tool_call>\n{written}\n</tool_call>")
    return {"role": message["role"], "content": "\n".join(lines)}


def with_parsed_arguments(message: Message) -> Message:
    """A chat message whose tool calls carry objects, as templates that know tools expect."""
    parsed = [
        {"id": c.id, "type": "function", "function": {"name": c.tool, "arguments": c.arguments}}
        for c in calls(message)
    ]
    return {**message, "tool_calls": parsed} if parsed else message


def parse_reply(text: str, prompt: Sequence[Message]) -> Message:
    """The model's text as a chat message, with each well-formed `<tool_call>` lifted out."""
    lifted: list[dict[str, Any]] = []

    def lift(match: re.Match[str]) -> str:
        try:
            written = json.loads(match[1])
        except (ValueError, RecursionError):
            return match[0]
        if not isinstance(written, dict) or not isinstance(written.get("name"), str):
            return match[0]
        arguments = written.get("arguments", {})
        if not isinstance(arguments, dict):
            return match[0]
        # A twin must arrive at the same id, since some templates print it.
        digest = hashlib.sha256(f"{len(prompt)}/{len(lifted)}/{match[1]}".encode()).hexdigest()
        lifted.append(_call(f"call_{digest[:24]}", written["name"], arguments))
        return ""

    remainder = _TOOL_CALL.sub(lift, text)
    if not lifted:
        return {"role": "assistant", "content": text}
    return {"role": "assistant", "content": remainder.strip() or None, "tool_calls": lifted}


def in_dialect_of(reply: Message, prompt: Sequence[Message]) -> Message:
    """A chat reply with its tool calls as Anthropic's blocks, if the prompt has them so."""
    made = calls(reply)
    if not made or all(call.dialect != "anthropic" for m in prompt for call in calls(m)):
        return reply
    text = [{"type": "text", "text": reply["content"]}] if reply.get("content") else []
    uses = [{"type": "tool_use", "id": c.id, "name": c.tool, "input": c.arguments} for c in made]
    return {"role": "assistant", "content": [*text, *uses]}


def _convert(message: Message) -> Iterator[Message]:
    answered, made = results(message), calls(message)
    for result in answered:
        yield {"role": "tool", "tool_call_id": result.id, "content": _text(result.content)}
    role = message.get("role")
    text = _text(message.get("content")) or _text(message.get("refusal"))
    if made:
        written = [_call(call.id, call.tool, call.arguments) for call in made]
        yield {"role": "assistant", "content": text, "tool_calls": written}
    elif role and role not in ("tool", "function") and (text or not answered):
        yield {"role": "system" if role == "developer" else role, "content": text}


def _call(call_id: str, tool: str, arguments: Any) -> dict[str, Any]:
    function = {"name": tool, "arguments": plain(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def _text(content: Any) -> str:
    if content is None:
        return ""
    if isinstance(content, list):
        return "\n".join(text for part in content if (text := _text(part)))
    if isinstance(content, dict) and isinstance(kind := content.get("type"), str):
        if kind in _UNSPOKEN_BLOCKS:
            return ""
        said = content.get("text", content.get("refusal"))
        # A text model cannot see an image or a file, but should know that one was there.
        return said if isinstance(said, str) else f"[{kind}]"
    return plain(content)
