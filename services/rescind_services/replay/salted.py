"""vLLM and SGLang, which share a cached prefix only among requests with the same `cache_salt`.

Neither can drop one session's cache, so a worker abandons it. Each session has a random salt that
only this worker knows. Once its cache holds something that was taken back, the salt serves rebuilds
alone, whose prompts are clean. The next live turn gets a new one.
"""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_services.replay.backend import DEFAULT_BATCH, Fate, Reply, Request, SessionKey
from rescind_services.replay.hosted import DEFAULT_TIMEOUT_SECONDS
from rescind_services.replay.servers import (
    Server,
    Trace,
    is_within,
    probe_text,
    shared_messages,
    trace,
)

#: Each server's options for reusing a prefix, and for saying so.
OPTIONS = {
    "vllm": "with --enable-prefix-caching and --enable-prompt-tokens-details",
    "sglang": "with --enable-cache-report and without --disable-radix-cache",
}

# The server will long since have evicted a session that this many others came after.
_REMEMBERED_SESSIONS = 4096
# Only whole blocks are reused, and those of a hybrid model have over a thousand tokens.
_PROBE_WORDS = 2500
# Each of a server's data-parallel replicas has a cache of its own.
_PROBE_TRIES = 9


@dataclass
class _Held:
    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    trace: Trace = ()
    tainted: bool = False


class Salted(Server):
    """A vLLM or SGLang server, as `engine` says. Any number of workers may share one."""

    def __init__(
        self,
        url: str,
        model: str | None = None,
        api_key: str | None = None,
        batch: int = DEFAULT_BATCH,
        *,
        engine: str,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        self.mode = engine
        self._lock = threading.Lock()
        self._sessions: OrderedDict[SessionKey, _Held] = OrderedDict()
        super().__init__(url, model, api_key, batch, timeout)

    def generate(self, request: Request) -> Reply:
        """One turn, under its session's salt."""
        self._need(request.model)
        held = self._hold(request)
        reply = self._complete(request, cache_salt=held.salt)
        # The server caches the reply too, and that alone may be taken back.
        held.trace = trace([*request.messages, reply.message], request.tools)
        return reply

    def resident(self) -> list[SessionKey]:
        """The sessions whose salts are known."""
        with self._lock:
            return list(self._sessions)

    def retain(
        self, session: SessionKey, messages: Sequence[Message], tools: Sequence[Any] = ()
    ) -> Fate:
        """Forget the session's salt, or keep it for rebuilds if some of its cache is clean."""
        clean = trace(messages, tools)
        with self._lock:
            if (held := self._sessions.get(session)) is None:
                return "not held"
            held.tainted |= not is_within(held.trace, clean)
            if not shared_messages(held.trace, clean):
                del self._sessions[session]
        return "abandoned"

    def _hold(self, request: Request) -> _Held:
        if request.session is None:
            return _Held()
        asked = trace(request.messages, request.tools)
        with self._lock:
            held = self._sessions.pop(request.session, None) or _Held()
            # The server keeps every branch, and only the latest is remembered here.
            held.tainted |= not is_within(held.trace, asked)
            if held.tainted and not request.rebuild:
                held = _Held()
            held.trace = asked
            self._sessions[request.session] = held
            if len(self._sessions) > _REMEMBERED_SESSIONS:
                self._sessions.popitem(last=False)
            return held

    def _check(self, listed: dict[str, Any]) -> None:
        context = listed.get("max_model_len") or 2 * _PROBE_WORDS
        text, salt = probe_text(min(_PROBE_WORDS, context // 2)), _Held().salt
        if not any(self._reused(text, cache_salt=salt) for _ in range(_PROBE_TRIES)):
            raise Invalid(f"{self._api.name} reuses no prefix; start it {OPTIONS[self.mode]}")
        if self._reused(text, cache_salt=_Held().salt):
            raise Invalid(
                f"{self._api.name} ignores cache_salt, so sessions would share its cache; "
                "upgrade it, and check --api"
            )
