"""A model's raw text as words and tool calls, in the notation of each family of models."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from rescind.models import without_thoughts

#: A tool's name and its arguments.
Written = tuple[str, dict[str, Any]]
Parser = Callable[[str], tuple[str, list[Written]]]

_TAGGED_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
_MISTRAL_THOUGHT = re.compile(r"\[THINK\].*?(?:\[/THINK\]|\Z)", re.DOTALL)
_MISTRAL_CALL = re.compile(r"\s*([^\s\[]+)(?:\[CALL_ID\]\w*)?\[ARGS\](.*)", re.DOTALL)
_HARMONY_MESSAGE = re.compile(
    r"(?:\A|(?<=<\|end\|>))((?:(?!<\|end\|>).)*?)<\|message\|>(.*?)(?:<\|end\|>|\Z)", re.DOTALL
)
_HARMONY_RECIPIENT = re.compile(r"to=(?:functions\.)?([^\s<]+)")


def parser_for(template: str) -> Parser:
    """The parser for the model that has this chat template. A malformed call stays text."""
    if "<|channel|>" in template:
        return _harmony
    if "[TOOL_CALLS]" in template:
        return _mistral
    if "<|start_header_id|>ipython" in template:
        return _llama
    return _tagged


def _tagged(text: str) -> tuple[str, list[Written]]:
    """Qwen's notation, which is also the one taught to a model that has none, such as Gemma 3."""
    lifted: list[Written] = []

    def lift(match: re.Match[str]) -> str:
        lifted.extend(found := _calls(match[1]))
        return "" if found else match[0]

    return _TAGGED_CALL.sub(lift, without_thoughts(text)), lifted


def _llama(text: str) -> tuple[str, list[Written]]:
    """A turn is either words or nothing but calls."""
    words, tagged, rest = text.partition("<|python_tag|>")
    # An answer in JSON may well have a name, so only parameters make it a call.
    found = _calls(rest if tagged else text, "parameters", required=True)
    return (words if tagged else "", found) if found else (text, [])


def _mistral(text: str) -> tuple[str, list[Written]]:
    """Older models write one JSON list of calls, and newer ones a name and arguments for each."""
    words, *parts = _MISTRAL_THOUGHT.sub("", without_thoughts(text)).split("[TOOL_CALLS]")
    lifted: list[Written] = []
    for part in parts:
        named = _MISTRAL_CALL.fullmatch(part)
        lifted += (found := _named(named[1], named[2]) if named else _calls(part))
        words += "" if found else part
    return words, lifted


def _harmony(text: str) -> tuple[str, list[Written]]:
    """gpt-oss writes several messages, each to a channel or to a tool. `analysis` is thinking."""
    words, lifted = [], []
    for header, body in _HARMONY_MESSAGE.findall(text):
        recipient = _HARMONY_RECIPIENT.search(header)
        if recipient and (found := _named(recipient[1], body)):
            lifted += found
        elif "<|channel|>analysis" not in header:
            words.append(body)
    return "\n".join(words), lifted


def _named(tool: str, arguments: str) -> list[Written]:
    values = _values(arguments)
    return [(tool, values[0])] if len(values) == 1 and isinstance(values[0], dict) else []


def _calls(text: str, field: str = "arguments", *, required: bool = False) -> list[Written]:
    """The calls that the text holds as JSON, or none if it holds anything else."""
    items = [item for v in _values(text) for item in (v if isinstance(v, list) else [v])]
    found = [
        (item["name"], arguments)
        for item in items
        if isinstance(item, dict) and isinstance(item.get("name"), str) and item["name"]
        if isinstance(arguments := item.get(field, None if required else {}), dict)
    ]
    return found if len(found) == len(items) else []


def _values(text: str) -> list[Any]:
    """JSON values with only space or semicolons around them."""

    def each(rest: str) -> Iterator[Any]:
        while rest := rest.lstrip("; \n\t\r"):
            value, end = json.JSONDecoder().raw_decode(rest)
            yield value
            rest = rest[end:]

    try:
        return list(each(text))
    except (ValueError, RecursionError):
        return []
