"""Rebuilds what a space has pending, and produces live sessions' turns."""

import logging
import random
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from msgspec import Struct

import rescind
from rescind._handles.rebuilding import Rebuilding
from rescind.models import Model
from rescind_schema.api.records import Rebuilt, Record, SessionInfo
from rescind_schema.messages import Message, calls, dialect_of, said
from rescind_services.replay.backend import (
    Backend,
    CannotGenerate,
    Decoding,
    Reply,
    Request,
    SessionKey,
)
from rescind_services.replay.framing import Framing
from rescind_services.replay.pending import left_to_rebuild
from rescind_services.replay.scrubbing import Scrubber

#: A rebuild starts again when its session changes under it, but gives way to others after this.
ATTEMPTS = 5
#: What a certificate has room for. The end of a path says the most.
_MODEL_NAME_CHARS = 256
#: Ends the text of a memory that ran into `max_new_tokens`.
_CUT_SHORT = " [cut short]"
#: A graph's thread or an MCP connection. To lift its taint would launder what it still holds.
_HELD_ELSEWHERE = (
    "its context is not in the ledger, so no model can rebuild it; "
    "clear it where it is kept, then name this session to `rescind replay`"
)

_log = logging.getLogger(__name__)


class Outcome(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What became of one tainted session, or of one quarantined memory.

    Attributes:
        space: The name of its space.
        id: The session's or the memory's.
        session: The session's name.
        certificate: Of a session that was rebuilt.
        turns_cut_short: How many of the session's new turns ran into `max_new_tokens`.
        replacement: The record that took a memory's place.
        failure: Why it was not rebuilt.
        retry: Whether the cause of the failure may pass by itself.
    """

    space: str
    id: str
    session: str | None = None
    certificate: Rebuilt | None = None
    turns_cut_short: int = 0
    replacement: str | None = None
    failure: str | None = None
    retry: bool = False


class Worker:
    """Any number may serve one ledger: of two that rebuild a session, one commits.

    Live turns and rebuilt ones are made alike, as a twin needs: with the set-up that the session
    recorded, or else with the worker's own.

    Args:
        ledger: An operator's handle.
        backend: The model. The worker closes it, which gets rid of every cache.
        decoding: For whatever a session did not record.
        tools: The tools' JSON schemas, for a session that recorded no set-up.
        memories: Whether to rebuild quarantined memories too.
        any_model: Use the back end's own model even for a session that recorded another.
    """

    def __init__(
        self,
        ledger: rescind.Ledger,
        backend: Backend,
        decoding: Decoding | None = None,
        *,
        tools: Sequence[dict[str, Any]] = (),
        memories: bool = True,
        any_model: bool = False,
    ) -> None:
        self.ledger, self.backend = ledger, backend
        self._framing, self._memories = Framing(decoding or Decoding(), tools, any_model), memories
        self._scrubber = Scrubber(ledger, backend, self._framing)
        self._pool = ThreadPoolExecutor(backend.batch, "rescind-replay")
        self._closed = False

    @property
    def broken(self) -> bool:
        """Whether its device has failed for good, so that only a restart helps."""
        return getattr(self.backend, "broken", False)

    def model_for(self, space: rescind.Space, chat: rescind.Session) -> Model:
        """A model, from messages to message, whose cache of this session stays resident.

        In the Responses format, a turn of several items is a list.
        """

        def generate(prompt: list[Message]) -> Any:
            reply = self.respond(SessionKey(space.name, chat.id), prompt)
            turn = reply.turn(dialect_of(prompt))
            return turn[0] if len(turn) == 1 else turn

        return generate

    def respond(self, key: SessionKey, messages: Sequence[Message]) -> Reply:
        """A session's next turn."""
        setups = self.ledger.space(key.space).session(key.id).setups()
        request = self._framing.of(setups).request(key, messages)
        reply = self.backend.generate(request)
        # The messages may have been read before a revocation that has already been dealt with.
        self._scrubber.verify(key, request)
        return reply

    def repair(self, space: rescind.Space, *, only: Collection[str] = ()) -> list[Outcome]:
        """Heal the space as its policy says, then rebuild its sessions, and then its memories.

        `only` holds ids. A session without turns has its taint lifted only if it is named there.
        What another worker got to first has no outcome.
        """
        return list(self.repairing(space, only=only))

    def repairing(
        self, space: rescind.Space, *, only: Collection[str] = (), skip: Collection[str] = ()
    ) -> Iterator[Outcome]:
        """As `repair`, less the ids in `skip`, giving each outcome as it comes."""
        sessions, memories = left_to_rebuild(space, only, skip, memories=self._memories)
        # Workers that were woken together then start at different ends.
        random.shuffle(sessions)
        jobs = [self._pool.submit(self._session, space, s, named=bool(only)) for s in sessions]
        for job in as_completed(jobs):
            if outcome := job.result():
                yield outcome
        # In log order, since one memory may be the source of a later one.
        for record in memories:
            if outcome := self._memory(space, record):
                yield outcome

    def close(self) -> None:
        """Rebuilds under way are abandoned, and their sessions stay tainted."""
        self._closed = True
        self._scrubber.close()
        self.backend.close()
        self._pool.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _session(self, space: rescind.Space, info: SessionInfo, *, named: bool) -> Outcome | None:
        key, rebuilding = SessionKey(space.name, info.id), None
        about: dict[str, Any] = {"space": space.name, "id": info.id, "session": info.name}
        try:
            chat = space.session(info.name)
            for _ in range(ATTEMPTS):
                if self._closed or (rebuilding := chat.rebuilding()) is None:
                    return None
                if not (named or chat.turns(1)):
                    raise rescind.Invalid(_HELD_ELSEWHERE)
                if made := self._rebuild(key, rebuilding, self._framing.of(chat.setups())):
                    return Outcome(**about, certificate=made, turns_cut_short=made.turns_cut_short)
            raise rescind.Unavailable("the session kept changing while it was being rebuilt")
        except rescind.NotFound:
            return None  # It was erased meanwhile.
        except Exception as error:  # noqa: BLE001 (one session must hold up no other)
            if self._closed:
                return None
            outcome = _failed(error, about)
            if rebuilding and outcome.failure:
                with suppress(rescind.Unavailable, rescind.NotFound):
                    rebuilding.fail(outcome.failure)
            return outcome
        finally:
            if not self._closed:
                self._scrubber.end(key)

    def _rebuild(self, key: SessionKey, rebuilding: Rebuilding, framing: Framing) -> Rebuilt | None:
        """Make each of the model's turns anew. None if the plan went out of date meanwhile."""
        fate = self._scrubber.begin(key, rebuilding, framing)
        replies: list[Reply] = []
        models: dict[str, None] = {}
        while (prompt := rebuilding.prompt) is not None:
            if self._closed or not self._scrubber.holds(key, rebuilding):
                return None
            if not prompt:
                rebuilding.skip()
                continue
            request = framing.request(key, prompt, rebuilding.messages, rebuilding.draft)
            replies.append(reply := self._usable(replace(request, rebuild=True)))
            models[request.model or self.backend.name] = None
            rebuilding.feed(reply.turn(request.dialect))
        return rebuilding.commit(
            model=", ".join(models or [self.backend.name])[-_MODEL_NAME_CHARS:],
            mode=self.backend.mode,
            tokens_reused=replies[0].reused if replies else 0,
            tokens_recomputed=sum(reply.computed for reply in replies),
            turns_cut_short=sum(reply.truncated for reply in replies),
            cache=fate,
        )

    def _usable(self, request: Request) -> Reply:
        """A turn that says something, and that was not cut off among its tool calls."""
        reply = self.backend.generate(request)
        words, made = said(reply.message).strip(), calls(reply.message)
        if reply.truncated and (made or not words):
            raise CannotGenerate(
                f"the model used up its {request.decoding.max_new_tokens:,} tokens before it had "
                "answered; raise --max-new-tokens, or the limit that the session recorded"
            )
        if not (words or made):
            raise CannotGenerate("the model's turn was empty")
        return reply

    def _memory(self, space: rescind.Space, record: Record) -> Outcome | None:
        def generate(messages: list[Message]) -> Message:
            # What a session wrote goes to no model but that session's.
            setups = space.session(record.session).setups() if record.session else []
            model = setups[-1].model if setups and not self._framing.any_model else None
            reply = self._usable(Request(messages, decoding=self._framing.decoding, model=model))
            words = said(reply.message) + (_CUT_SHORT if reply.truncated else "")
            return {"role": "assistant", "content": words}

        about: dict[str, Any] = {"space": space.name, "id": record.id}
        try:
            replacement = space.rebuild(record, generate)
        except Exception as error:  # noqa: BLE001 (one memory must hold up no other)
            return _failed(error, about)
        return Outcome(**about, replacement=replacement.id) if replacement else None


def _failed(error: Exception, about: dict[str, Any]) -> Outcome:
    if isinstance(error, rescind.Error):
        return Outcome(**about, failure=str(error), retry=isinstance(error, rescind.Unavailable))
    # Another library's message may quote the session, and this one outlives an erasure.
    _log.error("could not rebuild %s", about["id"], exc_info=error)
    return Outcome(**about, failure=f"the worker met {type(error).__name__}; see its log")
