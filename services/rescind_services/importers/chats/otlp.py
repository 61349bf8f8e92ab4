"""OpenTelemetry traces as OTLP JSON, with the attributes of the conventions for generative AI."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from rescind_schema.errors import Invalid
from rescind_schema.messages.dialects.dialect import new_call, objects, tag
from rescind_schema.values import instant
from rescind_services.importers.chats import Conversation, File, convert, spans
from rescind_services.importers.jsonfiles import Value

_MODEL_CALLS = ("chat", "generate_content", "text_completion")
_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
#: The starts of attributes in which other conventions keep a model's messages.
_OTHER_CONVENTIONS = {
    "gen_ai.prompt": "the older gen_ai.prompt attributes",
    "llm.input_messages": "OpenInference's attributes",
    "ai.prompt": "the Vercel AI SDK's attributes",
}
_Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class _Attribute(Struct):
    key: str
    value: "_Any"


class _Array(Struct):
    values: "list[_Any]" = []


class _Object(Struct):
    values: list[_Attribute] = []


class _Any(Struct, rename="camel"):
    string_value: str | None = None
    bytes_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | str | None = None
    array_value: _Array | None = None
    kvlist_value: _Object | None = None


class _Event(Struct):
    attributes: list[_Attribute] = []


class _Span(Struct, rename="camel"):
    trace_id: Annotated[str, Meta(min_length=1)]
    span_id: str
    start_time_unix_nano: _Nanoseconds = 0
    end_time_unix_nano: _Nanoseconds = 0
    attributes: list[_Attribute] = []
    events: list[_Event] = []
    status: dict[str, Any] = {}


class _Scope(Struct):
    spans: list[_Span] = []


class _Resource(Struct, rename="camel"):
    scope_spans: list[_Scope] = []


class _Export(Struct, rename="camel"):
    resource_spans: list[_Resource]


def recognises(file: File) -> bool:
    """Whether the file holds what an OTLP exporter sends, once or once a line."""
    return file.has("resourceSpans")


def read(files: Sequence[File], left_out: Counter[str]) -> Iterator[Conversation]:
    """The spans of one conversation may be in any order, and in several files."""
    found = []
    for entry in (entry for file in files for entry in file.entries()):
        resources = convert(entry, _Export).resource_spans
        for span in (s for r in resources for scope in r.scope_spans for s in scope.spans):
            if step := _step(span, f"{entry.place}, span {span.span_id!r:.40}"):
                found.append(step)
            else:
                left_out["spans that neither call a model nor run a tool"] += 1
    if not found:
        raise Invalid(f"{files[0].path}: no span has {_INPUT}, or is an execute_tool operation")
    return spans.conversations(found)


def _step(span: _Span, place: str) -> spans.Span | None:
    # The messages may be on an event of the span instead.
    said = _fields([*(a for event in span.events for a in event.attributes), *span.attributes])
    operation = tag(said, "gen_ai.operation.name")
    common: dict[str, Any] = {
        "place": place,
        "id": span.span_id,
        "trace": span.trace_id,
        "conversation": tag(said, "gen_ai.conversation.id") or tag(said, "session.id") or None,
        "agent": tag(said, "gen_ai.agent.name") or None,
        "start": _time(span.start_time_unix_nano),
        "end": _time(span.end_time_unix_nano),
    }
    if operation == "execute_tool":
        fields = ("gen_ai.tool.call.id", "gen_ai.tool.name", "gen_ai.tool.call.arguments")
        call_id, tool, arguments = map(said.get, fields)
        if (call := new_call(call_id, tool, arguments, spans.DIALECT)) is None:
            raise Invalid(f"{place}: a tool's span has no gen_ai.tool.name")
        failed = span.status.get("code") in (2, "2", "STATUS_CODE_ERROR")
        result = said.get("gen_ai.tool.call.result")
        return spans.ToolRun(**common, call=call, result=result, failed=failed)
    if operation in (*_MODEL_CALLS, "") and (_INPUT in said or _OUTPUT in said):
        system = _objects(said, "gen_ai.system_instructions", place)
        opening = [{"role": "system", "parts": system}] if system else []
        given = [*opening, *_objects(said, _INPUT, place)]
        made = _objects(said, _OUTPUT, place)
        parts = (part for message in (*given, *made) for part in objects(message.get("parts")))
        if {"type": "text"} in parts:
            raise Invalid(f"{place}: its messages have no text; turn on content capture")
        return spans.Generation(**common, given=given, made=made)
    for prefix, name in _OTHER_CONVENTIONS.items():
        if any(key.startswith(prefix) and key != "gen_ai.prompt.name" for key in said):
            raise Invalid(f"{place}: its messages are in {name}, and only {_INPUT} is read")
    if operation in _MODEL_CALLS:
        raise Invalid(f"{place}: it calls a model and has no {_INPUT}; turn on content capture")
    return None


def _objects(said: dict[str, Any], key: str, place: str) -> list[dict[str, Any]]:
    """An attribute that holds a list of objects, as such or as JSON text."""
    value = said.get(key) or []
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise Invalid(f"{place}: {key} is not JSON; the exporter may have cut it short") from None
    return convert(Value(f"{place}, {key}", value), list[dict[str, Any]])


def _fields(attributes: list[_Attribute]) -> dict[str, Any]:
    return {attribute.key: _plain(attribute.value) for attribute in attributes}


def _plain(value: _Any) -> Any:
    if value.array_value:
        return [_plain(item) for item in value.array_value.values]
    if value.kvlist_value:
        return _fields(value.kvlist_value.values)
    scalars = value.string_value, value.bytes_value, value.bool_value, value.int_value
    return next((scalar for scalar in scalars if scalar is not None), value.double_value)


def _time(nanoseconds: int) -> datetime | None:
    return instant(nanoseconds // 1000) if nanoseconds else None
