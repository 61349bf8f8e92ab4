"""Rebuilds what a space has pending, and produces live sessions' turns."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

import rescind
from rescind.models import Model
from rescind_schema.api.records import Record, SessionInfo
from rescind_schema.messages import Message, dialect_of
from rescind_schema.stored.vocabulary import MEMORIES, Reason
from rescind_services.replay import jobs
from rescind_services.replay.backend import (
    Backend,
    Decoding,
    Reply,
    SessionKey,
)
from rescind_services.replay.claims import Claims
from rescind_services.replay.framing import Framing
from rescind_services.replay.jobs import Outcome as Outcome
from rescind_services.replay.scrubbing import Scrubber

#: How long `close` waits for the jobs under way.
_CLOSING_SECONDS = 1.0
Item = TypeVar("Item", SessionInfo, Record)

_log = logging.getLogger(__name__)


class Worker:
    """Any number may serve one ledger: each claims what it takes up, and the others pass that by.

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
        self._means = jobs.Means(
            backend, self._framing, self._scrubber, Claims(), threading.Event()
        )
        #: What some call of `repairing` has on its list, by space and id.
        self._listed: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        # A pool of the standard library would keep the process alive until every request had ended.
        self._threads = [
            threading.Thread(target=self._work, name="rescind-replay", daemon=True)
            for _ in range(backend.batch)
        ]
        for thread in self._threads:
            thread.start()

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
        """Rebuild the space's tainted sessions, the most recently active first, and its memories.

        `only` holds ids. A session without turns has its taint lifted only if it is named there.
        What another worker has finished meanwhile has no outcome.
        """
        return list(self.repairing(space, only=only))

    def repairing(
        self, space: rescind.Space, *, only: Collection[str] = (), skip: Collection[str] = ()
    ) -> Iterator[Outcome]:
        """As `repair`, less the ids in `skip`, giving each outcome as it comes.

        Any number of threads may call it at once, and their jobs take turns.
        """
        sessions, memories = left_to_rebuild(space, only, skip, memories=self._memories)
        rebuild = partial(jobs.rebuild_session, self._means, space, named=bool(only))
        in_the_way: set[str] = set()
        for outcome in self._run(space, sessions, rebuild, self.backend.batch):
            if outcome.elsewhere:
                in_the_way.add(outcome.id)
            else:
                yield outcome
        # Jobs for sessions that need each other's words have stood in each other's way.
        yield from self._run(space, [s for s in sessions if s.id in in_the_way], rebuild, 1)
        # In log order, since one memory may be the source of a later one.
        yield from self._run(space, memories, partial(jobs.rebuild_memory, self._means, space), 1)

    def close(self) -> None:
        """Rebuilds under way are abandoned, and their sessions stay tainted.

        It does not wait for a model's server to answer.
        """
        self._means.closed.set()
        self._scrubber.close()
        self.backend.close()
        self._means.claims.close()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(
        self,
        space: rescind.Space,
        items: Sequence[Item],
        job: Callable[[Item], list[Outcome]],
        at_once: int,
    ) -> Iterator[Outcome]:
        """Only a few jobs are queued at a time, so that a long backlog holds up no other space."""
        with self._lock:
            waiting = deque(item for item in items if (space.name, item.id) not in self._listed)
            ours = {(space.name, item.id) for item in waiting}
            self._listed |= ours
        for item in (item for item in items if (space.name, item.id) not in ours):
            yield jobs.left_to_another(space, item.id)
        ended: SimpleQueue[tuple[str, list[Outcome]]] = SimpleQueue()
        running = 0
        try:
            while (waiting or running) and not self._means.closed.is_set():
                while waiting and running < at_once:
                    self._queue.put(partial(_report, ended, job, waiting.popleft()))
                    running += 1
                with suppress(Empty):
                    id_, outcomes = ended.get(timeout=_CLOSING_SECONDS)
                    running -= 1
                    self._unlist(ours, {(space.name, id_)})
                    yield from outcomes
        finally:
            self._unlist(ours, ours.copy())

    def _unlist(self, ours: set[tuple[str, str]], done: set[tuple[str, str]]) -> None:
        with self._lock:
            self._listed -= done
            ours -= done

    def _work(self) -> None:
        while job := self._queue.get():
            job()


def _report(
    ended: SimpleQueue[tuple[str, list[Outcome]]], job: Callable[[Item], list[Outcome]], item: Item
) -> None:
    outcomes = []
    try:
        outcomes = job(item)
    except Exception:  # noqa: BLE001 (the thread must go on to the next job)
        _log.exception("could not finish the job for %s", item.id)
    finally:
        ended.put((item.id, outcomes))


def left_to_rebuild(
    space: rescind.Space, only: Collection[str], skip: Collection[str] = (), *, memories: bool
) -> tuple[list[SessionInfo], list[Record]]:
    """What a space has pending that needs a model.

    Args:
        space: Listing what it has pending also finishes a healing that was interrupted.
        only: The ids to take up, or none for all.
        skip: Ids to leave out.
        memories: Whether to list quarantined memories as well as sessions.
    """

    def wanted(id_: str) -> bool:
        return id_ not in skip and (not only or id_ in only)

    pending = space.pending()
    held = (r for r in pending.quarantined if memories and r.kind in MEMORIES)
    tainted = [r for r in held if r.reason is Reason.BAD_PARENT]
    sessions = sorted(pending.sessions, key=lambda s: s.active_at or s.created_at, reverse=True)
    return [s for s in sessions if wanted(s.id)], [r for r in tainted if wanted(r.id)]
