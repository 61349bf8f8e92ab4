"""OpenAI's chat completions, which Gemini, DeepSeek and most servers speak too.

A message that is in this dialect already is sent and stored with all its fields, since providers
keep their thinking and their signatures in fields of their own.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from rescind.models import without_thoughts
from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.messages.dialects.dialect import Part, tag
from rescind_schema.messages.dialects.gemini import UNSIGNED
from rescind_services.replay.backend import CannotGenerate, Reply, Request
from rescind_services.replay.protocols import options
from rescind_services.replay.protocols.protocol import Protocol, check, cost_of
from rescind_services.replay.transcript import as_chat, assistant, chat_tools

_OPTIONS = (
    *("top_p", "top_k", "min_p", "stop", "logit_bias", "response_format", "thinking"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty"),
)
#: Providers put these in a reply, and refuse or ignore them in a request.
_REPLY_ONLY = ("annotations", "parsed")
_SIGNATURES = ("thought_signature", "thoughtSignature")


def _write(request: Request) -> Part:
    decoding = request.decoding
    body = decoding.chosen(*_OPTIONS)
    said = {"reasoning_effort": options.effort(decoding), "verbosity": options.verbosity(decoding)}
    body |= {name: value for name, value in said.items() if value}
    if form := options.output(decoding):
        body["response_format"] = {"type": "json_schema", "json_schema": form}
    if "chat_template_kwargs" in decoding.options:
        body["chat_template_kwargs"] = decoding.switches()
    if tools := chat_tools(request.tools):
        body |= {"tools": tools, **decoding.chosen("parallel_tool_calls")}
        if choice := options.tool_choice(decoding):
            named = {"type": "function", "function": {"name": choice.tool}}
            body["tool_choice"] = named if choice.tool else choice.mode
    turns = _turns(request.messages)
    return body | {
        "messages": [sent for turn in turns for sent in _sent(turn, request.model or "")],
        "max_tokens": decoding.max_new_tokens,
        "temperature": decoding.temperature,
        "seed": decoding.seed,
        "store": False,
    }


def _turns(transcript: Sequence[Message]) -> Iterator[list[Message]]:
    """Each message alone, or with the others that make up one turn of the model."""
    turn: list[Message] = []
    for message in transcript:
        calls_too = turn and messages.role(turn[-1]) == "assistant" and messages.calls(message)
        if turn and not (calls_too or messages.continues(turn[-1], message)):
            yield turn
            turn = []
        turn.append(message)
    yield from filter(None, [turn])


def _sent(turn: list[Message], model: str) -> list[Message]:
    sent = as_chat(turn, images=True)
    if not (sent and sent[-1]["role"] == "assistant"):
        return sent
    if len(turn) == 1 and "role" in turn[0] and messages.dialect_of(turn) == "chat":
        sent = [_with_own_fields(sent[0], turn[0])]
    if made := sent[-1].get("tool_calls"):
        if "gemini" in model.lower() and not _signature(made[0]):
            signed = {"google": {"thought_signature": _signature(turn) or UNSIGNED}}
            sent[-1]["tool_calls"] = [made[0] | {"extra_content": signed}, *made[1:]]
        if "deepseek" in model.lower():
            sent[-1].setdefault("reasoning_content", "\n".join(map(messages.unsaid, turn)).strip())
    return sent


def _with_own_fields(plain: Message, own: Message) -> Message:
    given = {n: v for n, v in own.items() if v not in (None, []) and n not in _REPLY_ONLY}
    return plain | given | {"role": "assistant", "content": plain["content"]}


def _signature(value: Any) -> str:
    """Gemini's, wherever a framework has put it."""
    if isinstance(value, dict):
        if found := next(filter(None, (tag(value, name) for name in _SIGNATURES)), None):
            return found
        value = [item for name, item in value.items() if name not in ("args", "input")]
    return next(filter(None, map(_signature, value)), "") if isinstance(value, list) else ""


def _native(plain: Message, own: Message, dialect: str) -> list[Message]:
    if dialect == "chat":
        return [_with_own_fields(plain, own)]
    if dialect == "gemini" and (signature := _signature(own.get("tool_calls"))):
        (message,) = messages.in_dialect(dialect, plain)
        for part in message["parts"]:
            part |= {"thought_signature": signature} if "thought_signature" in part else {}
        return [message]
    return []


def _read(answer: Any, request: Request) -> Reply:
    choice, usage = answer["choices"][0], answer.get("usage") or {}
    message, ended = choice["message"], choice.get("finish_reason")
    check(refused=bool(message.get("refusal")) or ended == "content_filter")
    if ended in ("abort", "error"):
        raise CannotGenerate("the server gave up half way through the model's turn")
    # A server that has no parser for thinking leaves it in the content.
    words = without_thoughts(messages.said(message))
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    cost = cost_of(usage.get("prompt_tokens"), cached, usage.get("completion_tokens"))
    plain = assistant(words, messages.calls(message))
    native = _native(plain, message, request.dialect)
    return Reply(plain, truncated=ended == "length", native=native, **cost)


CHAT = Protocol("chat/completions", _write, _read, ("temperature", "seed", "store"))
