"""Stored messages and tools, in any dialect, as those of OpenAI's chat, which most models take."""

from collections.abc import Iterator, Sequence
from typing import Any

from rescind_schema.messages import (
    Call,
    Message,
    calls,
    content_text,
    results,
    role,
    said,
    say,
    split,
)
from rescind_schema.messages.dialects.dialect import Part, objects, tag

_MEDIA = ("image", "image_url", "audio", "file", "document")


def as_chat(messages: Sequence[Message], *, images: bool = False) -> list[Message]:
    """The messages without their thinking. Their content is a string, unless it holds `images`."""
    chat: list[Message] = []
    for piece in (piece for message in messages for piece in split(message)):
        for converted in _convert(piece, images):
            # Some dialects have a message for each call, where chat has one for the whole turn.
            if calls(converted) and chat and chat[-1]["role"] == "assistant":
                last = chat.pop()
                words = "\n".join(filter(None, (last["content"], converted["content"])))
                converted = assistant(words, [*calls(last), *calls(converted)])
            chat.append(converted)
    return chat


def assistant(words: str, made: Sequence[Call] = ()) -> Message:
    """A model's turn as a chat message."""
    return say("chat", "assistant", words, made)[0]


def functions(tools: Sequence[Part]) -> list[Part]:
    """The name, description and parameters of each tool that the application runs.

    Tools that the provider runs are left out, since a rebuild must cause no effect.
    """
    found = []
    for tool in tools:
        spec = next(iter(objects([tool.get("function")])), tool)
        if (tag(tool) in ("", "function") or "input_schema" in tool) and tag(spec, "name"):
            kept = {
                n: spec[n] for n in ("name", "description", "strict") if spec.get(n) is not None
            }
            schema = spec.get("parameters") or spec.get("input_schema")
            found.append(kept | {"parameters": schema or {"type": "object", "properties": {}}})
    return found


def chat_tools(tools: Sequence[Part]) -> list[Part]:
    """The tools as OpenAI's chat takes them."""
    return [{"type": "function", "function": function} for function in functions(tools)]


def _convert(message: Message, images: bool) -> Iterator[Message]:
    answered, speaker = results(message), role(message) or tag(message, "role")
    for result in answered:
        words = _naming_media(content_text(result.content), _media(result.content))
        yield {"role": "tool", "tool_call_id": result.id, "content": words}
    words, media = said(message), _media(_content(message))
    if answered:
        if not words:
            return
        speaker = "user"
    if made := calls(message):
        yield assistant(words, made)
    elif images and speaker == "user" and (urls := list(filter(None, map(_url, media)))):
        words = _naming_media(words, [block for block in media if not _url(block)])
        parts: list[Part] = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        yield {"role": "user", "content": [{"type": "text", "text": words}] * bool(words) + parts}
    elif speaker and (words or media or "role" in message):
        yield {"role": speaker, "content": _naming_media(words, media)}


def _content(message: Message) -> Any:
    """LangChain keeps a message's fields one level down."""
    fields = objects([message.get("data"), message.get("kwargs"), message])[0]
    return fields.get("content")


def _media(content: Any) -> list[Part]:
    return [block for block in objects(content) if tag(block).removeprefix("input_") in _MEDIA]


def _naming_media(words: str, media: Sequence[Part]) -> str:
    """A model that cannot be shown an image or a file should know that one was there."""
    return "\n".join(filter(None, [words, *(f"[{tag(block)}]" for block in media)]))


def _url(block: Part) -> str:
    """An image's address, or the image itself as a `data:` URL. Empty for anything else."""
    if "image" not in tag(block):
        return ""
    source = objects([block.get("source"), block.get("image_url"), block])[0]
    if data := tag(source, "data") or tag(source, "base64"):
        return f"data:{tag(source, 'media_type') or tag(source, 'mime_type')};base64,{data}"
    return tag(source, "url") or tag(source, "image_url")
