"""Work that no caller waits for. It is tried until it succeeds, and finished on `close` or exit."""

import contextvars
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from typing import ParamSpec, TypeVar

from rescind_schema.backoff import pauses
from rescind_schema.forks import PerProcess

P = ParamSpec("P")
T = TypeVar("T")

#: The work mostly waits for a model.
_THREADS = 8
#: A job starts so many seconds late, which leaves the interpreter to the reply that is on its way.
_HEAD_START = 0.05
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 300.0
#: The most seconds to wait for a model that hangs, on `close` and at exit.
PATIENCE = 180.0
_POLL = 0.02
_IDLE_CONNECTIONS = 2

_log = logging.getLogger("rescind")


@dataclass(eq=False)
class _Job:
    work: Callable[[], None]
    #: When to run it next, on the monotonic clock. None while it runs and nothing is new.
    due: float | None
    running: bool = False
    failures: int = 0
    pauses: Iterator[float] = field(default_factory=lambda: pauses(_FIRST_PAUSE, _LONGEST_PAUSE))


class _Workers:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        #: By the back end that they use, and by name.
        self._jobs: dict[tuple[object, Hashable], _Job] = {}
        self._threads = 0
        self._failing: set[tuple[object, Hashable]] = set()
        #: The event loops whose threads are waiting in `finish`.
        self.blocked: set[object] = set()
        # `atexit` would run after thread pools have shut down, and asyncio needs one to find a
        # host. These hooks run last first, so the pools' own has to be there already.
        import_module("concurrent.futures.thread")
        with suppress(RuntimeError):
            threading._register_atexit(self.finish, None, PATIENCE)  # type: ignore[attr-defined]

    def submit(self, backend: object, name: Hashable, work: Callable[[], None]) -> None:
        with self._changed:
            job = self._jobs.setdefault((backend, name), _Job(work, None))
            job.work, job.due = work, job.due or time.monotonic() + _HEAD_START
            if self._threads < min(_THREADS, len(self._jobs)):
                threading.Thread(target=self._serve, name="rescind", daemon=True).start()
                self._threads += 1
            self._changed.notify_all()

    def finish(self, backend: object | None, seconds: float) -> bool:
        """Run each job at once, and wait until it is done or has failed one more time."""
        if not self._jobs:
            return True
        deadline, failures = time.monotonic() + seconds, dict[_Job, int]()
        loops = set()
        with suppress(RuntimeError):
            loops.add(import_module("asyncio").get_running_loop())
        with self._changed:
            self.blocked |= loops
            try:
                while True:
                    jobs = [j for (used, _), j in self._jobs.items() if backend in (None, used)]
                    left = [j for j in jobs if failures.setdefault(j, j.failures) == j.failures]
                    if not left or (now := time.monotonic()) >= deadline:
                        return not jobs
                    if late := [job for job in left if job.due and job.due > now]:
                        for job in late:
                            job.due = now
                        self._changed.notify_all()
                    self._changed.wait(deadline - now)
            finally:
                self.blocked -= loops

    def drop(self, backend: object) -> None:
        with self._changed:
            self._jobs = {key: job for key, job in self._jobs.items() if key[0] is not backend}
            self._failing = {key for key in self._failing if key[0] is not backend}
            self._changed.notify_all()

    def _serve(self) -> None:
        while taken := self._take():
            key, job = taken
            failure = None
            try:
                # An empty context, so that nothing of it is taken for part of a run or a trace.
                contextvars.Context().run(job.work)
            except Exception as error:  # noqa: BLE001
                failure = error
            self._settle(key, job, failure)

    def _take(self) -> tuple[tuple[object, Hashable], _Job] | None:
        with self._changed:
            while self._threads <= len(self._jobs):
                ready = [(j.due, key) for key, j in self._jobs.items() if j.due and not j.running]
                due, key = min(ready, key=lambda pair: pair[0], default=(None, None))
                if due and key and due <= time.monotonic():
                    job = self._jobs[key]
                    job.running, job.due = True, None
                    return key, job
                self._changed.wait(due and due - time.monotonic())
            self._threads -= 1
            return None

    def _settle(self, key: tuple[object, Hashable], job: _Job, failure: Exception | None) -> None:
        with self._changed:
            job.running = False
            if self._jobs.get(key) is job and failure:
                if not self._failing:
                    _log.warning("memorizing failed, and will be tried again", exc_info=failure)
                self._failing.add(key)
                job.failures += 1
                job.due = time.monotonic() + next(job.pauses)
            elif self._jobs.get(key) is job:
                self._failing.discard(key)
                if job.due is None:
                    del self._jobs[key]
            self._changed.notify_all()


_workers = PerProcess(_Workers)


def submit(backend: object, name: Hashable, work: Callable[[], None]) -> None:
    """Have `work` run soon. Of one name, only the latest runs, and never two at once."""
    _workers.get().submit(backend, name, work)


def finish(seconds: float) -> bool:
    """Wait for all of this process's work. False if some has failed or is still running."""
    return _workers.get().finish(None, seconds)


def close(backend: object) -> None:
    """Finish the work that uses a back end, and forget whatever of it fails."""
    _workers.get().finish(backend, PATIENCE)
    _workers.get().drop(backend)


def blocking(function: Callable[P, Awaitable[T]]) -> Callable[P, T]:
    """A coroutine function for background work to call. Call this on its event loop.

    A framework's HTTP client belongs to that loop, so it runs there if it can. If the loop has
    ended, as after `run_sync`, or is itself waiting for the work, it runs on a new one.
    """
    import asyncio
    from concurrent import futures

    loop = asyncio.get_running_loop()

    def turning() -> bool:
        return loop.is_running() and loop not in _workers.get().blocked

    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        async def run() -> T:
            return await function(*args, **kwargs)

        if turning():
            future = asyncio.run_coroutine_threadsafe(run(), loop)
            while turning() and not future.done():
                futures.wait([future], _POLL)
            if future.done() and not future.cancelled():
                return future.result()
            if not loop.is_closed():
                future.cancel()
        for _ in range(_IDLE_CONNECTIONS):
            # A connection that the old loop left idle fails at once, and so leaves the pool.
            with suppress(RuntimeError):
                return asyncio.run(run())
        return asyncio.run(run())

    return call
