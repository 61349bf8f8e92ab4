"""Messages to tokens and back, through the model's own chat template."""

import hashlib
import json
import re
import threading
from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError

from rescind_schema.messages import Call, Message, calls
from rescind_services.replay.backend import CannotGenerate, Decoding
from rescind_services.replay.fitting import calls_as_text, fit, fixes_for
from rescind_services.replay.replies import parser_for
from rescind_services.replay.transcript import as_chat, assistant, chat_tools

# Shown to a model whose template has no place for tools, in the form that `replies` reads.
_TOOL_GUIDE = (
    "You may call these tools:\n{tools}\nTo call one, write\n"
    '<tool_call>\n{{"name": ..., "arguments": {{...}}}}\n</tool_call>'
)
_REFUSALS = (TemplateError, TypeError, ValueError)


class Template:
    """One model's tokenizer and chat template. Any thread may use it."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        source = str(tokenizer.chat_template)
        self._knows_tools = "tool_calls" in source
        self._parse = parser_for(source)
        self._fixes = fixes_for(self._try, self._knows_tools)
        special = [token for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._special = re.compile("|".join(re.escape(token.content) for token in special))
        # A fast tokenizer raises when two threads use it at once.
        self._lock = threading.Lock()

    def prompt(
        self,
        messages: Sequence[Message],
        tools: Sequence[Any] = (),
        decoding: Decoding | None = None,
    ) -> list[int]:
        """The tokens after which the model speaks."""
        if not (chat := as_chat(messages)):
            raise CannotGenerate("no message is left for the model to answer")
        schemas = chat_tools(tools)
        for schema in schemas:
            schema["function"].setdefault("description", "")  # Some templates cannot do without.
        if schemas and not self._knows_tools:
            chat = _with_tool_guide(chat, schemas)
        variables = decoding.switches() if decoding else {}
        if decoding and decoding.date:
            variables["strftime_now"] = decoding.date.strftime
        try:
            text = self._render(fit(chat, self._fixes), tools=schemas or None, **variables)
        except _REFUSALS as error:
            raise CannotGenerate(
                f"the model's chat template refuses these messages ({type(error).__name__})"
            ) from error
        return self._encode(text)

    def spoken(self, message: Message) -> list[int]:
        """The tokens that the model would have produced to say this."""
        return self._encode("".join(m["content"] for m in calls_as_text(as_chat([message]))))

    def message(self, tokens: Sequence[int], prompt: Sequence[Message]) -> Message:
        """What the model said in these tokens, as a chat message."""
        with self._lock:
            text = self._tokenizer.decode(list(tokens), skip_special_tokens=False)
        words, written = self._parse(text)
        words = self._special.sub("", words)
        made = []
        for place, (tool, arguments) in enumerate(written):
            # A twin must arrive at the same id, since some templates print it.
            digest = hashlib.sha256(json.dumps([len(prompt), place, tool, arguments]).encode())
            made.append(Call(f"call_{digest.hexdigest()[:24]}", tool, arguments, "chat"))
        return assistant(words.strip() if made else words, made)

    def _try(self, chat: list[Message]) -> str:
        try:
            return self._render(chat)
        except _REFUSALS:
            return ""

    def _render(self, chat: list[Message], **variables: Any) -> str:
        text: str = self._tokenizer.apply_chat_template(
            list(map(_for_template, chat)), add_generation_prompt=True, tokenize=False, **variables
        )
        return text

    def _encode(self, text: str) -> list[int]:
        # JSON can carry half of a surrogate pair, which no tokenizer accepts.
        text = text.encode(errors="replace").decode()
        with self._lock:
            return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))


def _for_template(message: Message) -> Message:
    """Templates take a call's arguments as an object, and its message's content as a string."""
    parsed = [
        {"id": c.id, "type": "function", "function": {"name": c.tool, "arguments": c.arguments}}
        for c in calls(message)
    ]
    return (
        message | {"content": message["content"] or "", "tool_calls": parsed} if parsed else message
    )


def _with_tool_guide(chat: list[Message], tools: Sequence[Any]) -> list[Message]:
    guide = _TOOL_GUIDE.format(tools="\n".join(json.dumps(t, ensure_ascii=False) for t in tools))
    if chat[0]["role"] == "system":
        return [{"role": "system", "content": f"{chat[0]['content']}\n\n{guide}"}, *chat[1:]]
    return [{"role": "system", "content": guide}, *chat]
