"""Messages to tokens and back, through the model's own chat template."""

import json
import threading
from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError

from rescind_schema.messages import Message
from rescind_services.replay.backend import CannotGenerate
from rescind_services.replay.transcript import (
    as_chat,
    in_dialect_of,
    parse_reply,
    with_calls_as_text,
    with_parsed_arguments,
)

# Shown to a model whose template has no place for tools, in the form that `parse_reply` reads.
_TOOL_GUIDE = (
    "You may call these tools:\n{tools}\nTo call one, write\n"
    '<tool_call>\n{{"name": ..., "arguments": {{...}}}}\n</tool_call>'
)


class Template:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._knows_tools = "tool_calls" in str(tokenizer.chat_template)
        # A fast tokenizer raises when two threads use it at once.
        self._lock = threading.Lock()

    def prompt(self, messages: Sequence[Message], tools: Sequence[Any] = ()) -> list[int]:
        """The tokens after which the model speaks."""
        chat = as_chat(messages)
        if not chat:
            raise CannotGenerate("no message is left for the model to answer")
        if self._knows_tools:
            chat = [with_parsed_arguments(message) for message in chat]
        else:
            chat = _with_tool_guide([with_calls_as_text(message) for message in chat], tools)
        try:
            text = self._tokenizer.apply_chat_template(
                chat, tools=list(tools) or None, add_generation_prompt=True, tokenize=False
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise CannotGenerate(
                f"the model's chat template refuses these messages ({type(error).__name__}); "
                "some templates need user and assistant turns to alternate"
            ) from error
        return self._encode(text)

    def spoken(self, message: Message) -> list[int]:
        """The tokens that the model would have produced to say this."""
        return self._encode("".join(with_calls_as_text(m)["content"] for m in as_chat([message])))

    def message(self, tokens: Sequence[int], prompt: Sequence[Message]) -> Message:
        with self._lock:
            text = self._tokenizer.decode(list(tokens), skip_special_tokens=True)
        return in_dialect_of(parse_reply(text, prompt), prompt)

    def _encode(self, text: str) -> list[int]:
        # JSON can carry half of a surrogate pair, which no tokenizer accepts.
        text = text.encode(errors="replace").decode()
        with self._lock:
            return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))


def _with_tool_guide(chat: list[Message], tools: Sequence[Any]) -> list[Message]:
    if not tools:
        return chat
    guide = _TOOL_GUIDE.format(tools="\n".join(json.dumps(t, ensure_ascii=False) for t in tools))
    if chat[0]["role"] == "system":
        return [{"role": "system", "content": f"{chat[0]['content']}\n\n{guide}"}, *chat[1:]]
    return [{"role": "system", "content": guide}, *chat]
