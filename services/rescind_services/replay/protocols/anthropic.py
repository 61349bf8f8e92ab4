"""Anthropic's Messages API.

Claude's thinking is valid only after the very instructions, tools and messages that it followed.
So it is sent, and stored, only when a request has all those as the session's own agent sends them.
"""

from itertools import takewhile
from typing import Any

from rescind_schema import messages
from rescind_schema.messages import Message, transcripts
from rescind_schema.messages.dialects.dialect import Part, objects, tag
from rescind_services.replay.backend import Reply, Request
from rescind_services.replay.protocols import options
from rescind_services.replay.protocols.protocol import Protocol, check, cost_of, joined
from rescind_services.replay.transcript import as_chat, functions

#: Claude takes no conversation that opens or ends with a turn of its own.
_OPENING = {"role": "user", "content": "(The conversation begins.)"}
_CLOSING = {"role": "user", "content": "Continue."}


def _write(request: Request) -> Part:
    decoding = request.decoding
    body = decoding.chosen("top_p", "top_k", "stop_sequences", "thinking", "output_config")
    if stop := decoding.options.get("stop"):
        body.setdefault("stop_sequences", [stop] if isinstance(stop, str) else stop)
    if form := options.output(decoding):
        config = next(iter(objects([body.get("output_config")])), {})
        schema = {"type": "json_schema", "schema": form["schema"]}
        body["output_config"] = config | {"format": schema}
    if opening := list(takewhile(messages.is_instruction, request.messages)):
        body["system"] = "\n\n".join(map(messages.said, opening))
    if tools := _tools(request):
        body |= {"tools": tools, **_tool_choice(request)}
    # Thinking allows no temperature, and some models allow none beside `top_p`.
    if "temperature" in decoding.options or body.keys().isdisjoint({"thinking", "top_p"}):
        body["temperature"] = decoding.temperature
    return body | {"messages": _turns(request)[0], "max_tokens": decoding.max_new_tokens}


def _tools(request: Request) -> list[Part]:
    """Those that the application runs. One in Anthropic's own form is sent as it is."""
    return [
        tool if "input_schema" in tool else _tool(function)
        for tool in request.tools
        for function in functions([tool])
    ]


def _tool_choice(request: Request) -> Part:
    given = request.decoding.options.get("tool_choice")
    if isinstance(given, dict) and tag(given) in ("auto", "any", "tool", "none"):
        return {"tool_choice": given}
    chosen: Part = {}
    if choice := options.tool_choice(request.decoding):
        mode = "any" if choice.mode == "required" else choice.mode
        chosen = {"type": "tool", "name": choice.tool} if choice.tool else {"type": mode}
    if request.decoding.options.get("parallel_tool_calls") is False and tag(chosen) != "none":
        chosen = {"type": "auto", **chosen, "disable_parallel_tool_use": True}
    return {"tool_choice": chosen} if chosen else {}


def _turns(request: Request) -> tuple[list[Message], bool]:
    """The request's messages, and whether thinking stays valid among them."""
    given = request.messages[sum(1 for _ in takewhile(messages.is_instruction, request.messages)) :]
    if request.dialect == "anthropic":
        own = [messages.sendable(turn) for turn in given]
    else:
        own = list(map(_turn, as_chat(given, images=True)))
    turns = [t | {"role": "user"} if t["role"] == "system" else t for t in own if t["content"]]
    if not turns or turns[0]["role"] != "user":
        turns.insert(0, _OPENING)
    if turns[-1]["role"] != "user":
        turns.append(_CLOSING)
    same = request.as_recorded and turns == own and _tools(request) == list(request.tools)
    return (turns, True) if same else (transcripts.unbound(turns), False)


def _tool(function: Part) -> Part:
    return {"input_schema" if name == "parameters" else name: v for name, v in function.items()}


def _turn(message: Message) -> Message:
    if message["role"] == "tool":
        call = messages.Call(message["tool_call_id"], "", {}, "anthropic")
        return messages.answer(call, message["content"])
    if isinstance(message["content"], list):
        return message | {"content": list(map(_block, message["content"]))}
    made = messages.calls(message)
    return messages.say("anthropic", message["role"], message["content"] or "", made)[0]


def _block(part: Part) -> Part:
    if tag(part) != "image_url":
        return part
    kind, inline, data = part["image_url"]["url"].removeprefix("data:").partition(";base64,")
    source = {"type": "base64", "media_type": kind, "data": data}
    return {"type": "image", "source": source if inline else {"type": "url", "url": kind}}


def _read(answer: Any, request: Request) -> Reply:
    ended, usage = answer["stop_reason"], answer.get("usage") or {}
    check(refused=ended == "refusal")
    turn = {"role": "assistant", "content": objects(answer["content"])}
    cached = usage.get("cache_read_input_tokens") or 0
    fresh = (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0)
    native = [turn] if _turns(request)[1] else messages.unbound(turn)
    return Reply(
        joined([turn]),
        truncated=ended not in ("end_turn", "tool_use", "stop_sequence"),
        native=native if request.dialect == "anthropic" else (),
        **cost_of(fresh + cached, cached, usage.get("output_tokens")),
    )


ANTHROPIC = Protocol("messages", _write, _read, ("temperature",))
