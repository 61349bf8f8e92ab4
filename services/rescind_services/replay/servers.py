"""What the back ends for vLLM, SGLang and llama.cpp share.

Their caches are in another process, so a worker remembers what it has put there: for each session,
a digest of each message.
"""

import hashlib
import json
import secrets
from collections.abc import Sequence
from typing import Any

from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_services.replay.backend import Decoding, Request
from rescind_services.replay.hosted import Hosted
from rescind_services.replay.transcript import as_chat, chat_tools

#: The digest of a prompt's tools, and then of each of its messages.
Trace = tuple[bytes, ...]


class Server(Hosted):
    """A serving engine. It is tried out at once, and refused if its cache does not behave.

    Args:
        url: The server's address, up to and including `/v1`.
        model: For sessions that recorded none. By default, the first that the server lists.
        api_key: The server's key.
        batch: How many turns to ask for at once.
        timeout: How many seconds to wait for one answer.
    """

    def __init__(
        self, url: str, model: str | None, api_key: str | None, batch: int, timeout: float
    ) -> None:
        super().__init__(url, model or "", api_key, batch, timeout=timeout)
        try:
            with self._asking("check the URL"):
                served = self._models()
                self.name = model or list(served)[0]  # noqa: RUF015 (IndexError is reported)
            if self.name not in served:
                raise Invalid(f"{self._api.name} serves {', '.join(served)}, and not {model}")
            self._check(served[self.name])
        except BaseException:
            self._api.close()
            raise

    def _check(self, listed: dict[str, Any]) -> None:
        """Raise `Invalid`, naming the option to start the server with."""
        raise NotImplementedError

    def _reused(self, text: str, **more: Any) -> int:
        """How many tokens of this text the server has in its cache. Afterwards it has them all."""
        probe = Request([{"role": "user", "content": text}], decoding=Decoding(1))
        return self._complete(probe, **more).reused


def probe_text(words: int) -> str:
    """A text of about that many tokens, which no cache has seen."""
    return secrets.token_hex(4) + " word" * words


def trace(messages: Sequence[Message], tools: Sequence[Any]) -> Trace:
    """It is the same in every dialect."""
    parts = [chat_tools(tools), *as_chat(messages, images=True)]
    return tuple(hashlib.sha256(json.dumps(part).encode()).digest() for part in parts)


def shared_messages(held: Trace, clean: Trace) -> int:
    """With how many messages the two prompts begin alike."""
    differences = (at for at, (a, b) in enumerate(zip(held, clean, strict=False)) if a != b)
    return max(next(differences, min(len(held), len(clean))) - 1, 0)


def is_within(held: Trace, clean: Trace) -> bool:
    """Whether all that is held is the beginning of what is clean."""
    return clean[: len(held)] == held
