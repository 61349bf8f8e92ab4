"""llama.cpp's server, which has a fixed number of slots, each with the cache of one prompt.

A session keeps its slot until another needs it, and a slot is erased before it changes hands. The
server crops a slot to what it shares with each new prompt, which is how tainted turns are dropped.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from rescind_schema.errors import Error, Invalid, Unavailable
from rescind_schema.messages import Message
from rescind_services.replay.backend import (
    DEFAULT_BATCH,
    CannotGenerate,
    Decoding,
    Fate,
    Reply,
    Request,
    SessionKey,
)
from rescind_services.replay.hosted import DEFAULT_TIMEOUT_SECONDS
from rescind_services.replay.servers import (
    Server,
    Trace,
    is_within,
    probe_text,
    shared_messages,
    trace,
)
from rescind_services.replay.transcript import as_chat

_PROBE_WORDS = 64


@dataclass(eq=False)
class _Slot:
    """`trace` is None when the slot may hold anything, and so has to be erased before any use."""

    number: int
    session: SessionKey | None = None
    trace: Trace | None = ()
    decoding: Decoding = field(default_factory=Decoding)
    busy: bool = False


class LlamaCpp(Server):
    """A `llama-server` that is this worker's alone: all of its slots are erased at the start."""

    mode = "llama.cpp"

    def __init__(
        self,
        url: str,
        model: str | None = None,
        api_key: str | None = None,
        batch: int = DEFAULT_BATCH,
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        #: The longest idle comes first.
        self._slots: list[_Slot] = []
        self._changed = threading.Condition()
        super().__init__(url, model, api_key, batch, timeout)
        self.batch = min(batch, len(self._slots))

    def generate(self, request: Request) -> Reply:
        """One turn, in its session's slot."""
        self._need(request.model)
        asked = trace(request.messages, request.tools)
        with self._changed:
            while (slot := self._free_slot(request.session)) is None:
                self._changed.wait()
            foreign = slot.trace is None or (slot.trace and slot.session != request.session)
            slot.session, slot.decoding, slot.busy = request.session, request.decoding, True
            slot.trace = asked if request.session else None
        with self._holding(slot):
            if foreign:
                self._erase(slot)
            reply = self._complete(request, id_slot=slot.number, cache_prompt=True)
            with self._changed:
                if slot.trace is not None:
                    slot.trace = trace([*request.messages, reply.message], request.tools)
        return reply

    def resident(self) -> list[SessionKey]:
        """The sessions that have a slot."""
        with self._changed:
            return [slot.session for slot in self._slots if slot.session]

    def retain(
        self, session: SessionKey, messages: Sequence[Message], tools: Sequence[Any] = ()
    ) -> Fate:
        """Crop the session's slot. One that is in use is erased when its turn ends."""
        clean = trace(messages, tools)
        with self._changed:
            if (slot := self._slot_of(session)) is None:
                return "not held"
            if slot.trace is not None and is_within(slot.trace, clean):
                return "dropped"
            count = shared_messages(slot.trace or (), clean)
            if slot.busy:
                slot.trace = None
                return "dropped"
            slot.trace, slot.busy = clean[: count + 1] if count else None, True
        with suppress(CannotGenerate), self._holding(slot):
            if count:
                self._crop(slot, as_chat(messages, images=True)[:count], tools)
        if slot.trace is None and slot.session == session:
            raise Unavailable(f"{self._api.name} did not erase a slot")
        return "dropped"

    def close(self) -> None:
        """Erase every slot."""
        with suppress(Error):
            self._erase(*self._slots)
        super().close()

    def _slot_of(self, session: SessionKey | None) -> _Slot | None:
        return next((slot for slot in self._slots if session and slot.session == session), None)

    def _free_slot(self, session: SessionKey | None) -> _Slot | None:
        if own := self._slot_of(session):
            return None if own.busy else own
        idle = [slot for slot in self._slots if not slot.busy]
        return min(idle, key=lambda slot: slot.session is not None, default=None)

    @contextmanager
    def _holding(self, slot: _Slot) -> Iterator[None]:
        """Free a busy slot after the block. If the block failed, its cache is not trusted."""
        try:
            yield
        except BaseException:
            slot.trace = None
            raise
        finally:
            self._release(slot)

    def _release(self, slot: _Slot) -> None:
        with self._changed:
            if slot.trace is not None:
                self._make_idle(slot)
                return
        try:
            with suppress(Error):  # Then it stays marked, and is erased before its next use.
                self._erase(slot)
                with self._changed:
                    slot.session, slot.trace = None, ()
        finally:
            self._make_idle(slot)

    def _make_idle(self, slot: _Slot) -> None:
        with self._changed:
            slot.busy = False
            self._slots.remove(slot)
            self._slots.append(slot)
            self._changed.notify_all()

    def _crop(self, slot: _Slot, chat: list[Message], tools: Sequence[Any]) -> None:
        # The server would take a last turn of the model's as one to go on with.
        closing = [{"role": "user", "content": ""}] if chat[-1]["role"] == "assistant" else []
        decoding = replace(slot.decoding, max_new_tokens=1)
        request = Request(chat + closing, decoding=decoding, tools=tools)
        self._complete(request, id_slot=slot.number, cache_prompt=True)

    def _erase(self, *slots: _Slot) -> None:
        with self._asking(
            "start llama-server with --slot-save-path, without which it cannot erase"
        ):
            for slot in slots:
                self._api.send("POST", f"../slots/{slot.number}", action="erase")

    def _check(self, listed: dict[str, Any]) -> None:
        with self._asking("check that it is a llama-server"):
            self._slots = list(map(_Slot, range(self._api.send("GET", "../props")["total_slots"])))
        self._erase(*self._slots)
        text = probe_text(_PROBE_WORDS)
        # Left to choose a slot, the server copies what that held to a second cache, if it has one.
        for prompt in (text, *("?" for _ in self._slots)):
            self._reused(prompt, cache_prompt=True)
        self._erase(*self._slots)
        kept = self._reused(text, cache_prompt=True)
        self._erase(*self._slots)
        if kept:
            raise Invalid(
                f"{self._api.name} keeps copies of erased slots; start it with --cache-ram 0"
            )
