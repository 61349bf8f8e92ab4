"""Small writes of different spaces that share one request to Cassandra.

A request costs a gateway far more CPU than a row does. So while one is under way, the rows that
come wait for a moment and then go together. On a gateway that is not busy, nothing waits.
"""

import copy
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from rescind_schema.errors import Unavailable

T = TypeVar("T")

#: Cassandra warns of a batch over more partitions than this.
MOST_ROWS = 10
#: A request that is stuck holds up the next for no longer than this.
WAIT_SECONDS = 0.01
#: After a failure as quick as this there is time to try again.
_QUICK_SECONDS = 2.0


@dataclass(slots=True)
class _Batch(Generic[T]):
    rows: list[T] = field(default_factory=list)
    ended: threading.Event = field(default_factory=threading.Event)
    stored: bool = False
    failure: Unavailable | None = None


class Batcher(Generic[T]):
    """Threads may share it. Sending a row twice must be harmless."""

    def __init__(self, send: Callable[[list[T]], None]) -> None:
        self._send, self._lock = send, threading.Lock()
        self._filling: _Batch[T] | None = None
        self._latest: _Batch[T] | None = None

    def write(self, row: T) -> None:
        began = time.monotonic()
        with self._lock:
            batch, before = self._filling, self._latest
            if batch is None or len(batch.rows) == MOST_ROWS:
                batch = self._filling = self._latest = _Batch()
            batch.rows.append(row)
        if batch is before:
            batch.ended.wait()
        else:
            self._lead(batch, before)
        if batch.failure and (len(batch.rows) == 1 or time.monotonic() > began + _QUICK_SECONDS):
            # Each caller notes its own key on it.
            raise copy.copy(batch.failure) from batch.failure.__cause__
        if not batch.stored:
            # The replicas of another space may be down, and this one's not.
            self._send([row])

    def _lead(self, batch: _Batch[T], before: _Batch[T] | None) -> None:
        try:
            try:
                if before:
                    before.ended.wait(WAIT_SECONDS)
            finally:
                with self._lock:
                    if self._filling is batch:
                        self._filling = None
            self._send(batch.rows)
            batch.stored = True
        except Unavailable as error:
            batch.failure = error
        finally:
            batch.ended.set()
