"""Whose turn it is at a space: readers go one at a time, and waiting writers go together.

Ctrl-C can raise between any two calls, and must leave no lock held. So each lock here is an
`RLock`, which knows its owner, and is acquired inside the `try` whose `finally` releases it before
calling anything else. A `Condition` or a context manager written in Python would leave a gap.
"""

import copy
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from rescind_schema.errors import Unavailable
from rescind_streams.rules.draft import Draft

T = TypeVar("T")

#: A waiting writer looks for itself this often, in case whoever should wake it was interrupted.
_LOOK_SECONDS = 0.25


@dataclass(slots=True, eq=False)
class Job:
    work: Callable[[Draft], Any]
    deadline: float
    result: Any = None
    error: Exception | None = None
    done: bool = False
    bell: SimpleQueue[None] = field(default_factory=SimpleQueue)


#: Takes jobs with `Scheduler.take`, and returns False if they have to be tried again.
Attempt = Callable[[list[Job]], bool]


class Scheduler:
    def __init__(self, space: str) -> None:
        self._space = space
        self._turn, self._lead = threading.RLock(), threading.RLock()
        self._waiting: deque[Job] = deque()

    def alone(self, deadline: float | None, work: Callable[[], T]) -> T:
        try:
            patience = -1 if deadline is None else max(deadline - time.monotonic(), 0)
            if not self._turn.acquire(timeout=patience):
                raise self.too_busy()
            return work()
        finally:
            try:  # noqa: SIM105 - `suppress` is a call
                self._turn.release()
            except RuntimeError:
                pass

    def together(self, job: Job, attempt: Attempt) -> Any:
        """Whoever finds no leader becomes it, and writes one entry for all who are waiting."""
        try:
            self._waiting.append(job)
            while not job.done:
                if time.monotonic() > job.deadline:
                    raise self.too_busy()
                # Followers do not wait for the turn: the next leader would keep their answers back.
                if not self._try_to_lead(job, attempt):
                    self._follow(job)
        finally:
            job.deadline = 0.0  # If it is still queued, the next leader drops it.
        try:
            if job.error:
                raise job.error
            return job.result
        finally:
            job.error = None  # Its traceback holds the job, and that cycle would hold the request.

    def take(self, jobs: list[Job]) -> Job | None:
        """Move the job that has waited longest to the end of `jobs`."""
        if not self._waiting:
            return None
        jobs.append(self._waiting.popleft())
        return jobs[-1]

    def too_busy(self) -> Unavailable:
        return Unavailable(f"space '{self._space}' is too busy; retry with the same key")

    def _follow(self, job: Job) -> None:
        try:
            job.bell.get(timeout=_LOOK_SECONDS)
        except Empty:
            return

    def _try_to_lead(self, job: Job, attempt: Attempt) -> bool:
        jobs: list[Job] = []
        led = False
        try:
            if led := self._lead.acquire(blocking=False):
                if job.done:
                    return True
                if job not in self._waiting:  # An interrupted leader took it.
                    raise self.too_busy()
                self.alone(job.deadline, lambda: self._settle(jobs, attempt))
            return led
        finally:
            try:  # noqa: SIM105 - `suppress` is a call
                self._lead.release()
            except RuntimeError:
                pass
            if led and (self._waiting or jobs != [job]):
                successor = next((each for each in self._waiting.copy() if each.deadline), None)
                for each in filter(None, (successor, *jobs)):
                    each.bell.put(None)

    def _settle(self, jobs: list[Job], attempt: Attempt) -> None:
        try:
            landed = attempt(jobs)
        except BaseException as error:
            # An interrupt is this thread's alone; the others only learn that they do not know.
            shared = error if isinstance(error, Exception) else self.too_busy()
            for job in jobs:
                # Each caller notes its own key on an `Unavailable`.
                job.error = copy.copy(shared) if isinstance(shared, Unavailable) else shared
                job.done = True
            raise
        if landed:
            for job in jobs:
                job.done = True
        else:
            self._waiting.extendleft(reversed(jobs))
