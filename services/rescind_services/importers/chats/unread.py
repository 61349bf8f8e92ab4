"""Refusing what no dialect reads, by the name of what it looks like.

A misread role gives a turn the wrong edges, and a misread call hides an action.
"""

from typing import Any

from rescind_schema import messages
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_schema.messages.dialects.chat import ROLES
from rescind_schema.messages.dialects.dialect import objects, tag

#: Fields that together give a format away.
_FORMATS = {
    ("chat_messages",): "a Claude.ai export",
    ("run_type", "inputs"): "a LangSmith run",
    ("type", "payload"): "a Codex session log",
    ("source", "type", "content"): "an AutoGen AgentChat message",
    ("context", "attributes"): "a span from OpenTelemetry's console exporter (export OTLP JSON)",
    ("resourceLogs",): "OpenTelemetry logs (export the traces)",
    ("toolUse",): "a Bedrock Converse message",
    ("toolResult",): "a Bedrock Converse message",
    ("toolCallId",): "a Vercel AI SDK message",
    ("toolInvocation",): "a Vercel AI SDK message",
    ("toolInvocations",): "a Vercel AI SDK message",
}
#: The fields in which some dialect keeps what a message with a role says.
_READ = {"content", "parts", "tool_calls", "function_call", "refusal"}
#: A block of content that calls a tool, or answers one, has one of these in its type.
_TOOL_WORDS = ("tool", "function")
_READ_BLOCKS = ("tool_use", "tool_result")


def refuse_if_named(data: Any, place: str) -> None:
    """Raise if a value is in a format that is known and not read."""
    for fields, name in _FORMATS.items():
        if isinstance(data, dict) and all(field in data for field in fields):
            raise Invalid(f"{place}: this looks like {name}, which cannot be imported")


def check(message: Any, place: str) -> None:
    """Raise unless a dialect reads the message's role, its text and every call in it."""
    try:
        messages.check(message)
        problem = _problem(message)
    except Invalid as error:
        problem = str(error)
    if isinstance(message, dict):
        for block in objects(message.get("content")) + objects(message.get("parts")):
            refuse_if_named(block, place)
        if problem or "toolInvocations" in message:
            refuse_if_named(message, place)
    if problem:
        raise Invalid(f"{place}: {problem}")


def _problem(message: Message) -> str | None:
    role = message.get("role")
    if messages.role(message) is None:
        if not role:
            return f"no dialect has a message of type {message['type']!r:.60}"
        if tag(message, "role") in ROLES:
            return "its 'parts' are neither Gemini's nor OpenTelemetry's"
        return f"the role {role!r:.60} is none of {', '.join(ROLES)}"
    if not messages.is_known(message):
        return "a tool call has no name, or is in a format that is not known"
    if not role or "type" in message:
        return None
    if not _READ & message.keys() and (others := sorted(message.keys() - {"role", "name"})):
        said = messages.results(message)
        return None if said else f"it has no 'content', and {others[0]!r:.60} is not read instead"
    for kind in map(tag, objects(message.get("content"))):
        if any(word in kind for word in _TOOL_WORDS) and not kind.endswith(_READ_BLOCKS):
            return f"its content has a block of type {kind!r:.60}, which is not read"
    return None
