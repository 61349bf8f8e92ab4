"""Content as a person reads it: a turn in any dialect, and the place where a ground has a value."""

import re
from collections.abc import Iterator
from typing import Any

from rescind_schema import messages
from rescind_schema.api.queries import Quote, Reading
from rescind_schema.stored.rows import Node
from rescind_streams.rules.context.sources import readable
from rescind_streams.rules.gate.arguments import values_at
from rescind_streams.rules.text.exact import Value
from rescind_streams.state.tables import Tables

#: Where the dialects keep a message's parts, and the fields that say what a part is.
_CONTAINERS = ("content", "parts", "output", "data", "kwargs", "additional_kwargs")
_TAGS = ("type", "part_kind", "kind")
#: For a word in a part's tag, what the part is called.
_KINDS = {
    "thinking": "thinking",
    "reasoning": "thinking",
    "image": "image",
    "screenshot": "image",
    "audio": "audio",
    "video": "video",
    **dict.fromkeys(("file", "document", "binary", "blob", "uri", "media"), "file"),
}
#: The same for the parts that have no tag, by their field.
_FIELDS = {
    **dict.fromkeys(("thought", "reasoning", "reasoning_content"), "thinking"),
    **dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData"), "file"),
    "audio": "audio",
}
#: How much of a ground is quoted on each side of the value, and how much of a value is looked for.
_AROUND_CHARS = 60
_VALUE_CHARS = 80
#: A call may have thousands of grounded values. The later ones are only linked to their grounds.
_MOST_QUOTES = 50


def reading(message: messages.Message, *, whole: bool) -> Reading:
    if not whole:
        return Reading(role=messages.role(message))
    hosted = messages.hosted(message)
    calls = [*messages.calls(message), *(call for call, _ in hosted)]
    results = [*messages.results(message), *(result for _, result in hosted if result)]
    return Reading(
        role=messages.role(message),
        said=messages.said(message),
        unsaid=messages.unsaid(message),
        holds=list(_other_parts(message)),
        calls=[{"tool": call.tool, "arguments": call.arguments} for call in calls],
        results=[{"content": as_text(r.content), "error": r.error} for r in results],
    )


def as_text(content: Any) -> Any:
    """A tool's result: data as it is, and the text of content blocks."""
    return messages.content_text(content) if messages.is_blocks(content) else content


def _other_parts(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _other_parts(item)
    elif isinstance(value, dict):
        tag = " ".join(value[field] for field in _TAGS if isinstance(value.get(field), str))
        words = [] if tag.endswith(("call", "result")) else re.split(r"[ _-]", tag)
        if kind := next((_KINDS[word] for word in words if word in _KINDS), None):
            yield kind
        else:
            yield from dict.fromkeys(kind for field, kind in _FIELDS.items() if value.get(field))
            yield from _other_parts([value.get(field) for field in _CONTAINERS])


def quotes(tables: Tables, action: Node) -> dict[str, Quote]:
    """By path, each grounded value of a call, within the words of its ground."""
    body = tables.body(action)
    values = values_at(body.arguments, ["*"]) if body.grounds else {}
    texts: dict[int, str] = {}
    found = {}
    for path, number in list((body.grounds or {}).items())[:_MOST_QUOTES]:
        if number and number not in texts:
            texts[number] = _words_of(tables, tables.node(number))
        found[path] = _quote(values.get(path), texts.get(number, ""))
    return found


def _words_of(tables: Tables, ground: Node) -> str:
    body = tables.body(ground)
    said = "" if ground.erased else readable(tables, ground)
    return said if body.value is None or not body.text else f"{said} = {messages.plain(body.value)}"


def _quote(value: Any, text: str) -> Quote:
    for spelling in (messages.plain(value), *sorted(Value(value).words)):
        # Its letters and digits, with whatever groups them: 1000 as 1,000. Each try is bounded.
        letters = [re.escape(letter) for letter in spelling if letter.isalnum()]
        end = "" if len(letters) > _VALUE_CHARS else r"(?![a-z\d])"
        pattern = r"(?<![a-z\d])" + r"[\W_]{0,3}".join(letters[:_VALUE_CHARS]) + end
        if letters and (match := re.search(pattern, text, re.IGNORECASE)):
            before, after = text[: match.start()], text[match.end() :]
            return Quote(
                value=value,
                before=f"…{before[-_AROUND_CHARS:]}" if before[_AROUND_CHARS:] else before,
                match=match[0],
                after=_beginning(after),
            )
    return Quote(value=value, before=_beginning(text))


def _beginning(text: str) -> str:
    return f"{text[:_AROUND_CHARS]}…" if text[_AROUND_CHARS:] else text
