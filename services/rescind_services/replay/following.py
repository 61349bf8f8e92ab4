"""A worker's loop: wait for revocations, and repair their spaces side by side."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from queue import SimpleQueue
from typing import NamedTuple, Protocol

import rescind
from rescind_schema.api.records import Revocation
from rescind_schema.backoff import pauses
from rescind_services.replay.jobs import Outcome
from rescind_services.replay.worker import Worker

#: Sets how soon a worker notices that it should stop.
POLL_SECONDS = 0.5
#: The first pause before trying again when the ledger or the model was unavailable.
RETRY_SECONDS = 5.0
#: Every space is looked at this often, for what a worker put off or took up and then died.
SWEEP_SECONDS = 300.0
#: How many looks at spaces may be under way. Each has a thread, which mostly waits for its jobs.
_LOOKS = 64

_log = logging.getLogger(__name__)


class Feed(Protocol):
    def poll(self, timeout: float | None = ...) -> Revocation | None:
        """Acknowledge the last message, and wait for the next."""


class _Ended(NamedTuple):
    """A look at a space is over."""

    space: str
    error: Exception | None = None


def follow(
    worker: Worker, feed: Feed, stop: threading.Event, spaces: Sequence[str] = ()
) -> Iterator[Outcome]:
    """Repair `spaces`, or all, until told to stop.

    A message only says where to look; the ledger says what is left to do. So a repeat costs one
    read, and a crash at any point loses only work.
    """
    agenda, next_sweep = _Agenda(worker), 0.0
    while not stop.is_set():
        try:
            if time.monotonic() >= next_sweep:
                for space in spaces or worker.ledger.spaces():
                    agenda.hear(space)
                next_sweep = time.monotonic() + SWEEP_SECONDS
            agenda.start_due()
            # While jobs are under way, their outcomes should not have to wait for the feed.
            news = feed.poll(POLL_SECONDS / (10 if agenda.looks else 1))
            served = news and (not spaces or news.space in spaces)
            if news and served and (news.sessions or news.quarantined):
                agenda.hear(news.space, news.sessions)
        except rescind.Unavailable as error:
            _log.warning("waiting for the ledger: %s", error)
            stop.wait(RETRY_SECONDS)
        yield from agenda.outcomes()


class _Agenda:
    """Which spaces to look at, and when. Only `_look` runs in other threads."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.looks = 0
        self._due: dict[str, float] = {}
        self._pauses: dict[str, Iterator[float]] = {}
        #: What would only fail again, until a revocation changes it.
        self._hopeless: defaultdict[str, set[str]] = defaultdict(set)
        self._reports: SimpleQueue[Outcome | _Ended] = SimpleQueue()

    def hear(self, space: str, sessions: Sequence[str] = ()) -> None:
        self._hopeless[space].difference_update(sessions)
        self._due[space] = 0.0
        self._pauses.pop(space, None)

    def start_due(self) -> None:
        due = [space for space, when in self._due.items() if when <= time.monotonic()]
        for space in due[: _LOOKS - self.looks]:
            del self._due[space]
            self.looks += 1
            arguments = space, self._hopeless[space].copy()
            threading.Thread(None, self._look, "rescind-space", arguments, daemon=True).start()

    def outcomes(self) -> Iterator[Outcome]:
        while not self._reports.empty():
            if isinstance(report := self._reports.get(), _Ended):
                self.looks -= 1
                if isinstance(report.error, rescind.Unavailable):
                    _log.warning("waiting for the ledger: %s", report.error)
                    self._later(report.space)
                elif report.error:
                    raise report.error
                continue
            if report.retry:
                self._later(report.space, soon=report.elsewhere)
            elif report.failure:
                self._hopeless[report.space].add(report.id)
            else:
                self._pauses.pop(report.space, None)
            if not report.elsewhere:
                yield report

    def _later(self, space: str, *, soon: bool = False) -> None:
        """Each try writes claims to the log, so a long outage is tried ever more rarely."""
        if space not in self._due:
            growing = self._pauses.setdefault(space, pauses(RETRY_SECONDS, SWEEP_SECONDS))
            self._due[space] = time.monotonic() + (RETRY_SECONDS if soon else next(growing))

    def _look(self, space: str, skip: set[str]) -> None:
        error = None
        try:
            for outcome in _repairing(self._worker, space, skip):
                self._reports.put(outcome)
        except Exception as raised:  # noqa: BLE001 (the loop raises it again)
            error = raised
        self._reports.put(_Ended(space, error))


def _repairing(worker: Worker, space: str, skip: set[str]) -> Iterator[Outcome]:
    try:
        yield from worker.repairing(worker.ledger.space(space), skip=skip)
    except rescind.NotFound:
        return  # The space was deleted.
    except (rescind.Forbidden, rescind.Corrupt) as error:
        yield Outcome(space=space, id=space, failure=str(error))
