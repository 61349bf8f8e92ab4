"""The back end for a model behind a provider's API, whose cache is out of reach.

New turns keep the session's format, and the thinking that its provider wants back.
OpenAI is told to store nothing.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from rescind._client.model_api import Busy, ModelApi, Refused
from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.messages import Message
from rescind_services.replay import protocols, refusals
from rescind_services.replay.backend import (
    DEFAULT_BATCH,
    CannotGenerate,
    Fate,
    LacksModel,
    Reply,
    Request,
    SessionKey,
)

APIS = ("chat", "openai", "azure", "anthropic")

#: A reasoning model can think for minutes.
DEFAULT_TIMEOUT_SECONDS = 600.0
_PAUSES_SECONDS = (0.5, 2.0)
_KEY_HEADERS = {"azure": "api-key", "anthropic": "x-api-key"}
_HEADERS = {"anthropic": {"anthropic-version": "2023-06-01"}}
_NOT_FOUND = 404
_THINKING = re.compile("thinking|signature|bound")


class Hosted:
    """Rebuilds the transcript alone. It equals a twin's as far as the server is deterministic.

    Args:
        url: The API's address, up to and including `/v1`.
        model: For sessions that recorded none. Others get their own, if the API has it.
        api_key: The provider's key.
        batch: How many turns to ask for at once.
        api: `"chat"` is OpenAI's chat completions, which most servers have. `"openai"` and
            `"azure"` also speak Responses, to the sessions that used it. Or `"anthropic"`.
        timeout: How many seconds to wait for one answer.
    """

    mode = "hosted"

    def __init__(
        self,
        url: str,
        model: str,
        api_key: str | None = None,
        batch: int = DEFAULT_BATCH,
        *,
        api: str = "chat",
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        if api not in APIS:
            raise Invalid(f"api must be one of {', '.join(APIS)}, not {api!r}")
        self.name, self.batch, self._kind = model, batch, api
        self._api = ModelApi(
            url,
            api_key,
            timeout=timeout,
            pauses=_PAUSES_SECONDS,
            key_header=_KEY_HEADERS.get(api, "Authorization"),
            headers=_HEADERS.get(api),
        )
        self._found: set[str] = set()
        #: The models that have refused chat completions, and named the Responses API.
        self._need_responses: set[str | None] = set()
        self._quiet_until = 0.0

    def generate(self, request: Request) -> Reply:
        """One turn, in one request."""
        self._need(request.model)
        return self._complete(request)

    def resident(self) -> list[SessionKey]:
        """Nothing is held here."""
        return []

    def retain(
        self, session: SessionKey, messages: Sequence[Message], tools: Sequence[Any] = ()
    ) -> Fate:
        """What the provider caches expires in its own time."""
        return "out of reach"

    def close(self) -> None:
        """Close its connections."""
        self._api.close()

    def _complete(self, request: Request, **more: Any) -> Reply:
        request = replace(request, model=request.model or self.name)
        with self._asking("check the model's name, and that the session fits its context"):
            try:
                return self._ask(request, more)
            except Refused as refusal:
                if (another_way := self._another_way(request, refusal.said)) is None:
                    raise
                return self._ask(another_way, more)

    def _ask(self, request: Request, more: dict[str, Any]) -> Reply:
        protocol = self._protocol(request)
        body = {"model": request.model, **protocol.write(request), **more}
        return protocol.read(self._api.complete(protocol.path, body, protocol.optional), request)

    def _protocol(self, request: Request) -> protocols.Protocol:
        if self._kind == "anthropic":
            return protocols.ANTHROPIC
        api = (
            "responses" if request.model in self._need_responses else request.api or request.dialect
        )
        return (
            protocols.RESPONSES if self._kind != "chat" and api == "responses" else protocols.CHAT
        )

    def _another_way(self, request: Request, said: str) -> Request | None:
        """For a refusal which shows that the agent asks otherwise than its set-up says."""
        protocol = self._protocol(request)
        if protocol is protocols.ANTHROPIC and request.as_recorded and _THINKING.search(said):
            return replace(request, as_recorded=False)
        if protocol is protocols.CHAT and self._kind != "chat" and "/responses" in said:
            self._need_responses.add(request.model)
            return request
        return None

    def _need(self, model: str | None) -> None:
        """Ask by name first: a session must not be sent to a provider that it was not made with."""
        if model is None or model == self.name or model in self._found:
            return
        with self._asking("check the URL"):
            if not self._has(model):
                raise LacksModel(model)
        self._found.add(model)

    def _has(self, model: str) -> bool:
        if self._kind in ("chat", "openai"):
            return model in self._models()
        try:
            if self._kind == "anthropic":  # Its list leaves out aliases.
                self._api.send("GET", f"models/{quote(model, safe='')}")
            else:  # Azure lists no deployments, but tells a missing one from a bad request.
                self._api.send("POST", protocols.CHAT.path, {"model": model, "messages": []})
        except Refused as refusal:
            return refusal.status != _NOT_FOUND
        return True

    def _models(self) -> dict[str, Any]:
        listed = self._api.send("GET", "models")["data"]
        return {name: each for each in listed for name in (each["id"], *each.get("aliases", ()))}

    @contextmanager
    def _asking(self, advice: str) -> Iterator[None]:
        """Keeps to `Retry-After`, and makes errors fit to be stored in the ledger."""
        if time.monotonic() < self._quiet_until:
            raise Unavailable(f"{self._api.name} has asked for a pause")
        try:
            yield
        except CannotGenerate:
            raise
        except Invalid as error:
            why = refusals.reason(error.said) if isinstance(error, Refused) else ""
            said = ": ".join(filter(None, (_status(error), why)))
            raise CannotGenerate(f"{said}; {advice}") from error
        except Unavailable as error:
            if isinstance(error, Busy):
                self._quiet_until = max(self._quiet_until, time.monotonic() + error.seconds)
            raise Unavailable(_status(error)) from error
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise CannotGenerate(
                f"{self._api.name} answered in another format; check the URL and --api"
            ) from error


def _status(error: Exception) -> str:
    """What follows the status is the server's own text, which may quote the prompt."""
    return str(error).partition(": ")[0]
