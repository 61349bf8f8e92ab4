"""One job of a worker: rebuilding a session, with those whose words it needs, or a memory."""

import logging
import threading
from collections import defaultdict
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from msgspec import Struct

import rescind
from rescind._client.channel import Channel
from rescind._handles.rebuilding import Certificate, Rebuilding
from rescind._handles.rebuilds import Rebuilds
from rescind_schema.api import commands, queries
from rescind_schema.api.records import Rebuilt, Record, SessionInfo
from rescind_schema.messages import Message, calls, said
from rescind_services.replay.backend import (
    Backend,
    CannotGenerate,
    Fate,
    LacksModel,
    Reply,
    Request,
    SessionKey,
)
from rescind_services.replay.claims import Claims, Elsewhere
from rescind_services.replay.framing import Framing
from rescind_services.replay.scrubbing import Scrubber

#: What a certificate has room for. The end of a path says the most.
_MODEL_NAME_CHARS = 256
#: Ends the text of a memory that ran into `max_new_tokens`.
_CUT_SHORT = " [cut short]"
#: A graph's thread or an MCP connection. To lift its taint would launder what it still holds.
_HELD_ELSEWHERE = (
    "its context is not in the ledger, so no model can rebuild it; "
    "clear it where it is kept, then name this session to `rescind replay`"
)
_PRIVATE = (
    "its application changes each prompt on its way to the model, so only that can rebuild it, "
    "which it does before the session's next turn"
)
_PRIVATE_MEMORY = (
    "it comes from turns that their application shows a model only after changing them"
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
        elsewhere: The cause is that another worker is at it.
    """

    space: str
    id: str
    session: str | None = None
    certificate: Rebuilt | None = None
    turns_cut_short: int = 0
    replacement: str | None = None
    failure: str | None = None
    retry: bool = False
    elsewhere: bool = False


@dataclass(frozen=True)
class Means:
    """What a worker's jobs share."""

    backend: Backend
    framing: Framing
    scrubber: Scrubber
    claims: Claims
    closed: threading.Event


def rebuild_session(
    means: Means, space: rescind.Space, info: SessionInfo, *, named: bool
) -> list[Outcome]:
    """An outcome for it, unless that is done already, and for each other that was taken up.

    A session that was `named` waits for no other that this worker has no model for.
    """
    outcomes: list[Outcome] = []
    hopeless: set[str] = set()
    while True:
        job = _Sessions(means, space, info, hopeless, named=named)
        error = job.run()
        outcomes += job.successes()
        if error is None or means.closed.is_set():
            return outcomes
        outcomes.append(failure := job.failure(error))
        if job.session == info.id:
            return outcomes
        if failure.retry or (isinstance(error, LacksModel) and not named):
            waits = rescind.Unavailable(f"it needs the words of session {job.session}")
            return [*outcomes, job.failure(error if failure.elsewhere else waits, info.id)]
        # Nobody will rebuild that one, so its words are withdrawn.
        hopeless.add(job.session)


class _Sessions(Rebuilds):
    def __init__(
        self,
        means: Means,
        space: rescind.Space,
        info: SessionInfo,
        hopeless: set[str],
        *,
        named: bool,
    ) -> None:
        channel = space._channel.within(session=info.id)
        super().__init__(channel, lambda *_: {}, lambda awaited: awaited.session not in hopeless)
        self._means, self._space = means, space
        self._named = info.id if named else None
        self._names = {info.id: info.name}
        self._claimed: set[str] = set()
        self._framing = means.framing
        #: By session, over all its passes.
        self._replies: defaultdict[str, list[tuple[str, Reply]]] = defaultdict(list)
        self._fates: dict[str, Fate | None] = {}

    def run(self) -> Exception | None:
        """Returns what stopped it, which was in `session`."""
        try:
            for rebuilding in self:
                self._answer(rebuilding)
        except rescind.NotFound:
            return None  # It was erased meanwhile.
        except Exception as error:  # noqa: BLE001 (one session must hold up no other)
            return error
        finally:
            for session in self._claimed if not self._means.closed.is_set() else ():
                self._means.scrubber.end(SessionKey(self._space.name, session))
                self._means.claims.release(self._space, session)
        return None

    def successes(self) -> list[Outcome]:
        return [
            Outcome(**self._about(id_), certificate=made, turns_cut_short=made.turns_cut_short)
            for id_, made in self.rebuilt.items()
        ]

    def failure(self, error: Exception, session: str | None = None) -> Outcome:
        """Also tells the ledger, for `rescind pending`."""
        outcome = _failed(error, self._about(session or self.session))
        if not outcome.elsewhere:
            with suppress(rescind.Unavailable, rescind.NotFound):
                channel = self._space._channel.within(session=outcome.id)
                channel.send(commands.FailRebuild, cause=outcome.failure)
        return outcome

    def take_turn(self, channel: Channel) -> Generator[Rebuilding, None, queries.Awaited | None]:
        name = self._names.get(self.session, self.session)
        info = self._space._channel.send(queries.GetSession, name=name)
        self._names[self.session] = info.name
        if not info.tainted:
            return None
        self._framing = self._means.framing.of(channel.send(queries.ListSetups))
        if any(setup.private for setup in self._framing.setups):
            raise rescind.Invalid(_PRIVATE)
        if self.session not in self._claimed:
            if self.session != self._named and not channel.send(queries.ListTurns, last=1):
                raise rescind.Invalid(_HELD_ELSEWHERE)
            self._means.claims.take(self._space, self.session)
            self._claimed.add(self.session)
        return (yield from super().take_turn(channel))

    def began(self, rebuilding: Rebuilding) -> None:
        if self._means.closed.is_set():
            raise rescind.Unavailable("the worker has stopped")
        fate = self._means.scrubber.begin(self._key, rebuilding, self._framing)
        self._fates.setdefault(self.session, fate)

    def holds(self, rebuilding: Rebuilding) -> bool:
        return not self._means.closed.is_set() and self._means.scrubber.holds(self._key, rebuilding)

    def certificate(self) -> Certificate:
        backend, made = self._means.backend, self._replies[self.session]
        models = dict.fromkeys(model for model, _ in made)
        replies = [reply for _, reply in made]
        return Certificate(
            model=", ".join(models or [backend.name])[-_MODEL_NAME_CHARS:],
            mode=backend.mode,
            tokens_reused=replies[0].reused if replies else 0,
            tokens_recomputed=sum(reply.computed for reply in replies),
            turns_cut_short=sum(reply.truncated for reply in replies),
            cache=self._fates[self.session],
        )

    @property
    def _key(self) -> SessionKey:
        return SessionKey(self._space.name, self.session)

    def _about(self, id_: str) -> dict[str, Any]:
        return {"space": self._space.name, "id": id_, "session": self._names.get(id_)}

    def _answer(self, rebuilding: Rebuilding) -> None:
        if not (prompt := rebuilding.prompt):
            return rebuilding.skip()
        framing, backend = self._framing.of_agent(rebuilding.agent), self._means.backend
        request = framing.request(self._key, prompt, rebuilding.messages, rebuilding.draft)
        if rebuilding.agent is None:  # It asks for a summary, which is no turn of the agent's.
            decoding = self._means.framing.decoding
            request = replace(request, messages=prompt, tools=(), decoding=decoding, session=None)
        reply = _usable(backend, replace(request, rebuild=True))
        self._replies[self.session].append((request.model or backend.name, reply))
        return rebuilding.feed(reply.turn(request.dialect))


def rebuild_memory(means: Means, space: rescind.Space, record: Record) -> list[Outcome]:
    """No outcome if it cannot be rebuilt yet, or has been."""
    claimed = False

    def generate(messages: list[Message]) -> Message:
        nonlocal claimed
        if not claimed:
            means.claims.take(space, record.id)
            claimed = True
            if space.get(record).state != record.state:
                raise Elsewhere
        # What a session wrote goes to no model but that session's.
        setups = space.session(record.session).setups() if record.session else []
        if any(setup.private for setup in setups):
            raise rescind.Invalid(_PRIVATE_MEMORY)
        model = setups[-1].model if setups and not means.framing.any_model else None
        request = Request(messages, decoding=means.framing.decoding, model=model)
        reply = _usable(means.backend, request)
        words = said(reply.message) + (_CUT_SHORT if reply.truncated else "")
        return {"role": "assistant", "content": words}

    about: dict[str, Any] = {"space": space.name, "id": record.id}
    try:
        replacement = space.rebuild(record, generate)
    except Exception as error:  # noqa: BLE001 (one memory must hold up no other)
        return [] if means.closed.is_set() else [_failed(error, about)]
    finally:
        if claimed:
            means.claims.release(space, record.id)
    return [Outcome(**about, replacement=replacement.id)] if replacement else []


def left_to_another(space: rescind.Space, id_: str) -> Outcome:
    """The outcome of what another job has taken up."""
    return _failed(Elsewhere(), {"space": space.name, "id": id_})


def _usable(backend: Backend, request: Request) -> Reply:
    """A turn that says something, and that was not cut off among its tool calls."""
    reply = backend.generate(request)
    words, made = said(reply.message).strip(), calls(reply.message)
    if reply.truncated and (made or not words):
        raise CannotGenerate(
            f"the model used up its {request.decoding.max_new_tokens:,} tokens before it had "
            "answered; raise --max-new-tokens, or the limit that the session recorded"
        )
    if not (words or made):
        raise CannotGenerate("the model's turn was empty")
    return reply


def _failed(error: Exception, about: dict[str, Any]) -> Outcome:
    if isinstance(error, rescind.Error):
        retry = isinstance(error, rescind.Unavailable | rescind.SessionTainted)
        elsewhere = isinstance(error, Elsewhere)
        return Outcome(**about, failure=str(error), retry=retry, elsewhere=elsewhere)
    # Another library's message may quote the session, and this one outlives an erasure.
    _log.error("could not rebuild %s", about["id"], exc_info=error)
    return Outcome(**about, failure=f"the worker met {type(error).__name__}; see its log")
