"""The back end for a model behind an OpenAI-compatible API, whose cache is out of reach."""

from collections.abc import Sequence
from typing import Any

from rescind.models import ChatEndpoint
from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.messages import Message
from rescind_services.replay.backend import (
    DEFAULT_BATCH,
    CannotGenerate,
    Reply,
    Request,
    SessionKey,
)
from rescind_services.replay.transcript import as_chat, in_dialect_of


class Hosted:
    """Rebuilds the transcript alone. It equals a twin's as far as the server is deterministic."""

    mode = "hosted"

    def __init__(
        self, url: str, model: str, api_key: str | None = None, batch: int = DEFAULT_BATCH
    ) -> None:
        self.name, self.batch = model, batch
        self._url, self._api_key = url, api_key
        self._endpoint().close()  # A malformed URL or key is refused now, not at the first turn.

    def generate(self, request: Request) -> Reply:
        decoding = request.decoding
        options: dict[str, Any] = {"tools": list(request.tools)} if request.tools else {}
        with self._endpoint(
            max_tokens=decoding.max_new_tokens,
            temperature=decoding.temperature,
            seed=decoding.seed,
            **options,
        ) as endpoint:
            try:
                answer = endpoint(as_chat(request.messages))
            except Invalid as error:
                advice = "check the model's name, and that the session fits its context"
                raise CannotGenerate(f"{_status(error)}; {advice}") from error
            except Unavailable as error:
                raise Unavailable(_status(error)) from error
        message: Message = {"role": "assistant", "content": answer.get("content") or ""}
        if answer.get("tool_calls"):
            message |= {"content": answer.get("content"), "tool_calls": answer["tool_calls"]}
        return Reply(in_dialect_of(message, request.messages))

    def resident(self) -> list[SessionKey]:
        return []

    def retain(
        self, session: SessionKey, messages: Sequence[Message], tools: Sequence[Any] = ()
    ) -> None:
        """Nothing is held here. What the server caches is for its operator to clear."""

    def close(self) -> None:
        """No connection outlives a turn."""

    def _endpoint(self, **options: Any) -> ChatEndpoint:
        return ChatEndpoint(self._url, self.name, api_key=self._api_key, **options)


def _status(error: Exception) -> str:
    """What follows the status is the server's own text, which may quote the prompt."""
    return str(error).partition(": ")[0]
