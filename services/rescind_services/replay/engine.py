"""The local back end: a model, its sessions' caches, and the one thread that touches them.

Rounding depends on how a prompt is split into forward passes. So in `exact` mode it is always split
at places that depend only on the earlier tokens, such as the ends of turns. At load, the model is
tested for whether sharing a pass changes any bit. If it does, each session gets its own passes. In
`drafted` mode one pass checks up to 16 guessed tokens, and those that are refused are zeroed.

As in plain transformers, text that spells a special token becomes that token. An image becomes a
placeholder, sampling uses the temperature alone, and thinking is left out of the stored turn.

Idle caches are evicted when their budget is full, and one that alone exceeds it is not kept. When
memory runs out, the turns under way start again, half as many at once. A lasting fault of the
device fails every waiting call, and the worker's `/healthz`.
"""

import logging
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.messages import Message
from rescind_services.replay.backend import (
    DEFAULT_BATCH,
    DEFAULT_CACHE_BYTES,
    CannotGenerate,
    DeviceFault,
    Fate,
    LacksModel,
    Mode,
    Reply,
    Request,
    SessionKey,
)
from rescind_services.replay.cache import Cache
from rescind_services.replay.drafts import Drafter
from rescind_services.replay.generation import Generation
from rescind_services.replay.model import Model
from rescind_services.replay.scheduler import Job, Scheduler
from rescind_services.replay.transcript import as_chat

T = TypeVar("T")

_log = logging.getLogger(__name__)


class Engine:
    """Produces turns for any number of threads; those that call at once share forward passes.

    `exact` computes each session in a way that depends on its messages alone, so its cache and
    logits equal a twin's bit for bit. `drafted` checks many guessed tokens a pass, which changes
    the rounding, and so could change a token only where two are tied to within it.
    """

    def __init__(
        self,
        model: Model,
        mode: Mode = "exact",
        batch: int = DEFAULT_BATCH,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
    ) -> None:
        if mode not in ("exact", "drafted"):
            raise Invalid(f"mode must be exact or drafted, not {mode!r}")
        if batch < 1:
            raise Invalid(f"batch must be 1 or more, not {batch}")
        self.model = model
        self.name, self.batch = model.name, batch
        # A refused guess has to be cropped.
        self.mode: Mode = mode if model.croppable else "exact"
        share_passes = model.steady or self.mode == "drafted"
        self._scheduler = Scheduler(model, batch, cache_bytes, share_passes)
        self._inbox: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._inbox = queue.SimpleQueue()
        self._closing = threading.Lock()
        self._closed = False
        #: Whether the device has failed for good. Only a new process can use it again.
        self.broken = False
        self._awaited: set[Future[Any]] = set()
        self._thread = threading.Thread(target=self._run, name="rescind-engine", daemon=True)
        self._thread.start()

    @property
    def passes(self) -> int:
        return self._scheduler.passes

    def generate(self, request: Request) -> Reply:
        if request.model and not self.model.is_named(request.model):
            raise LacksModel(request.model)
        generation = self._plan(request)
        job = Job(request.session, generation, Future())
        with self._awaiting(job.ended):
            self._ask(lambda: self._scheduler.add(job))
            job.ended.result()
        spoken = generation.produced[:-1] if generation.stopped else generation.produced
        return Reply(
            message=self.model.template.message(spoken, request.messages),
            tokens=tuple(generation.produced),
            prompt_tokens=len(generation.prompt),
            reused=generation.reused,
            computed=generation.computed,
            truncated=not generation.stopped,
        )

    def resident(self) -> list[SessionKey]:
        return self._ask(self._scheduler.sessions)

    def retain(
        self, session: SessionKey, messages: Sequence[Message], tools: Sequence[Any] = ()
    ) -> Fate:
        cache = self.cache(session)
        try:
            tokens = self.model.template.prompt(messages, tools, cache.decoding if cache else None)
        except CannotGenerate:
            tokens = []
        return self._ask(lambda: self._scheduler.retain(session, tokens))

    def cache(self, session: SessionKey) -> Cache | None:
        """An idle session's cache itself, for inspection."""
        return self._ask(lambda: self._scheduler.residency.get(session))

    def fork(self, session: SessionKey, branch: SessionKey) -> None:
        """Start `branch` from a copy of an idle session's cache, if that is resident."""

        def copy() -> None:
            if cache := self._scheduler.residency.get(session):
                self._scheduler.residency.put(branch, cache.copy())

        self._ask(copy)

    def close(self) -> None:
        """Fail the turns under way and zero every cache."""
        with self._closing:
            self._closed = True
            self._inbox.put(None)
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _plan(self, request: Request) -> Generation:
        model = self.model
        prompt = model.template.prompt(request.messages, request.tools, request.decoding)
        if len(prompt) >= model.context:
            raise CannotGenerate(
                f"the session has {len(prompt):,} tokens and {model.name} takes "
                f"{model.context:,}; use a model with a longer context"
            )
        drafter = None
        if self.mode == "drafted":
            drafter = Drafter(model.template.spoken(request.draft) if request.draft else [], prompt)
        turn = sum(message["role"] == "assistant" for message in as_chat(request.messages))
        limit = min(request.decoding.max_new_tokens, model.context - len(prompt))
        return Generation(prompt, request.decoding, turn, limit, model.stops, drafter)

    def _ask(self, call: Callable[[], T]) -> T:
        answer: Future[T] = Future()
        with self._awaiting(answer):
            self._inbox.put((call, answer))
            return answer.result()

    @contextmanager
    def _awaiting(self, answer: Future[Any]) -> Iterator[None]:
        """Have `answer` fail if the engine's thread ends, however that comes about."""
        with self._closing:
            if self._closed:
                raise self._ending()
            self._awaited.add(answer)
        try:
            yield
        finally:
            with self._closing:
                self._awaited.remove(answer)

    def _ending(self) -> Unavailable:
        if self.broken:
            return DeviceFault("the worker's device has failed; restart the worker")
        return Unavailable("the engine is closed")

    def _run(self) -> None:
        try:
            self._serve()
        except Exception:  # noqa: BLE001 (every caller is told below)
            _log.exception("the engine has stopped")
            self.broken = True
        with suppress(Exception):  # A device that has failed cannot zero anything.
            self._scheduler.close(self._ending())
        with self._closing:
            self._closed = True
            for answer in self._awaited:
                if not answer.done():
                    answer.set_exception(self._ending())

    def _serve(self) -> None:
        while True:
            if self._scheduler.busy and self._inbox.empty():
                self._scheduler.step()
            elif letter := self._inbox.get():
                self._answer(*letter)
                # Waiting for the next request must not keep this one's prompt alive.
                del letter
            else:
                return

    def _answer(self, call: Callable[[], T], answer: Future[T]) -> None:
        try:
            answer.set_result(call())
        except Exception as error:  # noqa: BLE001 (raised again in the thread that asked)
            self.model.check_devices()
            answer.set_exception(error)
