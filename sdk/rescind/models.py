"""Chat models. A model is any callable from a list of messages to the next message."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

from rescind._client.model_api import ModelApi
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message, as_dict, said

__all__ = ["ChatEndpoint", "Model", "RequestOptions"]

Model = Callable[[list[Message]], Any]
"""A chat model: takes messages, and returns the next one in any dialect, or a list of items."""

# Enough to ride out a restart or a burst of rate limiting; a completion changes nothing, so
# asking again is safe.
_PAUSES_SECONDS = (0.5, 2.0)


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


def words_of(reply: Any) -> str:
    """What a model said, in whichever dialect, without its thoughts. Empty if it said nothing."""
    if isinstance(reply, str):
        return without_thoughts(reply).strip()
    items = reply if isinstance(reply, list) else [reply]
    return without_thoughts("\n".join(said(as_dict(item)) for item in items)).strip()


def ask(model: Model, prompt: str) -> str:
    """The words of a model's reply to one prompt."""
    return words_of(model([{"role": "user", "content": prompt}]))


def without_thoughts(text: str) -> str:
    """A model's text without the `<think>` block that it opens with, if it does.

    Some templates open the thought themselves, and one that was cut off is never closed.
    """
    thought, closed, rest = text.partition("</think>")
    if thought.lstrip().startswith("<think>") or (closed and "<think>" not in thought):
        return rest.lstrip()
    return text
