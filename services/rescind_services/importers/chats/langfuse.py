"""Langfuse's observations, from its API or an export. Their input and output may be any JSON."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from rescind_schema import messages
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_schema.messages.dialects.dialect import new_call, objects, tag
from rescind_schema.values import snake_case
from rescind_services.importers.chats import Conversation, File, convert, spans, time_of, unread
from rescind_services.importers.jsonfiles import Value

_READ = ("GENERATION", "TOOL")
_OTHERS = ("SPAN", "EVENT", "AGENT", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")
_TYPES = _READ + _OTHERS


class _Observation(Struct):
    type: str
    id: str | None = None
    trace_id: str | None = None
    session_id: str | None = None
    name: str | None = None
    start_time: Any = None
    end_time: Any = None
    level: str | None = None
    status_message: str | None = None
    input: Any = None
    output: Any = None


def recognises(file: File) -> bool:
    """Whether the file holds observations, on their own or within their traces."""
    return any(tag(each) in _TYPES for each in objects([e.data for e in _observations(file)]))


def read(files: Sequence[File], left_out: Counter[str]) -> Iterator[Conversation]:
    """Generations and tools' runs, joined by their session or else their trace."""
    found = []
    for file in files:
        for place, data in _observations(file):
            # The API writes camel case, and the Python client and the exports to storage do not.
            fields = convert(Value(place, data), dict[str, Any])
            spelt = {snake_case(name): value for name, value in fields.items()}
            seen = convert(Value(place, spelt), _Observation)
            if seen.type in _READ:
                found.append(_span(seen, place, file))
            elif seen.type in _OTHERS:
                left_out[f"Langfuse observations of type {seen.type}"] += 1
            else:
                raise Invalid(f"{place}: Langfuse has no observation of type {seen.type!r:.60}")
    if not found:
        raise Invalid(f"{files[0].path}: no Langfuse observation is a GENERATION or a TOOL")
    return spans.conversations(found)


def _observations(file: File) -> Iterator[Value]:
    for place, data in file.entries("data"):
        if isinstance(data, dict) and isinstance(data.get("observations"), list):
            session = {"sessionId": data.get("sessionId", data.get("session_id"))}
            for number, each in enumerate(data["observations"], 1):
                given = each | session if isinstance(each, dict) else each
                yield Value(f"{place}, observation {number}", given)
        else:
            yield Value(place, data)


def _span(seen: _Observation, place: str, file: File) -> spans.Span:
    common: dict[str, Any] = {
        "place": place,
        "id": seen.id,
        "trace": seen.trace_id or file.path.stem,
        "conversation": seen.session_id,
        "start": time_of(seen.start_time, place),
        "end": time_of(seen.end_time, place),
    }
    if seen.type == "GENERATION":
        if seen.input is None and seen.output is None:
            raise Invalid(f"{place}: it has no input or output; export those fields too")
        given, made = _said(seen.input, "user", place), _said(seen.output, "assistant", place)
        return spans.Generation(**common, given=given, made=made)
    arguments = _parsed(seen.input)
    if isinstance(arguments, dict) and arguments.get("args") == [] and "kwargs" in arguments:
        arguments = arguments["kwargs"]  # How the `observe` decorator records a call.
    if (call := new_call("", seen.name, arguments, spans.DIALECT)) is None:
        raise Invalid(f"{place}: a tool's observation has no name")
    result = seen.status_message if seen.output is None else seen.output
    return spans.ToolRun(**common, call=call, result=result, failed=seen.level == "ERROR")


def _said(value: Any, role: str, place: str) -> list[Message]:
    """Messages in any dialect as OpenTelemetry's. Any other value is what `role` said."""
    if (parsed := _parsed(value)) is None:
        return []
    if isinstance(parsed, dict):
        choices = [choice.get("message") for choice in objects(parsed.get("choices"))]
        listed = (
            objects(parsed.get("messages")) or objects(choices) or objects(parsed.get("output"))
        )
        parsed = listed or [parsed]
    if not any("role" in item or messages.role(item) for item in objects(parsed)):
        return messages.say(spans.DIALECT, role, messages.plain(value))
    return [written for item in parsed for written in _rewritten(item, place)]


def _rewritten(message: Any, place: str) -> Iterator[Message]:
    # Langfuse's handler for LangChain gives a chat message LangChain's calls, and lists the
    # definitions of the tools as if they were results.
    if isinstance(message, dict) and message.get("role") == "tool":
        if "tool_call_id" not in message and isinstance(message.get("content"), dict):
            return
    elif isinstance(message, dict) and any("args" in c for c in objects(message.get("tool_calls"))):
        message = {"type": "ai", "data": message}
    unread.check(message, place)
    for piece in messages.split(message):
        for result in messages.results(piece):
            call = messages.Call(result.id, "", {}, spans.DIALECT)
            yield messages.answer(call, result.content, error=result.error)
        text, calls = messages.said(piece), messages.calls(piece)
        if text or calls:
            yield from messages.say(spans.DIALECT, messages.role(piece) or "user", text, calls)


def _parsed(value: Any) -> Any:
    """Newer versions of the API give every input and output as JSON text."""
    with suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) else value
    return value
