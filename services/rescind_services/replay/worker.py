"""Rebuilds what a space has pending, and produces live sessions' turns."""

import logging
import random
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any, Self

from msgspec import Struct

import rescind
from rescind.rebuilding import Generate, Rebuilding
from rescind_schema.messages import Message
from rescind_schema.records import Rebuilt, Record, SessionInfo
from rescind_schema.words import Reason
from rescind_services.replay.backend import Backend, Decoding, Reply, Request, SessionKey
from rescind_services.replay.scrubbing import Scrubber

#: A rebuild starts again when its session changes under it, but gives way to others after this.
ATTEMPTS = 5
#: What a certificate has room for. The end of a path says the most.
_MODEL_NAME_CHARS = 256
#: A graph's thread or an MCP connection. To lift its taint would launder what it still holds.
_HELD_ELSEWHERE = (
    "its context is not in the ledger, so no model can rebuild it; "
    "clear it where it is kept, then name this session to `rescind replay`"
)

_log = logging.getLogger(__name__)


class Outcome(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What became of one tainted session, or of one quarantined memory."""

    space: str
    id: str
    session: str | None = None
    certificate: Rebuilt | None = None
    #: How many of the session's new turns ran into `max_new_tokens`.
    turns_cut_short: int = 0
    #: The record that took a memory's place.
    replacement: str | None = None
    failure: str | None = None
    #: Whether the cause of the failure may pass by itself.
    retry: bool = False


def rebuildable(
    space: rescind.Space, only: Collection[str], skip: Collection[str] = (), *, memories: bool
) -> tuple[list[SessionInfo], list[Record]]:
    """The sessions and the memories, of those that are pending, that a worker would take up."""

    def wanted(id_: str) -> bool:
        return id_ not in skip and (not only or id_ in only)

    pending = space.pending()
    tainted = [r for r in pending.quarantined if r.reason is Reason.BAD_PARENT] if memories else []
    return [s for s in pending.sessions if wanted(s.id)], [r for r in tainted if wanted(r.id)]


class Worker:
    """Any number may serve one ledger: of two that rebuild a session, one commits.

    `decoding` and `tools`, the tools' JSON schemas, hold for live turns and for rebuilt ones
    alike, as a twin needs. The worker closes its back end, which zeroes every cache.
    """

    def __init__(
        self,
        ledger: rescind.Ledger,
        backend: Backend,
        decoding: Decoding | None = None,
        *,
        tools: Sequence[dict[str, Any]] = (),
        memories: bool = True,
    ) -> None:
        self.ledger, self.backend = ledger, backend
        self._decoding, self._tools, self._memories = decoding or Decoding(), tools, memories
        self._scrubber = Scrubber(ledger, backend, tools)
        self._pool = ThreadPoolExecutor(backend.batch, "rescind-replay")
        self._closed = False

    def model_for(self, space: rescind.Space, chat: rescind.Session) -> Generate:
        """A model, from messages to message, whose cache of this session stays resident."""
        return lambda messages: self.respond(SessionKey(space.name, chat.id), messages).message

    def respond(self, key: SessionKey, messages: Sequence[Message]) -> Reply:
        reply = self.backend.generate(Request(messages, key, self._decoding, tools=self._tools))
        # The messages may have been read before a revocation that has already been dealt with.
        self._scrubber.verify(key, messages)
        return reply

    def repair(self, space: rescind.Space, *, only: Collection[str] = ()) -> list[Outcome]:
        """Rebuild the space's tainted sessions, then its quarantined memories.

        `only` holds ids. A session without turns has its taint lifted only if it is named there.
        What another worker got to first has no outcome.
        """
        return list(self.repairing(space, only=only))

    def repairing(
        self, space: rescind.Space, *, only: Collection[str] = (), skip: Collection[str] = ()
    ) -> Iterator[Outcome]:
        """As `repair`, less the ids in `skip`, giving each outcome as it comes."""
        sessions, memories = rebuildable(space, only, skip, memories=self._memories)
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
                replies = self._play(key, rebuilding)
                if replies is not None and (certificate := self._commit(rebuilding, replies)):
                    cut_short = sum(reply.truncated for reply in replies)
                    return Outcome(**about, certificate=certificate, turns_cut_short=cut_short)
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

    def _play(self, key: SessionKey, rebuilding: Rebuilding) -> list[Reply] | None:
        """Make each of the model's turns anew. None if the plan went out of date meanwhile."""
        self._scrubber.begin(key, rebuilding)
        replies = []
        while (prompt := rebuilding.prompt) is not None:
            if self._closed or not self._scrubber.holds(key, rebuilding):
                return None
            if not prompt:
                rebuilding.skip()
                continue
            request = Request(prompt, key, self._decoding, rebuilding.draft, self._tools)
            replies.append(self.backend.generate(request))
            rebuilding.feed(replies[-1].message)
        return replies

    def _commit(self, rebuilding: Rebuilding, replies: list[Reply]) -> Rebuilt | None:
        return rebuilding.commit(
            model=self.backend.name[-_MODEL_NAME_CHARS:],
            mode=self.backend.mode,
            tokens_reused=replies[0].reused if replies else 0,
            tokens_recomputed=sum(reply.computed for reply in replies),
        )

    def _memory(self, space: rescind.Space, record: Record) -> Outcome | None:
        def generate(messages: list[Message]) -> Message:
            return self.backend.generate(Request(messages, decoding=self._decoding)).message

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
