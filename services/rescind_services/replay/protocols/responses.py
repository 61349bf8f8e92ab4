"""OpenAI's Responses API, with nothing stored by the provider."""

from typing import Any

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.messages.dialects.dialect import Part, objects, tag
from rescind_services.replay.backend import CannotGenerate, Reply, Request
from rescind_services.replay.protocols import options
from rescind_services.replay.protocols.protocol import Protocol, check, cost_of, joined
from rescind_services.replay.transcript import as_chat, functions


def _write(request: Request) -> Part:
    decoding = request.decoding
    body = decoding.chosen("top_p", "reasoning", "truncation")
    if effort := options.effort(decoding):
        body.setdefault("reasoning", {"effort": effort})
    text = next(iter(objects([decoding.options.get("text")])), {})
    if form := options.output(decoding):
        text = text | {"format": {"type": "json_schema", **form}}
    if verbosity := options.verbosity(decoding):
        text = text | {"verbosity": verbosity}
    if tools := [{"type": "function", "strict": False} | f for f in functions(request.tools)]:
        body |= {"tools": tools, **decoding.chosen("parallel_tool_calls")}
        if choice := options.tool_choice(decoding):
            named = {"type": "function", "name": choice.tool}
            body["tool_choice"] = named if choice.tool else choice.mode
    if request.dialect == "responses":
        items = [_public(messages.sendable(item)) for item in request.messages]
    else:
        items = [i for message in as_chat(request.messages, images=True) for i in _items(message)]
    return (
        body
        | ({"text": text} if text else {})
        | {
            "input": _self_contained(items),
            "max_output_tokens": decoding.max_new_tokens,
            "temperature": decoding.temperature,
            "store": False,
            # With nothing stored, only this carries thinking through a tool loop.
            "include": ["reasoning.encrypted_content"],
        }
    )


def _public(item: Message) -> Message:
    """Without what the Agents SDK adds to an item that came through another API."""
    if "id" in item and not messages.id_of(item):
        private = ("id", "provider_data", "encrypted_content")
        return {name: value for name, value in item.items() if name not in private}
    return {name: value for name, value in item.items() if name != "provider_data"}


def _items(message: Message) -> list[Message]:
    """A chat message as items."""
    if message["role"] == "tool":
        call = messages.Call(message["tool_call_id"], "", {}, "responses")
        return [messages.answer(call, message["content"])]
    if isinstance(message["content"], list):
        return [message | {"content": list(map(_block, message["content"]))}]
    words = message["content"] or ""
    return messages.say("responses", message["role"], words, messages.calls(message))


def _block(part: Part) -> Part:
    if tag(part) == "image_url":
        return {"type": "input_image", "image_url": part["image_url"]["url"]}
    return {"type": "input_text", "text": part["text"]}


def _self_contained(items: list[Message]) -> list[Message]:
    """Without thinking that only the provider's store could resolve, and the ids tied to that."""
    kept = [i for i in items if not messages.is_preamble(i) or i.get("encrypted_content")]
    if len(kept) == len(items):
        return items
    tied = ("message", "function_call", "custom_tool_call")
    return [{k: v for k, v in i.items() if k != "id" or tag(i) not in tied} for i in kept]


def _read(answer: Any, request: Request) -> Reply:
    items, usage = objects(answer["output"]), answer.get("usage") or {}
    reason = (answer.get("incomplete_details") or {}).get("reason")
    blocks = [block for item in items for block in objects(item.get("content"))]
    check(refused=reason == "content_filter" or any(tag(b) == "refusal" for b in blocks))
    if answer["status"] not in ("completed", "incomplete"):
        raise CannotGenerate("the server gave up half way through the model's turn")
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
    cost = cost_of(usage.get("input_tokens"), cached, usage.get("output_tokens"))
    truncated = answer["status"] == "incomplete"
    native = _self_contained(items) if request.dialect == "responses" else ()
    return Reply(joined(items), truncated=truncated, native=native, **cost)


RESPONSES = Protocol("responses", _write, _read, ("temperature", "include"))
