"""A thread for each partition, so that one which is slow or damaged holds up no other."""

import logging
import threading
import time
from collections.abc import Callable
from uuid import UUID

from rescind_schema import limits
from rescind_schema.backoff import pauses
from rescind_schema.errors import Error
from rescind_streams.cluster.topic import Message
from rescind_streams.processors.projector import Projector

logger = logging.getLogger(__name__)

#: Waiting messages beyond this are dropped. The projector reads them from the log in its turn.
_INBOX_BYTES = 8 * limits.MIB
#: The wait after a failure doubles from the first of these to the second.
_RETRY_SECONDS = (0.1, 5.0)


class Lane:
    def __init__(
        self, partition: int, start: Callable[[], Projector], on_failure: Callable[[], None]
    ) -> None:
        self._partition, self._start, self._on_failure = partition, start, on_failure
        self.projector: Projector | None = None
        #: Its last attempt failed.
        self.failing = False
        #: When it began the batch that it is working on, if any.
        self.busy_since: float | None = None
        #: How far it is known to have come. Unlike the projector's, this outlives a failure.
        self.offset: int | None = None
        self._lock = threading.Lock()
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._inbox: list[Message] = []
        self._inbox_bytes = 0
        self._end = 0
        self._generation: UUID | None = None
        self._thread = threading.Thread(target=self._run, name=f"lane-{partition}", daemon=True)
        self._woken.set()
        self._thread.start()

    def offer(self, message: Message) -> None:
        with self._lock:
            if self._inbox_bytes < _INBOX_BYTES:
                self._inbox.append(message)
                self._inbox_bytes += len(message.value)
            self._end = max(self._end, message.offset + 1)
        self._woken.set()

    def expect(self, end: int, generation: UUID | None) -> None:
        """Get as far as `end` in these views, whether or not the messages are offered."""
        with self._lock:
            self._end, self._generation = max(self._end, end), generation
        self._woken.set()

    def stop(self) -> None:
        self._stopped.set()
        self._woken.set()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self) -> None:
        waits = pauses(*_RETRY_SECONDS)
        while self._woken.wait() and not self._stopped.is_set():
            self._woken.clear()
            try:
                self._work()
            except Exception as error:
                self.projector, self.failing, self.busy_since = None, True, None
                self._on_failure()
                unexpected = not isinstance(error, Error)
                logger.error("partition %d waits: %s", self._partition, error, exc_info=unexpected)
                self._stopped.wait(next(waits))
                self._woken.set()
            else:
                self.failing, self.busy_since, waits = False, None, pauses(*_RETRY_SECONDS)

    def _work(self) -> None:
        self.busy_since = time.monotonic()
        with self._lock:
            messages, self._inbox, self._inbox_bytes = self._inbox, [], 0
            end, generation, self._generation = self._end, self._generation, None
        if self.projector is None or generation not in (None, self.projector.generation):
            self.projector = self._start()
            end = self.projector.present_end()
        self.offset = self.projector.offset
        for _ in self.projector.take(messages, end=end):
            self.offset, self.failing = self.projector.offset, False
            self.busy_since = time.monotonic()
            if self._stopped.is_set():
                return
