"""A worker's loop: wait for a revocation, repair its space, and only then acknowledge it."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol

import rescind
from rescind_schema.api.records import Revocation
from rescind_services.replay.worker import Outcome, Worker

#: Sets how soon a worker notices that it should stop.
POLL_SECONDS = 0.5
#: The pause before trying again when the ledger or the model was unavailable.
RETRY_SECONDS = 5.0
#: Every space is looked at this often, for what a worker put off and then died.
SWEEP_SECONDS = 300.0

_log = logging.getLogger(__name__)


class Feed(Protocol):
    def poll(self, timeout: float | None = ...) -> Revocation | None:
        """Acknowledge the last message, and wait for the next."""


def follow(
    worker: Worker, feed: Feed, stop: threading.Event, spaces: Sequence[str] = ()
) -> Iterator[Outcome]:
    """Repair `spaces`, or all, until told to stop.

    A message only says where to look; the ledger says what is left to do. So a repeat costs one
    read, a backlog in one space makes one batch, and a crash at any point loses only work.
    """
    due: dict[str, float] = {}
    # What would only fail again, until a revocation changes it.
    hopeless: defaultdict[str, set[str]] = defaultdict(set)
    next_sweep = 0.0
    while not stop.is_set():
        try:
            if time.monotonic() >= next_sweep:
                due |= dict.fromkeys(spaces or worker.ledger.spaces(), 0.0)
                next_sweep = time.monotonic() + SWEEP_SECONDS
            for space in [space for space, when in due.items() if when <= time.monotonic()]:
                due[space] = time.monotonic() + RETRY_SECONDS
                again = False
                for outcome in _repairing(worker, space, hopeless[space]):
                    again |= outcome.retry
                    if outcome.failure and not outcome.retry:
                        hopeless[space].add(outcome.id)
                    yield outcome
                if again:
                    due[space] = time.monotonic() + RETRY_SECONDS
                else:
                    del due[space]
            news = feed.poll(POLL_SECONDS)
            if (
                news
                and (news.sessions or news.quarantined)
                and (not spaces or news.space in spaces)
            ):
                hopeless[news.space] -= set(news.sessions)
                due[news.space] = 0.0
        except rescind.Unavailable as error:
            _log.warning("waiting for the ledger: %s", error)
            stop.wait(RETRY_SECONDS)


def _repairing(worker: Worker, space: str, skip: set[str]) -> Iterator[Outcome]:
    try:
        yield from worker.repairing(worker.ledger.space(space), skip=skip)
    except rescind.NotFound:
        return  # The space was deleted.
    except (rescind.Forbidden, rescind.Corrupt) as error:
        yield Outcome(space=space, id=space, failure=str(error))
