"""A request and its reply in each provider's protocol. Nothing here does I/O."""

from collections.abc import Callable
from itertools import takewhile
from typing import Any, NamedTuple

from rescind.models import without_thoughts
from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.messages.dialects.dialect import Part, objects, tag
from rescind_services.replay.backend import CannotGenerate, Reply, Request
from rescind_services.replay.transcript import as_chat, assistant, chat_tools, functions

_CHAT_OPTIONS = (
    *("top_p", "top_k", "min_p", "stop", "logit_bias", "response_format"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty"),
    *("reasoning_effort", "verbosity"),
)
_TOOL_OPTIONS = ("tool_choice", "parallel_tool_calls")


class Protocol(NamedTuple):
    """How one API is spoken.

    Attributes:
        path: Where requests go, under the API's URL.
        write: Makes the body of a request, all but its model.
        read: Reads the body of the answer. It raises what Python raises if that is malformed.
        optional: The parameters that a request does without if its model refuses them.
    """

    path: str
    write: Callable[[Request], Part]
    read: Callable[[Any, Request], Reply]
    optional: tuple[str, ...]


def _write_chat(request: Request) -> Part:
    decoding = request.decoding
    body = decoding.chosen(*_CHAT_OPTIONS)
    if effort := _effort(request):
        body["reasoning_effort"] = effort
    if "chat_template_kwargs" in decoding.options:
        body["chat_template_kwargs"] = decoding.switches()
    if tools := chat_tools(request.tools):
        body |= {"tools": tools, **decoding.chosen(*_TOOL_OPTIONS)}
    return body | {
        "messages": as_chat(request.messages, images=True),
        "max_tokens": decoding.max_new_tokens,
        "temperature": decoding.temperature,
        "seed": decoding.seed,
        "store": False,
    }


def _read_chat(answer: Any, request: Request) -> Reply:
    choice, usage = answer["choices"][0], answer.get("usage") or {}
    message, ended = choice["message"], choice.get("finish_reason")
    _check(refused=bool(message.get("refusal")) or ended == "content_filter")
    if ended in ("abort", "error"):
        raise CannotGenerate("the server gave up half way through the model's turn")
    # A server that has no parser for thinking leaves it in the content.
    words = without_thoughts(messages.said(message))
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    cost = _cost(usage.get("prompt_tokens"), cached, usage.get("completion_tokens"))
    return Reply(assistant(words, messages.calls(message)), truncated=ended == "length", **cost)


def _write_responses(request: Request) -> Part:
    decoding = request.decoding
    body = decoding.chosen("top_p", "reasoning", "text", "truncation")
    if effort := _effort(request):
        body.setdefault("reasoning", {"effort": effort})
    if tools := [{"type": "function", "strict": False} | f for f in functions(request.tools)]:
        body |= {"tools": tools, **decoding.chosen(*_TOOL_OPTIONS)}
    return body | {
        "input": _self_contained([messages.sendable(item) for item in request.messages]),
        "max_output_tokens": decoding.max_new_tokens,
        "temperature": decoding.temperature,
        "store": False,
        # With nothing stored, this is how thinking gets from one call of a tool loop to the next.
        "include": ["reasoning.encrypted_content"],
    }


def _self_contained(items: list[Message]) -> list[Message]:
    """Without thinking that only the provider's store could resolve, and the ids tied to that."""
    kept = [i for i in items if not messages.is_preamble(i) or i.get("encrypted_content")]
    if len(kept) == len(items):
        return items
    tied = ("message", "function_call", "custom_tool_call")
    return [{k: v for k, v in i.items() if k != "id" or tag(i) not in tied} for i in kept]


def _read_responses(answer: Any, request: Request) -> Reply:
    items, usage = objects(answer["output"]), answer.get("usage") or {}
    reason = (answer.get("incomplete_details") or {}).get("reason")
    blocks = [block for item in items for block in objects(item.get("content"))]
    _check(refused=reason == "content_filter" or any(tag(b) == "refusal" for b in blocks))
    if answer["status"] not in ("completed", "incomplete"):
        raise CannotGenerate("the server gave up half way through the model's turn")
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
    cost = _cost(usage.get("input_tokens"), cached, usage.get("output_tokens"))
    truncated = answer["status"] == "incomplete"
    return Reply(_joined(items), truncated=truncated, native=_self_contained(items), **cost)


def _write_anthropic(request: Request) -> Part:
    decoding = request.decoding
    body = decoding.chosen("top_p", "top_k", "stop_sequences", "thinking", "output_config")
    if opening := list(takewhile(messages.is_instruction, request.messages)):
        body["system"] = "\n\n".join(map(messages.said, opening))
    if tools := list(map(_anthropic_tool, functions(request.tools))):
        body |= {"tools": tools, **decoding.chosen("tool_choice")}
    turns = request.messages[len(opening) :]
    if request.dialect == "anthropic":
        turns = [messages.sendable(turn) for turn in turns]
    else:
        turns = list(map(_anthropic_turn, as_chat(turns, images=True)))
    # Thinking allows no temperature, and some models allow none beside `top_p`.
    if "temperature" in decoding.options or body.keys().isdisjoint({"thinking", "top_p"}):
        body["temperature"] = decoding.temperature
    return body | {
        "messages": [t | {"role": "user"} if t["role"] == "system" else t for t in turns],
        "max_tokens": decoding.max_new_tokens,
    }


def _anthropic_tool(function: Part) -> Part:
    return {"input_schema" if name == "parameters" else name: v for name, v in function.items()}


def _anthropic_turn(message: Message) -> Message:
    if message["role"] == "tool":
        call = messages.Call(message["tool_call_id"], "", {}, "anthropic")
        return messages.answer(call, message["content"])
    if isinstance(message["content"], list):
        return message | {"content": list(map(_anthropic_block, message["content"]))}
    made = messages.calls(message)
    return messages.say("anthropic", message["role"], message["content"] or "", made)[0]


def _anthropic_block(part: Part) -> Part:
    if tag(part) != "image_url":
        return part
    kind, inline, data = part["image_url"]["url"].removeprefix("data:").partition(";base64,")
    source = {"type": "base64", "media_type": kind, "data": data}
    return {"type": "image", "source": source if inline else {"type": "url", "url": kind}}


def _read_anthropic(answer: Any, request: Request) -> Reply:
    ended, usage = answer["stop_reason"], answer.get("usage") or {}
    _check(refused=ended == "refusal")
    turn = {"role": "assistant", "content": objects(answer["content"])}
    cached = usage.get("cache_read_input_tokens") or 0
    fresh = (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0)
    return Reply(
        _joined([turn]),
        truncated=ended not in ("end_turn", "tool_use", "stop_sequence"),
        native=[turn] if request.dialect == "anthropic" else (),
        **_cost(fresh + cached, cached, usage.get("output_tokens")),
    )


def _effort(request: Request) -> Any:
    """How hard to think, under either of OpenAI's two names."""
    options = request.decoding.options
    nested = next((each.get("effort") for each in objects([options.get("reasoning")])), None)
    return options.get("reasoning_effort", nested)


def _joined(turn: list[Message]) -> Message:
    words = "\n".join(filter(None, map(messages.said, turn)))
    return assistant(words, [call for message in turn for call in messages.calls(message)])


def _cost(prompt: int | None, cached: int | None, made: int | None) -> dict[str, Any]:
    prompt, cached, made = (int(count or 0) for count in (prompt, cached, made))
    return {"prompt_tokens": prompt, "reused": cached, "computed": max(prompt - cached, 0) + made}


def _check(*, refused: bool) -> None:
    if refused:
        raise CannotGenerate("the model, or its provider's filter, refused to answer")


CHAT = Protocol("chat/completions", _write_chat, _read_chat, ("temperature", "seed", "store"))
RESPONSES = Protocol("responses", _write_responses, _read_responses, ("temperature", "include"))
ANTHROPIC = Protocol("messages", _write_anthropic, _read_anthropic, ("temperature",))
