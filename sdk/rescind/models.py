"""Chat models. A model is any callable from a list of messages to the next message."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

from rescind._client.model_api import ModelApi
from rescind_schema.errors import Invalid
from rescind_schema.extras import require
from rescind_schema.messages import Message, content_text

__all__ = ["ChatEndpoint", "LocalChat", "RequestOptions"]

Model = Callable[[list[Message]], Mapping[str, Any]]

# Enough to ride out a restart or a burst of rate limiting; a completion changes nothing, so
# asking again is safe.
_PAUSES_SECONDS = (0.5, 2.0)
# Some templates open the thought themselves, and one that was cut off is never closed.
_THOUGHTS = re.compile(r"^(?:\s*<think>.*?(?:</think>|\Z)|(?:(?!<think>).)*?</think>)", re.DOTALL)


class RequestOptions(TypedDict, total=False):
    """Fields that a `ChatEndpoint` puts in every request, under the names of OpenAI's API."""

    temperature: float
    """How random the answers are. By default 0. Left out if the model refuses it."""
    top_p: float
    """Sample only from the likeliest tokens that together have this probability."""
    seed: int
    """Makes sampling repeatable. Left out if the model refuses it."""
    max_tokens: int
    """The most tokens in an answer. Sent as `max_completion_tokens` if the model asks for that."""
    max_completion_tokens: int
    """The same, under the name that reasoning models take."""
    reasoning_effort: str
    """How long a reasoning model thinks, such as "low"."""
    stop: str | Sequence[str]
    """Text at which an answer ends."""
    tools: Sequence[Mapping[str, Any]]
    """The schemas of the tools that the model may call."""
    tool_choice: str | Mapping[str, Any]
    """Whether it has to call a tool, or which."""
    response_format: Mapping[str, Any]
    """The form of an answer, such as `{"type": "json_object"}`."""
    metadata: Mapping[str, str]
    """Labels for the server."""
    extra_body: Mapping[str, Any]
    """Any other fields, such as vLLM's `top_k`."""


class ChatEndpoint:
    """A model behind an OpenAI-compatible API, such as vLLM's, Ollama's or llama.cpp's.

    Args:
        url: The part before `/chat/completions`. It has no default, so that memories go only where
            you send them.
        model: The model's name on that server.
        api_key: Sent as a bearer token.
        timeout: How many seconds to wait for one answer.
        **options: Fields for every request, such as `max_tokens`: see `RequestOptions`.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout: float = 120.0,
        **options: Unpack[RequestOptions],
    ) -> None:
        extra = options.pop("extra_body", {})
        self._request = {"model": model, "temperature": 0, **options, **extra}
        if self._request.get("stream"):
            raise Invalid("ChatEndpoint returns whole messages; leave out stream")
        self._api = ModelApi(url, api_key, timeout=timeout, pauses=_PAUSES_SECONDS)

    def __call__(self, messages: Sequence[Mapping[str, Any]]) -> Message:
        """The model's next message.

        Args:
            messages: The conversation so far, in OpenAI's chat format.

        Raises:
            Invalid: The server refused, or the model was stopped before it said anything.
            Unavailable: The server did not answer.
        """
        return self._complete(messages)

    def structured(
        self, messages: Sequence[Mapping[str, Any]], schema: Mapping[str, Any]
    ) -> Message:
        """The model's next message, whose content is JSON that fits a schema.

        Args:
            messages: The conversation so far, in OpenAI's chat format.
            schema: A JSON Schema.

        Raises:
            Invalid: The server cannot follow a schema.
        """
        shape = {"name": "answer", "strict": True, "schema": dict(schema)}
        wanted = {"type": "json_schema", "json_schema": shape}
        return self._complete(messages, response_format=wanted)

    def close(self) -> None:
        """Close its connections."""
        self._api.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _complete(self, messages: Sequence[Mapping[str, Any]], **more: Any) -> Message:
        body = {**self._request, **more, "messages": [dict(one) for one in messages]}
        answer = self._api.complete("chat/completions", body)
        try:
            choice = answer["choices"][0]
            message = dict(choice["message"])
        except (ValueError, LookupError, TypeError):
            raise Invalid(
                f"{self._api.name} did not answer with a chat completion, so check the URL"
            ) from None
        silent = not (message.get("content") or message.get("tool_calls"))
        if silent and (reason := choice.get("finish_reason")) in ("length", "content_filter"):
            advice = "; raise max_tokens" if reason == "length" else ""
            raise Invalid(f"{self._api.name} was stopped ({reason}) before it answered{advice}")
        return message


class LocalChat:
    """A transformers model in this process. It decodes greedily, and needs the `replay` extra.

    Args:
        model: The model's name on Hugging Face, or its folder.
        max_tokens: The most tokens in an answer.
    """

    def __init__(self, model: str, *, max_tokens: int = 256) -> None:
        require("replay", "torch", "transformers")
        import transformers

        library: Any = transformers
        try:
            self._continues = not library.AutoConfig.from_pretrained(model).is_encoder_decoder
            head = "AutoModelForCausalLM" if self._continues else "AutoModelForSeq2SeqLM"
            self._tokenizer = library.AutoTokenizer.from_pretrained(model)
            self._network = getattr(library, head).from_pretrained(model, dtype="float32")
        except (OSError, ValueError) as error:
            raise Invalid(f"could not load the model {model!r}: {error}") from error
        self._max_tokens = max_tokens

    def __call__(self, messages: Sequence[Mapping[str, Any]]) -> Message:
        """The model's next message.

        Args:
            messages: The conversation so far. Only each `role` and the text of `content` are used.
        """
        plain = [
            {"role": one["role"], "content": content_text(one.get("content"))} for one in messages
        ]
        if self._tokenizer.chat_template:
            prompt = self._tokenizer.apply_chat_template(
                plain, add_generation_prompt=True, return_tensors="pt", return_dict=True
            )
        else:
            prompt = self._tokenizer("\n\n".join(m["content"] for m in plain), return_tensors="pt")
        tokens = self._network.generate(**prompt, max_new_tokens=self._max_tokens, do_sample=False)
        reply = tokens[0, prompt["input_ids"].shape[1] if self._continues else 0 :]
        content = self._tokenizer.decode(reply, skip_special_tokens=True)
        return {"role": "assistant", "content": content}


def ask(model: Model, prompt: str) -> str:
    """The text of a model's reply to one prompt; empty if the reply has none."""
    return reply_text(model, [{"role": "user", "content": prompt}])


def reply_text(model: Model, messages: list[Message]) -> str:
    reply = model(messages)
    if not isinstance(reply, Mapping):
        raise Invalid(f"a model returns a message (a mapping), not a {type(reply).__name__}")
    return without_thoughts(content_text(reply.get("content"))).strip()


def without_thoughts(text: str) -> str:
    """A model's text without the `<think>` block that it opens with, if it does."""
    return text[found.end() :].lstrip() if (found := _THOUGHTS.match(text)) else text
