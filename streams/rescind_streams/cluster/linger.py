"""When appends of different spaces should wait for each other.

A request to Kafka costs a gateway, and the broker, far more CPU than a message does. Waiting is
worth it only if others will come, and so a gateway with few writers never waits.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

#: Once so many appends are under way together, later ones wait for each other for this long.
_BUSY_APPENDS, _BUSY_SECONDS = 3, 0.2
LINGER_MS = 15


class Linger:
    """Threads may share it."""

    def __init__(self) -> None:
        self._lock, self._present, self._until = threading.Lock(), 0, 0.0

    @contextmanager
    def joined(self) -> Iterator[int]:
        """Counts one append. Gives the milliseconds for which it should wait for others."""
        now = time.monotonic()
        with self._lock:
            self._present += 1
            if self._present >= _BUSY_APPENDS:
                self._until = now + _BUSY_SECONDS
        try:
            yield LINGER_MS if now < self._until else 0
        finally:
            with self._lock:
                self._present -= 1
